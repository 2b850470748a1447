//! The traits that a job's author implements.

use std::convert::Infallible;

use crate::{Context, Emitter, LongLines, Output, Result, Value, Values};

/// A mapper and a reducer. Keys are bytes, and sort as unsigned bytes.
///
/// Each attempt is a process with one value of this type. An error or a panic fails the attempt.
pub trait Job: Sized {
    /// What maps emit with each key.
    type Value: Value + ?Sized;
    /// Folds the values of one key before the shuffle: [`Sum`], [`NoCombiner`] or the job's own.
    type Combiner: Combiner<Self::Value>;

    /// Whether [`map`](Self::map) needs each line in one piece.
    const LONG_LINES: LongLines = LongLines::Whole;

    /// Starts an attempt.
    fn new(context: &Context) -> Result<Self>;

    /// Takes one line of input, without its ending.
    fn map(&mut self, line: &[u8], out: &mut Emitter<'_, Self>) -> Result<()>;

    /// Takes each key of one partition in order. Its values come in no order.
    fn reduce(
        &mut self,
        key: &[u8],
        values: &mut Values<'_, Self::Value>,
        out: &mut Output<'_>,
    ) -> Result<()>;

    /// Follows a map's last line.
    fn finish_map(&mut self, _out: &mut Emitter<'_, Self>) -> Result<()> {
        Ok(())
    }

    /// Follows a reducer's last key.
    fn finish_reduce(&mut self, _out: &mut Output<'_>) -> Result<()> {
        Ok(())
    }

    /// Which of `reducers` gets this key.
    #[inline]
    fn partition(key: &[u8], reducers: u32) -> u32 {
        hash_partition(key, reducers)
    }
}

/// Hadoop's `HashPartitioner` on a `Text` key. Jobs that merge the like-numbered partitions of
/// other jobs rely on it never changing.
#[inline]
pub fn hash_partition(key: &[u8], reducers: u32) -> u32 {
    let step = |hash: i32, byte: &u8| hash.wrapping_mul(31).wrapping_add((*byte as i8).into());
    (key.iter().fold(1, step) & i32::MAX) as u32 % reducers
}

/// Folds values into a total of a fixed size. It may run any number of times, on its own results
/// too, so the order and grouping of values must not matter.
pub trait Combiner<V: Value + ?Sized> {
    /// What is kept for each key.
    type Total: Copy;

    /// The total of one value, or `None` if this combiner never combines.
    fn start(value: V::Of<'_>) -> Option<Self::Total>;

    /// Adds a value.
    fn add(total: &mut Self::Total, value: V::Of<'_>);

    /// The value that stands for all that were added.
    fn value(total: &Self::Total) -> V::Of<'_>;
}

/// Sends every value to the reducer.
pub struct NoCombiner;

impl<V: Value + ?Sized> Combiner<V> for NoCombiner {
    type Total = Infallible;

    #[inline]
    fn start(_: V::Of<'_>) -> Option<Infallible> {
        None
    }

    fn add(total: &mut Infallible, _: V::Of<'_>) {
        match *total {}
    }

    fn value(total: &Infallible) -> V::Of<'_> {
        match *total {}
    }
}

/// Adds numbers. Integers wrap, as Java's do.
pub struct Sum;

macro_rules! sums {
    ($($number:ty: $add:expr),*) => {$(
        impl Combiner<$number> for Sum {
            type Total = $number;

            #[inline]
            fn start(value: $number) -> Option<$number> {
                Some(value)
            }

            #[inline]
            fn add(total: &mut $number, value: $number) {
                *total = $add(*total, value);
            }

            #[inline]
            fn value(total: &$number) -> $number {
                *total
            }
        }
    )*};
}

sums!(u64: u64::wrapping_add, i64: i64::wrapping_add, f64: std::ops::Add::add);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_hadoops() {
        let hashes = ["", "a", "hello", "é"].map(|key| hash_partition(key.as_bytes(), u32::MAX));
        assert_eq!(hashes, [1, 128, 127_791_473, 2_147_482_631]);
    }
}
