//! A backup as datanodes keep it. It holds the cluster's keys, so it is encrypted under a key that
//! comes from the join secret.
//!
//! After its first line come the 32-bit number of that secret, and pieces of the checkpoint: a
//! 32-bit length, a nonce, and the piece in AES-256-GCM, which is bound to its place and to whether
//! it is the last.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use bytes::Bytes;
use dfs_protocol::wire::SealedPiece;
use dfs_protocol::{Context, Error, ErrorKind, Result, random_bytes};

use crate::join_secret::Secret;

const FIRST_LINE: &[u8] = b"dfs sealed-backup 1\n";
const PIECE_BYTES: u64 = 1 << 20;

pub struct BackupKey {
    cipher: LessSafeKey,
    secret_number: u32,
}

impl BackupKey {
    pub fn new(secret: Secret) -> Result<Self> {
        let key = secret.derive_key("dfs sealed-backup 1");
        let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).map_err(cipher_error)?);
        Ok(Self { cipher, secret_number: secret.number })
    }

    /// The bytes to store for one piece of a checkpoint. Blocks.
    pub fn seal(&self, checkpoint: &File, piece: u64) -> Result<SealedPiece> {
        let offset = piece.saturating_mul(PIECE_BYTES);
        let rest = checkpoint.metadata()?.len().saturating_sub(offset);
        let (mut body, is_last) = (vec![0; rest.min(PIECE_BYTES) as usize], rest <= PIECE_BYTES);
        checkpoint.read_exact_at(&mut body, offset)?;
        let nonce = random_bytes();
        self.cipher
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                place(piece, is_last),
                &mut body,
            )
            .map_err(cipher_error)?;
        let head = [FIRST_LINE, &self.secret_number.to_le_bytes()].concat();
        let start = if piece == 0 { &head[..] } else { &[] };
        let bytes = [start, &(body.len() as u32).to_le_bytes(), &nonce, &body].concat();
        let hash = Bytes::copy_from_slice(blake3::hash(&bytes).as_bytes());
        Ok(SealedPiece { bytes: bytes.into(), hash, is_last })
    }
}

/// Writes the checkpoint that a sealed backup holds, given its join secret or a later one. Blocks.
pub fn open(backup: &Path, secret: &str, checkpoint: &mut File) -> Result<()> {
    let bad = || {
        Error::corrupt(
            backup.display(),
            "the file is damaged, or the join secret is another cluster's",
        )
    };
    let mut file = File::open(backup).about(backup.display())?;
    let mut rest = file.metadata()?.len();
    let mut read = |length: usize| {
        rest = rest
            .checked_sub(length as u64)
            .filter(|_| length as u64 <= 2 * PIECE_BYTES)
            .ok_or_else(bad)?;
        let mut bytes = vec![0; length];
        file.read_exact(&mut bytes).about(backup.display()).map(|()| (bytes, rest == 0))
    };
    let (head, _) = read(FIRST_LINE.len() + 4)?;
    let number = u32::from_le_bytes(*head.last_chunk().ok_or_else(bad)?);
    let secret = Secret::parse(secret).ok_or_else(bad)?;
    if secret.number < number {
        let cause = "it was sealed after this join secret had been replaced; give the newest one";
        return Err(Error::invalid(backup.display(), cause));
    }
    let key = BackupKey::new(secret.back_to(number))?;
    for piece in 0.. {
        let (head, _) = read(4 + NONCE_LEN)?;
        let (length, nonce) = head.split_first_chunk().ok_or_else(bad)?;
        let nonce = Nonce::try_assume_unique_for_key(nonce).map_err(cipher_error)?;
        let (mut body, is_last) = read(u32::from_le_bytes(*length) as usize)?;
        let plain = key.cipher.open_in_place(nonce, place(piece, is_last), &mut body);
        checkpoint.write_all(plain.map_err(|_| bad())?)?;
        if is_last {
            break;
        }
    }
    Ok(())
}

pub fn is_sealed(backup: &Path) -> Result<bool> {
    let mut start = Vec::new();
    let read =
        File::open(backup).and_then(|it| it.take(FIRST_LINE.len() as u64).read_to_end(&mut start));
    read.about(backup.display()).map(|_| start == FIRST_LINE)
}

fn place(piece: u64, is_last: bool) -> Aad<[u8; 8]> {
    Aad::from((piece << 1 | u64::from(is_last)).to_le_bytes())
}

fn cipher_error(_: aws_lc_rs::error::Unspecified) -> Error {
    Error::new(ErrorKind::Other, "", "the backup's cipher failed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_backup_opens_and_only_with_its_secret_or_a_later_one() {
        let dir = tempfile::tempdir().unwrap();
        let [plain, sealed, opened] = ["plain", "sealed", "opened"].map(|it| dir.path().join(it));
        let bytes: Vec<_> =
            std::iter::repeat_with(|| fastrand::u8(..)).take(PIECE_BYTES as usize + 9).collect();
        std::fs::write(&plain, &bytes).unwrap();
        let (key, file) =
            (BackupKey::new(Secret::of(b"seed", 1)).unwrap(), File::open(&plain).unwrap());
        let [first, last] = [0, 1].map(|piece| key.seal(&file, piece).unwrap().bytes);
        let open = |seed: &[u8], number, contents: &[u8]| {
            std::fs::write(&sealed, contents).unwrap();
            let secret = Secret::of(seed, number).to_string();
            super::open(&sealed, &secret, &mut File::create(&opened).unwrap())
                .map_err(|error| error.kind())
        };
        let whole = [&first[..], &last].concat();
        assert_eq!(open(b"seed", 0, &whole), Err(ErrorKind::InvalidInput));
        assert_eq!([open(b"seed", 1, &whole), open(b"seed", 7, &whole)], [Ok(()), Ok(())]);
        assert!(std::fs::read(&opened).unwrap() == bytes);
        assert_eq!(open(b"other", 1, &whole), Err(ErrorKind::Corrupt));
        for cut in [0, 22, first.len(), whole.len() - 1] {
            assert_eq!(open(b"seed", 1, &whole[..cut]), Err(ErrorKind::Corrupt));
        }
    }
}
