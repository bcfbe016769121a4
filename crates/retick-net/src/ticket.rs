//! What a client presents before it is let in, and what it is told.
//!
//! Both go over one two-way stream, in postcard's format. Nothing else that a client sends is read
//! until the answer is yes.

use retick::Refusal;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The most bytes in a ticket, and in the answer to one.
pub(crate) const MAX_BYTES: usize = 8 << 10;

/// Says which match a client wants to join, and as whom. The default asks for the server's first
/// match, as a stranger.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// The match's name, or nothing for the one that the server has bound its port with.
    pub match_name: String,
    /// What the server's admission hook is to check, such as a join token or a password.
    pub token: String,
    /// The key with which the client becomes the player that it was before.
    /// [`Connection::ticket`](crate::Connection::ticket) has it.
    pub resume: Option<u128>,
}

/// Leaves out the secrets.
impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").field("match_name", &self.match_name).finish_non_exhaustive()
    }
}

/// The key to resume with, or why not.
pub(crate) type Verdict = Result<u128, Refusal>;
