//! The client, its connection, and the faults that the player has put between the two.

use super::Settings;
use crate::bot::own_fighter;
use crate::game::Arena;
use crate::state::{Ball, Controls};
use retick::{Client, ClientConfig, DisconnectReason, Entity, Event};
use retick_lab::Pipe;
use retick_net::{Connection, Ticket, Trust};
use std::time::Duration;

/// How often in a row a lost connection is opened again.
const RETRIES: u32 = 3;

/// A server at an address.
pub struct Remote {
    /// Its host and port.
    pub address: String,
    /// How to know it.
    pub trust: Trust,
    /// What to present.
    pub ticket: Ticket,
}

impl Remote {
    pub(super) fn open(&self) -> Result<Connection, retick_net::Error> {
        Connection::open_with(&self.address, &self.trust, self.ticket.clone())
    }
}

pub(super) struct Link {
    pub client: Client<Arena>,
    /// `None` once the window has closed.
    connection: Option<Connection>,
    remote: Option<Remote>,
    pub retries: u32,
    /// To the server, and from it.
    pipes: [Pipe; 2],
    /// The entities that the server has been asked not to let this client predict.
    unpredicted: Vec<Entity>,
}

impl Link {
    pub fn new(connection: Connection, remote: Option<Remote>) -> Self {
        let (client, pipes) =
            (Client::new(Arena::default()), [1, 2].map(|seed| Pipe::new(Default::default(), seed)));
        Self {
            client,
            connection: Some(connection),
            remote,
            retries: 0,
            pipes,
            unpredicted: Vec::new(),
        }
    }

    /// Plays one frame, and returns its events.
    pub fn update(&mut self, controls: Controls, settings: &Settings) -> Vec<Event> {
        self.apply(settings);
        let (Self { client, connection: Some(connection), pipes: [up, down], .. }, mut events) =
            (&mut *self, Vec::new())
        else {
            return Vec::new();
        };
        let open = connection.receive(client.is_loading(), |at, channel, bytes| {
            down.send(at, channel, bytes.into())
        });
        // What is still on its way may hold the reason for the end.
        let now = connection.now();
        while let Some((at, channel, bytes)) =
            down.receive(if open.is_ok() { now } else { now + Duration::from_secs(5) })
        {
            _ = client.receive(at.min(now), channel, &bytes);
        }
        open.unwrap_or_else(|reason| client.disconnect(reason));
        client.update(now, controls, &mut events);
        while let Some((channel, bytes)) = client.poll_transmit() {
            up.send(now, channel, bytes.into());
        }
        while let Some((_, channel, bytes)) = up.receive(now) {
            connection.send(channel, &bytes);
        }
        self.reconnect();
        events
    }

    fn apply(&mut self, settings: &Settings) {
        let link = retick_lab::Link::rtt_ms(settings.latency_ms).jitter_ms(settings.jitter_ms);
        self.pipes.iter_mut().for_each(|pipe| pipe.link = link.loss(settings.loss_percent / 100.0));
        self.client
            .set_smoothing(ClientConfig::default().smoothing * u32::from(settings.smoothing));
        if !self.client.is_playing() {
            return;
        }
        if settings.prediction {
            self.unpredicted.drain(..).for_each(|entity| self.client.predict(entity, true));
        } else if let (Some((fighter, _)), true) =
            (own_fighter(&self.client), self.unpredicted.is_empty())
        {
            self.unpredicted =
                self.client.view().iter::<Ball>().map(|it| it.0).chain([fighter]).collect();
            self.unpredicted.iter().for_each(|&entity| self.client.predict(entity, false));
        }
    }

    fn reconnect(&mut self) {
        self.retries = if self.client.is_playing() { 0 } else { self.retries };
        let is_lost = self.client.disconnect_reason().is_some_and(DisconnectReason::is_accident);
        let ticket = self
            .connection
            .as_ref()
            .filter(|_| is_lost && self.retries < RETRIES)
            .map(Connection::ticket);
        if let Some((ticket, remote)) =
            ticket.filter(|it| it.resume.is_some()).zip(self.remote.as_mut())
        {
            remote.ticket = ticket;
            if let Ok(connection) = remote.open() {
                let unpredicted = std::mem::take(&mut self.unpredicted);
                *self = Self {
                    retries: self.retries + 1,
                    unpredicted,
                    ..Self::new(connection, self.remote.take())
                };
            }
        }
    }

    pub fn close(&mut self) {
        self.connection
            .take()
            .into_iter()
            .for_each(|connection| connection.close(&mut self.client));
    }
}
