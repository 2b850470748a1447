//! Small files that are written whole, with a version and a checksum.

use std::io::ErrorKind::NotFound;
use std::path::Path;

use dfs_protocol::{Context, Error, ErrorKind, Result};

/// Names a stored format. A file in it is the line `dfs NAME VERSION`, a body, and the BLAKE3
/// hash of both.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub name: &'static str,
    pub version: u32,
}

impl Format {
    /// Replaces the file durably.
    pub fn store(self, path: &Path, body: &[u8]) -> Result<()> {
        crate::write_durably(path, &self.seal(body))
    }

    /// The body, or `None` if there is no such file.
    pub fn load(self, path: &Path) -> Result<Option<Vec<u8>>> {
        let contents = match std::fs::read(path) {
            Err(error) if error.kind() == NotFound => return Ok(None),
            other => other.about(path.display())?,
        };
        Ok(Some(self.open(&contents).about(path.display())?.to_vec()))
    }

    /// The contents of a file that has this body.
    pub fn seal(self, body: &[u8]) -> Vec<u8> {
        let mut contents = [self.header().as_bytes(), body].concat();
        contents.extend(blake3::hash(&contents).as_bytes());
        contents
    }

    /// The inverse of [`seal`](Self::seal).
    pub fn open(self, contents: &[u8]) -> Result<&[u8]> {
        let whole =
            contents.split_last_chunk().filter(|(signed, hash)| blake3::hash(signed) == **hash);
        let (signed, _) = whole.ok_or_else(|| Error::corrupt("", "the file is damaged"))?;
        signed.strip_prefix(self.header().as_bytes()).ok_or_else(|| {
            let cause = format!(
                "not a {} file of version {}; did a newer dfs write it?",
                self.name, self.version
            );
            Error::new(ErrorKind::Unsupported, "", cause)
        })
    }

    fn header(self) -> String {
        format!("dfs {} {}\n", self.name, self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_and_other_versions_are_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let (path, format) = (scratch.path().join("file"), Format { name: "test", version: 1 });
        assert_eq!(format.load(&path), Ok(None));
        format.store(&path, b"body").unwrap();
        assert_eq!(format.load(&path), Ok(Some(b"body".to_vec())));
        let newer = Format { version: 2, ..format };
        assert_eq!(newer.load(&path).unwrap_err().kind(), ErrorKind::Unsupported);
        std::fs::write(&path, &std::fs::read(&path).unwrap()[1..]).unwrap();
        assert_eq!(format.load(&path).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}
