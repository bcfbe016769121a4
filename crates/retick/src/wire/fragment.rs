//! Carries a packet that is too large for one datagram in a few.
//!
//! ```text
//! 1:1 index:3 last-index:3 0:1 sequence:16 bytes
//! ```
//!
//! A lost fragment is not sent again: the next snapshot replaces the packet.

use super::{Dropped, require};
use crate::limits::MAX_DATAGRAM_BYTES;
use std::collections::VecDeque;

const HEADER_BYTES: usize = 3;
const PIECE_BYTES: usize = MAX_DATAGRAM_BYTES - HEADER_BYTES;
const MAX_PIECES: usize = 8;
/// The most unfinished packets that a client holds.
const MAX_OPEN: usize = 16;

/// A larger packet would seldom arrive whole, so it takes the bulk channel.
pub(crate) const MAX_PACKET_BYTES: usize = MAX_PIECES * PIECE_BYTES;

/// Calls `send` with the header and the bytes of each fragment.
pub(crate) fn split(packet: &[u8], sequence: u64, mut send: impl FnMut(&[u8], &[u8])) {
    let last = packet.len().div_ceil(PIECE_BYTES) - 1;
    for (index, piece) in packet.chunks(PIECE_BYTES).enumerate() {
        send(&[(1 | index << 1 | last << 4) as u8, sequence as u8, (sequence >> 8) as u8], piece);
    }
}

pub(crate) fn is_fragment(datagram: &[u8]) -> bool {
    datagram.first().is_some_and(|byte| byte & 1 != 0)
}

#[derive(Default)]
pub(crate) struct Assembler {
    /// Oldest first.
    open: VecDeque<Open>,
}

struct Open {
    sequence: u16,
    last: usize,
    /// A bit for each piece.
    missing: u8,
    bytes: Vec<u8>,
}

impl Assembler {
    /// Returns the packet that this fragment completes.
    pub fn push(&mut self, datagram: &[u8]) -> Result<Option<Vec<u8>>, Dropped> {
        let Some((&[flags, low, high], piece)) = datagram.split_first_chunk() else {
            return Err(Dropped::Malformed("it is cut short"));
        };
        let (index, last) = (usize::from(flags >> 1 & 7), usize::from(flags >> 4));
        require(index <= last && last < MAX_PIECES, "a fragment out of range")?;
        require(index == last || piece.len() == PIECE_BYTES, "it is cut short")?;

        let sequence = u16::from_le_bytes([low, high]);
        let found =
            self.open.iter().position(|open| (open.sequence, open.last) == (sequence, last));
        let at = found.unwrap_or_else(|| {
            self.open.drain(..self.open.len().saturating_sub(MAX_OPEN - 1));
            let (missing, bytes) = (u8::MAX >> (7 - last), vec![0; last * PIECE_BYTES]);
            self.open.push_back(Open { sequence, last, missing, bytes });
            self.open.len() - 1
        });
        let open = &mut self.open[at];
        if open.missing >> index & 1 == 0 {
            return Err(Dropped::Stale);
        }
        open.missing &= !(1 << index);
        match index == last {
            true => open.bytes.extend_from_slice(piece),
            false => open.bytes[index * PIECE_BYTES..][..PIECE_BYTES].copy_from_slice(piece),
        }
        Ok((open.missing == 0).then(|| self.open.remove(at)).flatten().map(|open| open.bytes))
    }

    /// Drops the unfinished packets that are far behind `sequence`, before their numbers recur.
    pub fn forget_behind(&mut self, sequence: u64) {
        let far = |open: &Open| (open.sequence.wrapping_sub(sequence as u16) as i16) < -1024;
        self.open.retain(|open| !far(open));
    }
}
