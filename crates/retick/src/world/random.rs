//! Random numbers and ids, both from one keyed hash.

use siphasher::sip::SipHasher13;
use std::hash::Hasher;
use std::ops::Range;

/// The key of a hash. Its outputs do not give it away.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Key(pub u64, pub u64);

impl Key {
    /// The same on every platform.
    pub fn hash(self, words: &[u64]) -> u64 {
        let mut hasher = SipHasher13::new_with_keys(self.0, self.1);
        words.iter().for_each(|word| hasher.write(&word.to_le_bytes()));
        hasher.finish()
    }

    /// Another key for each `purpose`.
    pub fn derive(self, purpose: u64) -> Self {
        Self(self.hash(&[purpose, 0]), self.hash(&[purpose, 1]))
    }
}

/// A stream of random numbers, from [`Caused::random`](crate::Caused::random) or
/// [`Sim::secret_random`](crate::Sim::secret_random).
#[derive(Clone)]
pub struct Random {
    key: Key,
    stream: u64,
    drawn: u64,
}

impl Random {
    pub(super) fn new(key: Key, stream: u64) -> Self {
        Self { key, stream, drawn: 0 }
    }

    /// 64 random bits. They can seed another generator.
    pub fn bits(&mut self) -> u64 {
        self.drawn += 1;
        self.key.hash(&[self.stream, self.drawn])
    }

    /// A whole number below `bound`, or 0 if that is 0.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// A number in the range.
    pub fn within(&mut self, Range { start, end }: Range<f32>) -> f32 {
        let fraction = (self.bits() >> 40) as f32 / (1 << 24) as f32;
        (start + (end - start) * fraction).min(end.next_down()).max(start)
    }

    /// True with this chance, from 0 to 1.
    pub fn chance(&mut self, chance: f32) -> bool {
        self.within(0.0..1.0) < chance
    }
}
