//! The `.NAME.crc` files that Hadoop checks local files against: `crc\0`, the size of a chunk, and
//! each chunk's CRC-32, all big-endian.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;

use dfs_client::{Context, DfsPath, Result};

const CHUNK_BYTES: u32 = 512;

/// Reads the local file at `path`, and blocks meanwhile.
pub fn write_beside(path: &DfsPath) -> Result<()> {
    let sums_path = Path::new(path.as_str()).with_file_name(format!(".{}.crc", path.name()));
    let write = || {
        let mut file = BufReader::with_capacity(1 << 18, File::open(path.as_str())?);
        let mut sums = BufWriter::new(File::create(&sums_path)?);
        sums.write_all(&[*b"crc\0", CHUNK_BYTES.to_be_bytes()].concat())?;
        let mut chunk = Vec::new();
        while file.by_ref().take(CHUNK_BYTES.into()).read_to_end(&mut chunk)? > 0 {
            sums.write_all(&crc32fast::hash(&chunk).to_be_bytes())?;
            chunk.clear();
        }
        sums.flush()
    };
    write().about(sums_path.display())
}
