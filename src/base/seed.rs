//! Seeded random streams that are the same on every machine and in every release.
//!
//! ChaCha's output never changes, but `rand` may change how it turns that output into ranges and shuffles. A case's id
//! must always stand for the same requests, so this module implements ranges and shuffles itself.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// What a stream is for, so that no two uses of one seed share numbers.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Row = 1,
    Label = 2,
    Storm = 3,
    Requests = 4,
    Schedule = 5,
    Split = 6,
    Crop = 7,
    Order = 8,
    Sample = 9,
}

pub(crate) struct SeededRng(ChaCha8Rng);

impl SeededRng {
    pub(crate) fn new(seed: u64, purpose: Purpose, index: u64) -> Self {
        let mut key = [0; 32];
        key[..24].copy_from_slice([seed, purpose as u64, index].map(u64::to_le_bytes).as_flattened());
        Self(ChaCha8Rng::from_seed(key))
    }

    /// A stream seeded from the clock, for the order of trials, which should differ from run to run.
    pub(crate) fn for_schedule() -> Self {
        Self::new(jiff::Timestamp::now().as_nanosecond() as u64, Purpose::Schedule, 0)
    }

    pub(crate) fn fill(&mut self, bytes: &mut [u8]) {
        self.0.fill_bytes(bytes);
    }

    /// A number below `bound`. Its bias is under `bound / 2^64`.
    pub(crate) fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.0.next_u64()) * u128::from(bound)) >> 64) as u64
    }

    pub(crate) fn index(&mut self, length: usize) -> usize {
        self.below(length as u64) as usize
    }

    /// A number from `low` up to `high`.
    pub(crate) fn between(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * ((self.0.next_u32() >> 8) as f32 / (1 << 24) as f32)
    }

    /// Moves `count` items, drawn without replacement, to the front, and returns them.
    pub(crate) fn draw<'a, T>(&mut self, items: &'a mut [T], count: usize) -> &'a [T] {
        for position in 0..count {
            items.swap(position, position + self.index(items.len() - position));
        }
        &items[..count]
    }

    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        self.draw(items, items.len());
    }
}
