//! The `retick` command.

mod chart;
mod page;
mod report;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use report::Report;
use retick::Recording;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

/// Tools for games that use retick.
#[derive(Parser)]
#[command(name = "retick", version)]
enum Command {
    /// Prints a summary of a recording: its players, its bandwidth and its rollbacks.
    Inspect {
        /// What a `Recorder` has written.
        file: PathBuf,
        /// Also writes a page with a timeline. Without a name, it is FILE with `.html` added.
        #[arg(long, value_name = "PAGE", num_args = 0..=1, require_equals = true)]
        html: Option<Option<PathBuf>>,
    },
}

fn main() -> ExitCode {
    run(Command::parse()).map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(Command::Inspect { file, html }: Command) -> Result<()> {
    let read = || -> Result<_> { Ok(Recording::from_bytes(&std::fs::read(&file)?)?) };
    let recording = read().with_context(|| format!("cannot read {}", file.display()))?;
    let report = Report::new(&recording).context("the recording is empty")?;
    if let Some(path) = html.map(|path| path.unwrap_or_else(|| file.with_added_extension("html"))) {
        let is_page =
            |bytes: Vec<u8>| bytes.is_empty() || bytes.starts_with(page::START.as_bytes());
        let may_replace = !path.is_file() || std::fs::read(&path).is_ok_and(is_page);
        ensure!(
            may_replace,
            "{} exists, and is not a page of this command: name another",
            path.display()
        );
        let title = file.file_name().unwrap_or_default().to_string_lossy();
        std::fs::write(&path, page::render(&report, &title))
            .with_context(|| format!("cannot write {}", path.display()))?;
        eprintln!("wrote {}", path.display());
    }
    Ok(write!(std::io::stdout(), "{report}")?)
}
