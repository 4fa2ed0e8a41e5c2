//! A seeded order of any number of rows, which takes no memory.

use crate::base::seed::{Purpose, SeededRng};

/// A permutation of `0..rows`: a Feistel network over the next power of four, repeated until the result is in range.
/// A seed must always give the same order, since jobs that never meet have to agree on it.
#[derive(Clone, Debug)]
pub(crate) struct Order {
    rows: u64,
    /// The bits in half of a number.
    half: u32,
    keys: [u64; 8],
}

/// The last step of SplitMix64, which makes every bit of the result depend on every bit of `value`.
fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

impl Order {
    pub(crate) fn new(rows: u64, seed: u64) -> Self {
        let mut random = SeededRng::new(seed, Purpose::Order, rows);
        Self {
            rows,
            half: rows.next_power_of_two().ilog2().div_ceil(2).max(2),
            keys: [(); 8].map(|()| random.below(u64::MAX)),
        }
    }

    fn walk(&self, mut number: u64, keys: &(impl Iterator<Item = u64> + Clone)) -> u64 {
        let mask = (1 << self.half) - 1;
        loop {
            let round = |(left, right): (u64, u64), key| (right, left ^ mix(right ^ key) & mask);
            let (left, right) = keys.clone().fold((number >> self.half, number & mask), round);
            number = right << self.half | left;
            if number < self.rows {
                return number;
            }
        }
    }

    /// The row that goes to this place.
    pub(super) fn row_at(&self, place: u64) -> u64 {
        self.walk(place, &self.keys.into_iter())
    }

    /// The place to which this row goes.
    pub(super) fn place_of(&self, row: u64) -> u64 {
        self.walk(row, &self.keys.into_iter().rev())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::testing::seeded(100))]

        #[test]
        fn each_row_has_one_place(rows in 1..600_u64, seed: u64) {
            let order = Order::new(rows, seed);
            prop_assert!((0..rows).all(|row| order.place_of(row) < rows && order.row_at(order.place_of(row)) == row));
        }
    }

    #[test]
    fn sorted_classes_come_out_mixed() {
        let order = Order::new(100_000, 0);
        let classes: Vec<u64> = (0..100_000).map(|place| order.row_at(place) / 10_000).collect();
        let repeats = classes.windows(2).filter(|pair| pair[0] == pair[1]).count();
        assert!((9600..10_400).contains(&repeats), "{repeats}");
        assert!((900..1100).contains(&classes[..10_000].iter().filter(|&&class| class == 0).count()));
    }

    /// A seed gives the same store in every release.
    #[test]
    fn the_order_is_frozen() {
        assert_eq!([0, 1, 2].map(|place| Order::new(70_000, 0).row_at(place)), [41_077, 10_228, 25_997]);
    }
}
