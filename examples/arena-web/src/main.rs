//! Builds the arena for the browser, and serves it with a match on this machine.

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use retick_net::{Certificate, Listener, ListenerConfig, Stop};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;
use tiny_http::{Header, Response};

const TARGET: &str = "wasm32-unknown-unknown";

/// Every file of the site, and its type. Nothing else is served.
const FILES: [(&str, &str); 5] = [
    ("index.html", "text/html; charset=utf-8"),
    ("main.js", "text/javascript"),
    ("arena.js", "text/javascript"),
    ("arena_bg.wasm", "application/wasm"),
    ("server.json", "application/json"),
];

/// Builds the arena for the browser, and serves it with a match on this machine.
///
/// It needs Rust's wasm32-unknown-unknown target. If the usual toolchain lacks it, set
/// WASM_TOOLCHAIN to the `bin` folder of one that has it.
#[derive(Parser)]
struct Options {
    /// The port for the page. With 0, any free one.
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// How many bots play.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(..=100))]
    bots: u8,
}

fn main() -> ExitCode {
    run(&Options::parse()).map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(options: &Options) -> Result<()> {
    let site = build()?;
    let certificate = Certificate::self_signed()?;
    // A tab that is closed may not get to say so.
    let config = ListenerConfig { grace: Duration::from_secs(10), ..ListenerConfig::default() };
    let listener = Listener::with_config("127.0.0.1:0", &certificate, config)?;
    let (address, fingerprint) =
        (listener.address().to_string(), certificate.fingerprint().to_string());
    let server = serde_json::json!({ "address": address, "fingerprint": fingerprint });
    let read = |name| match name {
        "server.json" => Ok(server.to_string().into_bytes()),
        _ => std::fs::read(site.join(name)),
    };
    let files = FILES.map(|(name, _)| read(name)).into_iter().collect::<Result<Vec<_>, _>>()?;

    let http = tiny_http::Server::http(("127.0.0.1", options.port)).map_err(|cause| {
        anyhow!("cannot listen on port {}: {cause}. Give another --port", options.port)
    })?;
    println!("open http://{}/", http.server_addr());
    println!(
        "or run: cargo run --release --features window -- play {address} --fingerprint {fingerprint}"
    );
    std::thread::spawn(move || serve(&http, &files));
    arena::hosting::run(listener, options.bots.into(), &Stop::default(), |_, _| {});
    Ok(())
}

/// Returns the folder of the site.
fn build() -> Result<PathBuf> {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (root, mut cargo) = (here.join("../.."), Command::new("cargo"));
    if let Some(toolchain) = std::env::var_os("WASM_TOOLCHAIN") {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = [toolchain.into()].into_iter().chain(std::env::split_paths(&path));
        cargo.env("PATH", std::env::join_paths(folders)?);
    }
    cargo.args(["rustc", "-p", "arena", "--lib", "--crate-type", "cdylib", "--features", "window"]);
    cargo.args(["--release", "--target", TARGET, "--target-dir", "target/web"]).current_dir(&root);
    let built = cargo.status().context("cannot run cargo")?.success();
    ensure!(built, "the build failed. If the target is missing, run `rustup target add {TARGET}`");

    let (wasm, site) = (
        root.join(format!("target/web/{TARGET}/release/arena.wasm")),
        root.join("target/web/site"),
    );
    wasm_bindgen_cli_support::Bindgen::new().input_path(wasm).web(true)?.generate(&site)?;
    for name in ["index.html", "main.js"] {
        std::fs::copy(here.join("page").join(name), site.join(name))?;
    }
    Ok(site)
}

fn serve(http: &tiny_http::Server, files: &[Vec<u8>]) {
    for request in http.incoming_requests() {
        let path = request.url().split('?').next().unwrap_or_default().trim_start_matches('/');
        let wanted = if path.is_empty() { "index.html" } else { path };
        let header = |name, value| Header::from_bytes(name, value).expect("it is ASCII");
        let response = match FILES.iter().zip(files).find(|((name, _), _)| *name == wanted) {
            Some(((_, kind), bytes)) => {
                Response::from_data(bytes.clone()).with_header(header("Content-Type", *kind))
            }
            None => Response::from_string("not found").with_status_code(404),
        };
        // A browser that has gone away needs no answer.
        _ = request.respond(response.with_header(header("Cache-Control", "no-store")));
    }
}
