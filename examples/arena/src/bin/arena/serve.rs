//! A dedicated server.

use anyhow::{Context, Result};
use arena::tape::Tape;
use retick_net::{Certificate, Listener, ListenerConfig, Stop, TokenVerifier};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen, for native clients and browsers. `0.0.0.0:4433` lets other machines in.
    #[arg(long, default_value = "127.0.0.1:4433")]
    address: String,
    /// A PEM file with the certificate chain. Without it, the server signs its own.
    #[arg(long, requires = "key", value_name = "FILE")]
    certificate: Option<PathBuf>,
    /// A PEM file with its private key.
    #[arg(long, requires = "certificate", value_name = "FILE")]
    key: Option<PathBuf>,
    /// The names of the matches, each of which gets a thread.
    #[arg(long, default_value = "main", value_delimiter = ',', value_name = "NAMES")]
    matches: Vec<String>,
    /// How many bots each match has.
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=100))]
    bots: u8,
    /// The most players in each match, besides its bots.
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    max_players: u16,
    /// For how long a player who has fallen silent stays, and can reconnect.
    #[arg(long, default_value_t = 20)]
    grace_seconds: u32,
    /// For how long players can go on after SIGTERM or Ctrl-C. A second signal ends that.
    #[arg(long, default_value_t = 25)]
    drain_seconds: u32,
    /// Lets in only those with a join token. This is the public key that `arena keygen` has printed.
    #[arg(long, value_name = "KEY")]
    token_key: Option<String>,
    /// Serves metrics for Prometheus here, such as `127.0.0.1:9100`.
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<SocketAddr>,
    /// Records the first match to a new file.
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Reports to an Agones sidecar, and drains once the first match's last player has left.
    #[cfg(feature = "agones")]
    #[arg(long)]
    agones: bool,
}

pub fn serve(options: &Options) -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    options.metrics.map(retick_net::serve_metrics).transpose()?;
    let (certificate, stop, bots) =
        (options.certificate()?, Stop::on_signals()?, usize::from(options.bots));
    let mut listeners = options.listen(&certificate)?.into_iter();
    let first = listeners.next().context("name a match")?;
    let mut tape = Tape::new(options.record.as_deref())?;
    println!("listening on {} with the fingerprint {}", first.address(), certificate.fingerprint());
    // A process that has lost a match must not go on looking healthy.
    let (report, on_panic) = (std::panic::take_hook(), stop.clone());
    std::panic::set_hook(Box::new(move |panic| (report(panic), on_panic.request()).0));
    std::thread::scope(|threads| {
        for listener in listeners {
            threads.spawn(|| arena::hosting::run(listener, bots, &stop, |_, _| {}));
        }
        #[cfg(feature = "agones")]
        if options.agones {
            return in_fleet(first, bots, &stop, tape).inspect_err(|_| stop.request());
        }
        arena::hosting::run(first, bots, &stop, |server, events| tape.add_server(server, events));
        Ok(tape.finish()?)
    })
}

#[cfg(feature = "agones")]
fn in_fleet(listener: Listener, bots: usize, stop: &Stop, mut tape: Tape) -> Result<()> {
    let mut agones = retick_net::Agones::connect(None)?;
    agones.ready()?;
    let mut present = 0;
    arena::hosting::run(listener, bots, stop, |server, events| {
        use retick::ServerEvent::{Joined, Left};
        agones.health();
        tape.add_server(server, events);
        let left = events.iter().filter(|event| matches!(event, Left(..))).count();
        present = present + events.iter().filter(|event| matches!(event, Joined(_))).count() - left;
        // A second request would cut the other matches short.
        if left > 0 && present <= bots && !stop.is_requested() {
            stop.request();
        }
    });
    agones.shut_down()?;
    Ok(tape.finish()?)
}

impl Options {
    fn certificate(&self) -> Result<Certificate> {
        let read = |path: &Path| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        Ok(match self.certificate.as_ref().zip(self.key.as_ref()) {
            Some((chain, key)) => Certificate::from_pem(&read(chain)?, &read(key)?)?,
            None => Certificate::self_signed()?,
        })
    }

    fn listen(&self, certificate: &Certificate) -> Result<Vec<Listener>> {
        let [grace, drain] =
            [self.grace_seconds, self.drain_seconds].map(|it| Duration::from_secs(it.into()));
        let (mut listeners, max_players) = (Vec::<Listener>::new(), usize::from(self.max_players));
        for name in self.matches.iter().map(|name| name.trim()) {
            let config = ListenerConfig { name: name.into(), max_players, grace, drain };
            let mut listener = match listeners.first() {
                Some(first) => first.open_match(name, max_players)?,
                None => Listener::with_config(&self.address[..], certificate, config)?,
            };
            if let Some(key) = &self.token_key {
                let mut verifier: TokenVerifier = key.parse().context("--token-key")?;
                listener.on_admit(move |applicant| verifier.redeem(&applicant.ticket));
            }
            listeners.push(listener);
        }
        Ok(listeners)
    }
}
