//! The authority: runs the game for real, and tells each client what happened.

mod admit;
mod audience;
mod authority;
mod blocks;
mod congestion;
mod difference;
mod effects;
mod encoder;
mod event;
mod faults;
mod feed;
mod interest;
mod kind;
mod notices;
mod pace;
mod packets;
mod peer;
mod post;
mod publish;
mod ration;
mod rehearsal;
mod round;
mod subscriptions;
mod veils;

pub use authority::Bots;
pub use difference::Difference;
pub use event::ServerEvent;
pub use peer::PlayerStats;
pub use post::{IdentityMut, To};

use crate::config::{ConfigError, ServerConfig};
use crate::limits::{INPUT_WINDOW, MAX_CLIENT_MESSAGE_BYTES};
use crate::time::{Tick, TickRate};
use crate::wire::message;
use crate::wire::report::Report;
use crate::wire::{Channel, DisconnectReason, Dropped, Outbox};
use crate::world::{Game, Level, PlayerId, Schema, Sim, View, World};
use authority::Authority;
use pace::Pace;
use peer::{Arrival, Peer, Stage};
use post::{Outlook, Post};
use publish::Publisher;
use round::Desk;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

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
    post: Post,
    pace: Pace,
    config: ServerConfig,
    level: Level,
    /// Counts the changes of level.
    epoch: u32,
    peers: BTreeMap<PlayerId, Peer<G::Input>>,
    next_player: PlayerId,
    input_lanes: usize,
    input_window_ticks: u64,
    report: Report<G::Input>,
    desks: Vec<Desk>,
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
            post: Post::new(&empty.schema),
            level: game.level(),
            epoch: 0,
            authority: Authority::new(game, empty, &config),
            pace: Pace::new(rate),
            desks: (0..config.encoding_threads).map(|_| Desk::default()).collect(),
            config,
            peers: BTreeMap::new(),
            next_player: PlayerId(0),
            report: Report::new(),
            outbox: Outbox::default(),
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
            let peers = self.peers.iter_mut();
            self.authority
                .run_tick(peers.filter_map(|(&id, peer)| Some((id, &mut peer.playing()?.inputs))));
        }
        let ticks = self.tick().since(self.publisher.tick);
        let is_round = ticks >= self.config.ticks_per_snapshot.into();
        if is_round {
            self.publish();
        }
        let (post, outlook) = self.post();
        post.update(now, outlook);
        if is_round {
            self.send_snapshots(now, ticks);
            self.enforce_limits(now);
        }
        self.post.identities.end_update();
        for new in [&mut self.events, &mut self.post.events, &mut self.authority.faults.new] {
            events.append(new);
        }
    }

    fn publish(&mut self) {
        let Authority { world, tick, journal, past, faults, .. } = &mut self.authority;
        past.record(world, *tick, journal.terms.max_rewind_ticks);
        self.publisher.restructured.append(journal.entities.get_mut());
        self.publisher.veils.has_secrets = journal.has_secrets.get();
        self.publisher.publish(world, *tick, journal.effects.get_mut(), faults);
        self.events.extend(journal.effects.get_mut().drain(..).map(ServerEvent::Effect));
        let (post, outlook) = self.post();
        post.follow(outlook);
    }

    fn send_snapshots(&mut self, now: Duration, ticks: u64) {
        // Both ascend, and only a peer has a mailbox.
        let mut peers = self.peers.iter_mut();
        let clients = self.post.mailboxes.iter_mut().filter_map(|(&player, mailbox)| {
            Some((player, peers.find(|it| *it.0 == player)?.1, mailbox))
        });
        round::send(
            (&mut self.publisher, &mut self.outbox),
            (&mut self.desks, &mut clients.collect::<Vec<_>>()),
            (&self.config, now, ticks),
        );
    }

    fn enforce_limits(&mut self, now: Duration) {
        let peers = self.peers.iter().filter_map(|(&id, peer)| Some((id, peer.offence(now)?)));
        let mailboxes = self.post.mailboxes.iter_mut();
        let offenders = peers.chain(mailboxes.filter_map(|(&id, it)| Some((id, it.offence(now)?))));
        for (player, reason) in offenders.collect::<Vec<_>>() {
            self.disconnect(player, reason);
        }
    }

    fn post(&mut self) -> (&mut Post, Outlook<'_>) {
        let Authority { world, tick, journal, .. } = &self.authority;
        let (publisher, has_secrets) = (&self.publisher, journal.has_secrets.get());
        (&mut self.post, Outlook { world, tick: *tick, has_secrets, publisher, feeds: &self.peers })
    }

    /// When the next tick is due.
    pub fn next_tick_at(&self) -> Duration {
        self.pace.next_at()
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
                epoch: self.epoch,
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

    /// The next message for the transport, and whom it is for. Take them all after each
    /// [`Self::update`].
    pub fn poll_transmit(&mut self) -> Option<(PlayerId, Channel, &[u8])> {
        self.outbox.pop()
    }

    /// Changes the world from outside the game. Clients see it as part of the next tick.
    pub fn edit<R>(&mut self, edit: impl FnOnce(&Sim<'_, G>) -> R) -> R {
        self.authority.edit(|_, sim| edit(sim))
    }

    /// Changes the world at the start of a tick, or of the next if that one has run. Commands for one
    /// tick run in the order of these calls.
    pub fn schedule(&mut self, tick: Tick, command: impl FnOnce(&Sim<'_, G>) + Send + 'static) {
        self.authority.commands.entry(tick).or_default().push(Box::new(command));
    }

    /// Sets the hook that runs once before each tick, after the commands. Unlike `tick` it can keep
    /// state and talk to the outside, so it is the place for AI and for database results.
    pub fn on_tick(&mut self, hook: impl FnMut(&Sim<'_, G>, &mut Bots<G::Input>) + Send + 'static) {
        self.authority.hook = Some(Box::new(hook));
    }

    /// Adds a player without a client. It [joins](Game::joined) at once, and the
    /// [hook](Self::on_tick) gives it input.
    pub fn add_bot(&mut self) -> PlayerId {
        let bot = self.new_player();
        self.authority.add_bot(bot);
        bot
    }

    /// Replaces the game, empties the world and drops the scheduled commands. Connections stay.
    ///
    /// Each client is asked to load the new game's [level](Game::level). It gets nothing until it
    /// has, and then [joins](Game::joined) again.
    pub fn change_level(&mut self, game: G) {
        let (post, outlook) = self.post();
        post.end_level(outlook);
        (self.level, self.epoch) = (game.level(), self.epoch.wrapping_add(1));
        self.authority.change_level(game);
        let Authority { world, tick, journal, .. } = &self.authority;
        self.publisher = Publisher::new(
            World::new(&world.schema),
            *tick,
            journal.rate,
            self.config.partial_snapshots,
        );
        let joined: Vec<_> = self.players().chain(self.loading()).collect();
        joined.into_iter().for_each(|player| self.ask_to_load(player));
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
        self.config.tick_rate
    }

    /// The clients that are in the level, in ascending order. Bots are not among them.
    pub fn players(&self) -> impl Iterator<Item = PlayerId> {
        let playing = self.peers.iter().filter(|(_, peer)| matches!(peer.stage, Stage::Playing(_)));
        playing.map(|(&player, _)| player)
    }

    /// The clients that have joined and are still loading the level, in ascending order.
    pub fn loading(&self) -> impl Iterator<Item = PlayerId> {
        let loading = self.peers.iter().filter(|(_, peer)| matches!(peer.stage, Stage::Loading));
        loading.map(|(&player, _)| player)
    }

    /// The counts of a connection that is open.
    pub fn stats(&self, player: PlayerId) -> Option<PlayerStats> {
        self.peers.get(&player).map(|peer| peer.stats)
    }

    /// The bytes of each component's values that a client has been sent in this level, most first.
    /// Ids, headers and effects make up the rest of its traffic.
    pub fn bytes_by_component(&self, player: PlayerId) -> Vec<(&'static str, u64)> {
        let bits = self.world().schema.components.iter().zip(self.bits_by_component(player));
        let mut bytes: Vec<_> = bits
            .filter(|(_, bits)| **bits > 0)
            .map(|(it, bits)| (it.fields.name, bits.div_ceil(8)))
            .collect();
        bytes.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
        bytes
    }

    pub(crate) fn bits_by_component(&self, player: PlayerId) -> &[u64] {
        match self.peers.get(&player).map(|peer| &peer.stage) {
            Some(Stage::Playing(player)) => player.feed.as_ref().map_or(&[], |feed| &feed.bits),
            _ => &[],
        }
    }

    pub(crate) fn level_name(&self) -> &str {
        &self.level.name
    }

    /// Sets the most bytes that one client gets for each tick, in place of
    /// [`ServerConfig::budget_bytes`].
    ///
    /// # Errors
    ///
    /// If that is below [`MIN_BUDGET_BYTES`](crate::limits::MIN_BUDGET_BYTES).
    pub fn set_budget(
        &mut self,
        player: PlayerId,
        budget_bytes: Option<usize>,
    ) -> Result<(), ConfigError> {
        ServerConfig { budget_bytes, ..ServerConfig::default() }.check()?;
        self.peers.get_mut(&player).into_iter().for_each(|peer| peer.budget_bytes = budget_bytes);
        Ok(())
    }

    /// For tests: the first way in which `view` differs from what `player` should see of the last
    /// tick. It allows for audiences, steps and tolerances.
    ///
    /// A view shows other moments than the server's last tick, so the two agree only where the
    /// world has come to rest.
    pub fn difference(&self, player: PlayerId, view: &View) -> Option<Difference> {
        difference::find(&self.publisher, player, view)
    }

    /// For tests: keeps all that each tick sees and does, until [`Self::replay_kept_ticks`] or a
    /// change of level.
    #[doc(hidden)]
    pub fn keep_ticks(&mut self) {
        self.authority.takes = Some(Vec::new());
    }

    /// For tests: has `twin` run the kept ticks again, and returns the first field or effect that
    /// comes out differently. `Lab::check_determinism` does both steps.
    ///
    /// # Panics
    ///
    /// If no ticks are being kept.
    #[track_caller]
    #[doc(hidden)]
    pub fn replay_kept_ticks(&mut self, twin: &G) -> Option<Difference> {
        let takes = self.authority.takes.take();
        rehearsal::rehearse(
            takes.expect("no ticks are kept: check one level at a time, after `keep_ticks`"),
            twin,
        )
    }
}
