//! Bytes that wait for the transport.

use super::Channel;
use std::collections::VecDeque;
use std::ops::Range;

/// All messages share one buffer, which is reused once they have been polled.
pub(crate) struct Outbox<To> {
    bytes: Vec<u8>,
    waiting: VecDeque<(To, Channel, Range<usize>)>,
}

impl<To> Default for Outbox<To> {
    fn default() -> Self {
        Self { bytes: Vec::new(), waiting: VecDeque::new() }
    }
}

impl<To> Outbox<To> {
    /// Queues the message that `write` appends, and returns its length.
    pub fn push(&mut self, to: To, channel: Channel, write: impl FnOnce(&mut Vec<u8>)) -> u64 {
        if self.waiting.is_empty() {
            self.bytes.clear();
        }
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.waiting.push_back((to, channel, start..self.bytes.len()));
        (self.bytes.len() - start) as u64
    }

    pub fn append(&mut self, other: &mut Self) {
        while let Some((to, channel, bytes)) = other.pop() {
            self.push(to, channel, |out| out.extend_from_slice(bytes));
        }
    }

    pub fn forget(&mut self, to: &To)
    where
        To: PartialEq,
    {
        self.waiting.retain(|(other, ..)| other != to);
    }

    pub fn pop(&mut self) -> Option<(To, Channel, &[u8])> {
        self.waiting.pop_front().map(|(to, channel, range)| (to, channel, &self.bytes[range]))
    }
}
