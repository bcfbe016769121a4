//! The window.

use crate::credentials::Credentials;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Options {
    /// The host and port of a server. Without it, one runs in this process.
    address: Option<String>,
    #[command(flatten)]
    credentials: Credentials,
    /// How many bots the server in this process has.
    #[arg(long, default_value_t = 5, conflicts_with = "address", value_parser = clap::value_parser!(u8).range(..=100))]
    bots: u8,
}

#[cfg(not(feature = "window"))]
pub fn play(_: &Options) -> Result<()> {
    anyhow::bail!("this build has no window: run `cargo run --release --features window -- play`")
}

#[cfg(feature = "window")]
pub fn play(Options { address, credentials, bots }: &Options) -> Result<()> {
    use arena::state::Body;
    use arena::window::{Remote, Truth, Window};
    use retick_net::{Certificate, Listener, Stop};

    let create: eframe::AppCreator<'_> = match address.clone() {
        Some(address) => {
            let remote =
                Remote { address, trust: credentials.trust()?, ticket: credentials.ticket() };
            Box::new(|it| Ok(Box::new(Window::remote(&it.egui_ctx, remote)?)))
        }
        None => {
            let mut listener = Listener::bind("127.0.0.1:0", &Certificate::self_signed()?)?;
            listener.on_admit(|_| Err(retick::Refusal::Denied("this game is private".into())));
            let (connection, truth, bots) =
                (listener.connect_local(), Truth::default(), usize::from(*bots));
            let shared = truth.clone();
            std::thread::spawn(move || {
                arena::hosting::run(listener, bots, &Stop::default(), |server, _| {
                    let bodies =
                        server.world().iter::<Body>().map(|(entity, body)| (entity, body.position));
                    _ = shared.lock().map(|mut truth| *truth = bodies.collect());
                });
            });
            Box::new(|it| Ok(Box::new(Window::local(&it.egui_ctx, connection, truth))))
        }
    };
    let viewport = eframe::egui::ViewportBuilder::default().with_inner_size([1360.0, 760.0]);
    let options = eframe::NativeOptions {
        viewport: viewport.with_min_inner_size([900.0, 500.0]),
        ..Default::default()
    };
    eframe::run_native("retick arena", options, create)
        .map_err(|error| anyhow::anyhow!("cannot open a window: {error}"))
}
