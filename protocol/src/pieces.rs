//! Data that is left in the pieces it arrived in, to save copying it.

use std::ops::Range;

use bytes::Bytes;

pub fn length(pieces: &[Bytes]) -> usize {
    pieces.iter().map(Bytes::len).sum()
}

/// The part of `pieces` that `range` covers.
pub fn slice(pieces: &[Bytes], range: Range<usize>) -> Vec<Bytes> {
    let mut end = 0;
    let cut = |piece: &Bytes| {
        let start = end;
        end += piece.len();
        let part = range.start.clamp(start, end) - start..range.end.clamp(start, end) - start;
        (!part.is_empty()).then(|| piece.slice(part))
    };
    pieces.iter().filter_map(cut).collect()
}

/// All of it together, copied only if it is in several pieces.
pub fn join(mut pieces: Vec<Bytes>) -> Bytes {
    if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_of_pieces_is_the_slice_of_the_whole() {
        let pieces = ["ab", "", "cde", "f"].map(Bytes::from);
        for end in 0..=length(&pieces) {
            for start in 0..=end {
                assert_eq!(join(slice(&pieces, start..end)), "abcdef"[start..end]);
            }
        }
    }
}
