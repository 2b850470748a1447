//! Splits text at ASCII white space, 64 bytes at a time.
//!
//! Words have unpredictable lengths, so a loop over bytes mispredicts a branch for each one. Here
//! a block becomes a mask with a bit at every start and end of a word.

use dfs_formats::lines::is_space;

const BLOCK: usize = 64;

/// The runs of bytes between ASCII white space: space, tab, LF, vertical tab, form feed and CR.
#[inline]
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut edges = Edges { text, next_block: 0, bits: 0, carry: 0 };
    std::iter::from_fn(move || {
        let start = edges.next()?;
        text.get(start..edges.next().unwrap_or(text.len()))
    })
}

struct Edges<'a> {
    text: &'a [u8],
    next_block: usize,
    /// The edges of the block before `next_block` that are still to come.
    bits: u64,
    /// 1 if that block ends inside a word.
    carry: u64,
}

impl Edges<'_> {
    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            if self.next_block >= self.text.len() {
                return None;
            }
            let in_word = word_bits_at(self.text, self.next_block);
            self.bits = in_word ^ (in_word << 1 | self.carry);
            self.carry = in_word >> (BLOCK - 1);
            self.next_block += BLOCK;
        }
        let edge = self.next_block - BLOCK + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(edge)
    }
}

/// A bit for each byte from `start` on that belongs to a word.
#[inline(never)]
fn word_bits_at(text: &[u8], start: usize) -> u64 {
    // A short last block is read together with the bytes before it, which saves a copy.
    let from = start.min(text.len().saturating_sub(BLOCK));
    let mut padded = [b' '; BLOCK];
    let block = text[from..].first_chunk().unwrap_or_else(|| {
        padded[..text.len()].copy_from_slice(text);
        &padded
    });
    // The compiler turns this into vector comparisons, and the product gathers eight flags.
    let flags: [u8; BLOCK] = std::array::from_fn(|at| u8::from(!is_space(block[at])));
    let gather =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    let bits = flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | gather(eight));
    bits >> (start - from)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_a_plain_split(
            text in prop::collection::vec(prop_oneof![any::<u8>(), 8..15u8, Just(b' ')], 0..300),
        ) {
            let plain = text.split(|byte| b" \t\n\x0b\x0c\r".contains(byte));
            prop_assert!(words(&text).eq(plain.filter(|word| !word.is_empty())));
        }
    }

    #[test]
    fn a_word_may_fill_blocks_exactly() {
        for length in [63, 64, 65, 128, 200] {
            assert_eq!(words(&vec![b'x'; length]).map(<[u8]>::len).collect::<Vec<_>>(), [length]);
        }
    }
}
