//! Sorts records by partition and key, mostly without touching them: eight bytes of each key are
//! kept beside its index, and only ties look further.

/// Fewer ties than this are settled by comparing whole keys.
const FEW: usize = 16;
/// So are ties that go deeper than this many bytes.
const DEEPEST: usize = 128;

/// A partition, eight bytes of a key and the record's index, in the order that they sort.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(u128);

impl Place {
    #[inline]
    pub fn new(partition: u32, key: &[u8], index: u32) -> Self {
        Self(u128::from(partition) << 96 | u128::from(prefix(key)) << 32 | u128::from(index))
    }

    #[inline]
    pub fn partition(self) -> u32 {
        (self.0 >> 96) as u32
    }

    #[inline]
    pub fn index(self) -> u32 {
        self.0 as u32
    }

    fn rank(self) -> u128 {
        self.0 >> 32
    }
}

/// The first eight bytes, padded with zeros. Keys with different prefixes sort as those do.
#[inline]
pub(super) fn prefix(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(eight) => u64::from_be_bytes(*eight),
        None => key.iter().rev().fold(0, |prefix, byte| prefix >> 8 | u64::from(*byte) << 56),
    }
}

pub(super) fn sort<'a>(places: &mut [Place], key_of: &impl Fn(u32) -> &'a [u8]) {
    sort_from(0, places, key_of);
}

/// `places` hold the bytes of their keys from `depth` on, and agree on all before.
fn sort_from<'a>(depth: usize, places: &mut [Place], key_of: &impl Fn(u32) -> &'a [u8]) {
    places.sort_unstable_by_key(|place| place.rank());
    let depth = depth + 8;
    for ties in places.chunk_by_mut(|a, b| a.rank() == b.rank()).filter(|ties| ties.len() > 1) {
        let goes_on = |place: &Place| key_of(place.index()).len() > depth;
        if ties.len() < FEW || depth > DEEPEST || !ties.iter().any(goes_on) {
            ties.sort_unstable_by_key(|place| key_of(place.index()));
            continue;
        }
        for place in ties.iter_mut() {
            let rest = key_of(place.index()).get(depth..).unwrap_or_default();
            *place = Place::new(place.partition(), rest, place.index());
        }
        sort_from(depth, ties, key_of);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn keys_with_long_common_starts_and_zeros_sort_as_bytes(
            common in 0..150usize,
            ends in prop::collection::vec(prop::collection::vec(0..2u8, 0..12), 0..200),
        ) {
            let mut keys: Vec<_> = ends.iter().map(|end| [&vec![200; common], &end[..]].concat()).collect();
            let mut places: Vec<_> = (0..).zip(&keys).map(|(at, key)| Place::new(0, key, at)).collect();
            sort(&mut places, &|index| &keys[index as usize][..]);
            let sorted: Vec<_> = places.iter().map(|place| keys[place.index() as usize].clone()).collect();
            keys.sort();
            prop_assert_eq!(sorted, keys);
        }
    }
}
