//! Bots that play as real clients, each over a connection of its own.

use crate::bot::Bot;
use crate::game::Arena;
use retick::{Client, Event};
use retick_net::Connection;

/// Some bots, and their clients.
pub struct Crew {
    members: Vec<(Client<Arena>, Connection, Bot)>,
    events: Vec<Event>,
}

impl Crew {
    /// A bot for each connection.
    pub fn new(connections: impl IntoIterator<Item = Connection>) -> Self {
        let member =
            |(connection, seed)| (Client::new(Arena::default()), connection, Bot::new(seed));
        Self { members: connections.into_iter().zip(0..).map(member).collect(), events: Vec::new() }
    }

    /// Plays one frame of each.
    pub fn update(&mut self) {
        for (client, connection, bot) in &mut self.members {
            bot.talk(client);
            connection.update(client, bot.play(client), &mut self.events);
            self.events.clear();
        }
    }

    /// Their clients.
    pub fn clients(&self) -> impl Iterator<Item = &Client<Arena>> {
        self.members.iter().map(|(client, ..)| client)
    }

    /// Leaves the game, and waits until the server has heard.
    pub fn close(mut self) {
        for (client, connection, _) in &mut self.members {
            client.disconnect(retick::DisconnectReason::Left);
            connection.update(client, Default::default(), &mut self.events);
        }
        self.members
            .into_iter()
            .for_each(|(mut client, connection, _)| connection.close(&mut client));
    }
}
