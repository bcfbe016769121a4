//! How to know a server, and what to present to it.

use anyhow::{Context, Result};
use retick_net::{Fingerprint, Ticket, Trust};

#[derive(clap::Args)]
pub struct Credentials {
    /// The fingerprint that the server has printed. Without it, this system has to trust the
    /// server's certificate.
    #[arg(long)]
    fingerprint: Option<Fingerprint>,
    /// The match to join, if the server has several.
    #[arg(long = "match", value_name = "NAME", default_value = "", hide_default_value = true)]
    match_name: String,
    /// A join token, if the server asks for one.
    #[arg(long, default_value = "", hide_default_value = true)]
    token: String,
}

impl Credentials {
    pub fn trust(&self) -> Result<Trust> {
        let trust = self.fingerprint.map_or_else(Trust::system, |it| Ok(Trust::fingerprint(it)));
        trust.context("give the server's --fingerprint instead")
    }

    pub fn ticket(&self) -> Ticket {
        Ticket { match_name: self.match_name.clone(), token: self.token.clone(), resume: None }
    }
}
