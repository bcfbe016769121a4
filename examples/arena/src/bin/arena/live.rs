//! A match over real QUIC on this machine. A relay below QUIC gives each client its delay and loss.

use crate::table::{self, Row, Watch};
use anyhow::{Context, Result, bail};
use arena::bot::Bot;
use arena::game::Arena;
use arena::social::Host;
use arena::state::Controls;
use arena::tape::Tape;
use indicatif::{ProgressBar, ProgressStyle};
use retick::{Client, Server};
use retick_lab::{Link, Relay};
use retick_net::{Certificate, Connection, Listener, Trust};
use std::path::Path;
use std::time::{Duration, Instant};

const CLIENTS: u64 = 8;
const SECONDS: u64 = 10;
const ROUND_TRIP_MS: u32 = 150;
const LOSS_PERCENT: u32 = 5;
/// For joining, and for coming to rest.
const PATIENCE: Duration = Duration::from_secs(15);

struct Player {
    client: Client<Arena>,
    connection: Connection,
    bot: Bot,
    watch: Watch,
    _relay: Relay,
}

struct Match {
    server: Server<Arena>,
    host: Host,
    listener: Listener,
    players: Vec<Player>,
    tape: Tape,
}

pub fn play(record: Option<&Path>) -> Result<()> {
    eprintln!(
        "{CLIENTS} bots over QUIC, with a round trip of {ROUND_TRIP_MS} ms and {LOSS_PERCENT}% loss each way"
    );
    let mut game = Match::new(Tape::new(record)?)?;
    game.players[0].client.explain_rollbacks(record.is_some());
    if !game.idle_until(|game| game.players.iter().all(|player| player.client.is_playing())) {
        let mut problems = game.players.iter().filter_map(|it| it.client.disconnect_reason());
        bail!(
            "not every client joined: {}",
            problems.next().map_or("timed out".into(), |it| it.to_string())
        );
    }
    let began = Instant::now();
    let progress = ProgressBar::new(SECONDS)
        .with_style(ProgressStyle::with_template("playing {bar:40} {pos}/{len} s")?);
    for second in 1..=SECONDS {
        while began.elapsed() < Duration::from_secs(second) {
            game.frame(true);
        }
        progress.inc(1);
        if progress.is_hidden() {
            eprintln!("playing {second}/{SECONDS} s");
        }
    }
    progress.finish_and_clear();

    let mut rows: Vec<Row> =
        game.players.iter().map(|it| it.watch.finish(&it.client, &game.server)).collect();
    let problems = |game: &Match| -> Vec<_> {
        game.players.iter().map(|player| table::problem(&player.client, &game.server)).collect()
    };
    game.idle_until(|game| problems(game).iter().all(Option::is_none));
    rows.iter_mut().zip(problems(&game)).for_each(|(row, problem)| row.problem = problem);
    table::print(&rows, Duration::from_secs(SECONDS))?;
    game.tape.finish()?;
    table::verdict(&rows)
}

impl Match {
    fn new(tape: Tape) -> Result<Self> {
        let certificate = Certificate::self_signed()?;
        let listener = Listener::bind("127.0.0.1:0", &certificate)?;
        let trust = Trust::fingerprint(certificate.fingerprint());
        let link = Link::rtt_ms(ROUND_TRIP_MS).loss(f64::from(LOSS_PERCENT) / 100.0);
        let player = |seed| {
            let relay =
                Relay::start(listener.address(), link, seed).context("cannot start a relay")?;
            Ok(Player {
                client: Client::new(Arena::default()),
                connection: Connection::open(&relay.address().to_string(), &trust)?,
                bot: Bot::new(seed),
                watch: Watch::default(),
                _relay: relay,
            })
        };
        let players = (0..CLIENTS).map(player).collect::<Result<_>>()?;
        Ok(Self {
            server: Server::new(Arena::default()),
            host: Host::default(),
            listener,
            players,
            tape,
        })
    }

    /// One tick of the server, and one frame of each client.
    fn frame(&mut self, playing: bool) {
        self.listener.wait_for_tick(&self.server);
        let mut events = Vec::new();
        self.listener.update(&mut self.server, &mut events);
        self.host.update(&mut self.server, &events);
        for (Player { client, connection, bot, watch, .. }, n) in self.players.iter_mut().zip(0..) {
            let controls = if playing { bot.play(client) } else { Controls::default() };
            let mut events = Vec::new();
            if playing {
                bot.talk(client);
            }
            connection.update(client, controls, &mut events);
            watch.frame(client, &events);
            if n == 0 {
                self.tape.add_client(client, &events);
            }
        }
    }

    /// Runs without input until `done`. Returns whether that came in time.
    fn idle_until(&mut self, done: impl Fn(&Self) -> bool) -> bool {
        let began = Instant::now();
        while !done(self) && began.elapsed() < PATIENCE {
            self.frame(false);
        }
        done(self)
    }
}
