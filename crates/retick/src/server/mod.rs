//! The authority: runs the game for real, and tells each client what happened.

mod authority;
mod blocks;
mod difference;
mod faults;
mod feed;
mod pace;
mod packets;
mod peer;
mod publish;
mod subscriptions;

pub use difference::Difference;
pub use peer::PlayerStats;

use crate::config::{ConfigError, ServerConfig};
use crate::limits::{HANDSHAKE_TIMEOUT, HISTORY, INPUT_WINDOW, MAX_CLIENT_MESSAGE_BYTES};
use crate::time::{Tick, TickRate};
use crate::wire::message::{self, ToClient, ToServer};
use crate::wire::report::Report;
use crate::wire::{Channel, DisconnectReason, Dropped, Outbox};
use crate::world::{Entity, Game, PlayerId, Schema, Sim, View, World};
use authority::Authority;
use feed::{Feed, Round, Scratch};
use pace::Pace;
use peer::{Arrival, Peer};
use publish::Publisher;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// Something that the server's host may want to know.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ServerEvent {
    /// A player has completed the handshake.
    Joined(PlayerId),
    /// A player who had joined is gone.
    Left(PlayerId, DisconnectReason),
    /// A connection ended before it completed the handshake.
    Refused(PlayerId, DisconnectReason),
    /// The server was not updated, or too slow, for longer than it can make up. The game has lost
    /// this much time.
    FellBehind(Duration),
    /// A field is NaN, or too large for its `step` or `snap`. Where it is rounded, NaN becomes zero
    /// and excess is clamped. Each field is reported once.
    BadValue {
        /// The first entity that had such a value.
        entity: Entity,
        /// The name of the component.
        component: &'static str,
        /// The name of the field.
        field: &'static str,
    },
}

/// Runs a game for real.
///
/// A server does no IO and reads no clock. Give it connections, bytes and the time, and take bytes
/// and events from it. `retick-net` does that over QUIC, and `retick-lab` in tests. Every `now` is
/// the time since one instant of your choice.
///
/// ```
/// # use retick::*;
/// # use std::time::Duration;
/// # struct Arena;
/// # impl Game for Arena { type Input = (); fn schema(_: &mut Schema) {} fn tick(&self, _: &Sim<Self>) {} }
/// let (mut server, mut client, now) = (Server::new(Arena), Client::new(Arena), Duration::ZERO);
/// let player = server.connect(now);
/// while let Some((channel, bytes)) = client.poll_transmit() {
///     server.receive(now, player, channel, bytes)?;
/// }
/// let mut events = Vec::new();
/// server.update(now, &mut events);
/// assert_eq!(events, [ServerEvent::Joined(player)]);
/// while let Some((_player, channel, bytes)) = server.poll_transmit() {
///     client.receive(now, channel, bytes)?;
/// }
/// assert_eq!(client.player(), Some(player));
/// # Ok::<(), Dropped>(())
/// ```
pub struct Server<G: Game> {
    authority: Authority<G>,
    publisher: Publisher,
    pace: Pace,
    partial_snapshots: bool,
    peers: BTreeMap<PlayerId, Peer<G::Input>>,
    next_player: PlayerId,
    input_lanes: usize,
    input_window_ticks: u64,
    report: Report<G::Input>,
    scratch: Scratch,
    outbox: Outbox<PlayerId>,
    events: Vec<ServerEvent>,
}

impl<G: Game> Server<G> {
    /// A server with the default settings. It runs [`Game::start`].
    pub fn new(game: G) -> Self {
        Self::with_config(game, ServerConfig::default()).expect("the defaults are valid")
    }

