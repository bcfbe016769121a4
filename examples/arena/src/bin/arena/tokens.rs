//! What a matchmaker would do.

use anyhow::{Context, Result};
use retick_net::TokenIssuer;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Options {
    /// The file that `arena keygen` has written.
    key: PathBuf,
    /// Whom the token is for.
    account: String,
    /// The match that it is for.
    #[arg(long = "match", value_name = "NAME", default_value = "main")]
    match_name: String,
    /// How soon it expires.
    #[arg(long, default_value_t = 60)]
    seconds: u32,
}

pub fn generate_key(path: &Path) -> Result<()> {
    let (issuer, mut file) = (TokenIssuer::generate(), std::fs::File::options());
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    let written = file
        .write(true)
        .create_new(true)
        .open(path)
        .and_then(|mut it| writeln!(it, "{}", issuer.secret_key()));
    written.with_context(|| format!("cannot create {}", path.display()))?;
    println!("{}", issuer.public_key());
    Ok(())
}

pub fn issue(Options { key, account, match_name, seconds }: &Options) -> Result<()> {
    let read = || -> Result<TokenIssuer> { Ok(std::fs::read_to_string(key)?.parse()?) };
    let issuer = read().with_context(|| format!("cannot read {}", key.display()))?;
    println!("{}", issuer.issue(account, match_name, Duration::from_secs((*seconds).into())).token);
    Ok(())
}