    /// A server with other settings.
    ///
    /// # Errors
    ///
    /// If a setting is out of range.
    pub fn with_config(game: G, config: ServerConfig) -> Result<Self, ConfigError> {
        config.check()?;
        let (rate, tick) = (TickRate(config.tick_rate), config.start_tick);
        let empty = World::new(&Arc::new(Schema::of::<G>()));
        Ok(Self {
            input_lanes: empty.schema.input_lanes(),
            input_window_ticks: rate.whole_ticks(INPUT_WINDOW),
            publisher: Publisher::new(empty.clone(), tick, rate, config.partial_snapshots),
            authority: Authority::new(game, empty, tick, rate),
            pace: Pace::new(rate),
            partial_snapshots: config.partial_snapshots.is_some(),
            peers: BTreeMap::new(),
            next_player: PlayerId(0),
            report: Report::new(),
            scratch: Scratch::default(),
            outbox: Outbox::new(),
            events: Vec::new(),
        })
    }

    /// Runs the ticks that are due, queues a snapshot for each client, and adds to `events`.
    ///
    /// Call it at [`Self::next_tick_at`], or simply in every frame. One call runs up to a quarter of
    /// a second of play.
    pub fn update(&mut self, now: Duration, events: &mut Vec<ServerEvent>) {
        let lost = self.pace.let_go(now);
        self.events.extend((!lost.is_zero()).then_some(ServerEvent::FellBehind(lost)));
        let due = self.pace.take_due(now);
        for _ in 0..due {
            let joined = self.peers.iter_mut().filter(|(_, peer)| peer.joined);
            self.authority.run_tick(joined.map(|(&player, peer)| (player, &mut peer.inputs)));
        }
        if due > 0 {
            self.send_snapshots(now);
            self.enforce_limits(now);
        }
        events.append(&mut self.events);
        self.authority.faults.report(&self.authority.world.schema, events);
    }

    fn send_snapshots(&mut self, now: Duration) {
        let Authority { world, tick, rate, faults, .. } = &mut self.authority;
        self.publisher.publish(world, *tick, faults);
        let mut round = Round {
            publisher: &mut self.publisher,
            outbox: &mut self.outbox,
            scratch: &mut self.scratch,
            tick: *tick,
            horizon: *tick - rate.whole_ticks(HISTORY),
            partial: self.partial_snapshots,
        };
        self.peers.values_mut().for_each(|peer| peer.send_snapshot(now, &mut round));
        self.publisher.end_round();
    }

    fn enforce_limits(&mut self, now: Duration) {
        let offenders = self.peers.iter().filter_map(|(&player, peer)| {
            if !peer.joined && now.saturating_sub(peer.connected_at) > HANDSHAKE_TIMEOUT {
                return Some((player, DisconnectReason::HandshakeTimeout));
            }
            let backlog = peer.feed.as_ref().is_some_and(Feed::is_over_limit);
            backlog.then_some((player, DisconnectReason::Backlog))
        });
        for (player, reason) in offenders.collect::<Vec<_>>() {
            self.disconnect(player, reason);
        }
    }

    /// When the next tick is due.
    pub fn next_tick_at(&self) -> Duration {
        self.pace.next_at()
    }

    /// Registers a new connection. Its player joins once the handshake is done.
    pub fn connect(&mut self, now: Duration) -> PlayerId {
        let player = self.next_player;
        self.next_player.0 = player.0.checked_add(1).expect("fewer than 2^32 connections");
        self.peers.insert(player, Peer::new(now, self.authority.rate));
        player
    }

    /// Ends a connection, and queues a last message that tells the client why. Does nothing if it
    /// has ended already.
    pub fn disconnect(&mut self, player: PlayerId, reason: DisconnectReason) {
        self.send(player, &ToClient::Goodbye(reason.clone()));
        match self.peers.remove(&player) {
            Some(Peer { joined: true, .. }) => {
                self.authority.leave(player);
                self.events.push(ServerEvent::Left(player, reason));
            }
            Some(_) => self.events.push(ServerEvent::Refused(player, reason)),
            None => {}
        }
    }

    /// Whether the connection is open. Once it is not, a transport sends what is queued and closes.
    pub fn is_connected(&self, player: PlayerId) -> bool {
        self.peers.contains_key(&player)
    }

    /// Takes one message from a client. `now` is when it arrived.
    ///
    /// # Errors
    ///
    /// If it was dropped, which a transport can ignore. A reliable message that makes no sense also
    /// ends that connection.
    pub fn receive(
        &mut self,
        now: Duration,
        player: PlayerId,
        channel: Channel,
        bytes: &[u8],
    ) -> Result<(), Dropped> {
        let peer = self.peers.get_mut(&player).ok_or(Dropped::Stale)?;
        if channel == Channel::Datagram {
            let arrival = Arrival {
                now,
                tick: self.authority.tick,
                window_ticks: self.input_window_ticks,
                input_lanes: self.input_lanes,
                report: &mut self.report,
            };
            let outcome = peer.receive_report(player, bytes, arrival);
            peer.stats.traffic.count_received(bytes, outcome);
            return outcome;
        }
        peer.stats.traffic.count_received(bytes, Ok(()));
        let message = message::decode(bytes, MAX_CLIENT_MESSAGE_BYTES);
        message.and_then(|message| self.handle(player, message)).inspect_err(|dropped| {
            self.disconnect(player, DisconnectReason::Protocol(dropped.to_string()));
        })
    }

    fn handle(&mut self, player: PlayerId, message: ToServer) -> Result<(), Dropped> {
        let peer = self.peers.get_mut(&player).ok_or(Dropped::Stale)?;
        match message {
            ToServer::Hello { protocol, schema } if !peer.joined => {
                let ours = self.authority.world.schema.describe();
                if let Some(difference) = message::mismatch(protocol, &schema, &ours) {
                    self.disconnect(player, DisconnectReason::Mismatch(difference));
                    return Ok(());
                }
                peer.joined = true;
                let (tick, tick_rate) = (self.authority.tick, self.authority.rate.0);
                self.send(player, &ToClient::Welcome { player, tick, tick_rate });
                self.authority.join(player);
                self.events.push(ServerEvent::Joined(player));
            }
            ToServer::Goodbye => self.disconnect(player, DisconnectReason::Left),
            ToServer::BulkDone { applied }
                if peer.feed.as_mut().is_some_and(|feed| feed.bulk_done(applied)) => {}
            _ => return Err(Dropped::Malformed("a message out of turn")),
        }
        Ok(())
    }

    fn send(&mut self, player: PlayerId, message: &ToClient) {
        if let Some(peer) = self.peers.get_mut(&player) {
            let write = |bytes: &mut Vec<u8>| bytes.extend(message::encode(message));
            peer.stats.traffic.bytes_sent += self.outbox.push(player, Channel::Control, write);
        }
    }

    /// The next message for the transport, and whom it is for. Take them all after each
    /// [`Self::update`].
    pub fn poll_transmit(&mut self) -> Option<(PlayerId, Channel, &[u8])> {
        self.outbox.pop()
    }

    /// Changes the world from outside the game. Clients see it as part of the next tick.
    pub fn edit<R>(&mut self, edit: impl FnOnce(&Sim<'_, G>) -> R) -> R {
        self.authority.edit(|_, sim| edit(sim))
    }

    /// The game.
    pub fn game(&self) -> &G {
        &self.authority.game
    }

    /// The world as it is now.
    pub fn world(&self) -> &World {
        &self.authority.world
    }

    /// The last tick that has run.
    pub fn tick(&self) -> Tick {
        self.authority.tick
    }

    /// Ticks per second.
    pub fn tick_rate(&self) -> u32 {
        self.authority.rate.0
    }

    /// The players who have joined and not left, in ascending order.
    pub fn players(&self) -> impl Iterator<Item = PlayerId> {
        self.peers.iter().filter(|(_, peer)| peer.joined).map(|(&player, _)| player)
    }

    /// The counts of a connection that is open.
    pub fn stats(&self, player: PlayerId) -> Option<PlayerStats> {
        self.peers.get(&player).map(|peer| peer.stats)
    }

    /// For tests: the first way in which `view` differs from what `player` should see of the last
    /// tick. It allows for audiences, steps and tolerances.
    ///
    /// A view shows other moments than the server's last tick, so the two agree only where the
    /// world has come to rest.
    pub fn difference(&self, player: PlayerId, view: &View) -> Option<Difference> {
        difference::find(&self.publisher, player, view)
    }
}
