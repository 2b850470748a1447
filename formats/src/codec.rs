//! Compressed streams, known by their file's extension as in Hadoop.

use std::io::{BufRead, Read};

/// A compression format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    /// Hadoop's `.deflate`, which is a zlib stream.
    Deflate,
    Bzip2,
}

impl Codec {
    pub const ALL: [Self; 3] = [Self::Gzip, Self::Deflate, Self::Bzip2];

    /// With its dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip => ".gz",
            Self::Deflate => ".deflate",
            Self::Bzip2 => ".bz2",
        }
    }

    /// The codec that a file's name or path calls for.
    pub fn for_name(name: &str) -> Option<Self> {
        let extension = &name[name.rfind('.')?..];
        Self::ALL.into_iter().find(|codec| extension.eq_ignore_ascii_case(codec.extension()))
    }

    /// Decompresses every member of `input`. Input that is damaged or cut off is an error.
    pub fn reader<'a>(self, input: impl BufRead + Send + 'a) -> Box<dyn Read + Send + 'a> {
        match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Deflate => Box::new(Zlib(Some(flate2::bufread::ZlibDecoder::new(input)))),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        }
    }
}

/// Zlib streams one after another, as appending or merging files leaves them.
struct Zlib<R>(Option<flate2::bufread::ZlibDecoder<R>>);

impl<R: BufRead> Read for Zlib<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() || member.get_mut().fill_buf()?.is_empty() {
                return Ok(count);
            }
            self.0 =
                self.0.take().map(|ended| flate2::bufread::ZlibDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    fn compress(codec: Codec, text: &[u8]) -> Vec<u8> {
        let level = flate2::Compression::fast();
        let encoder: Box<dyn Read> = match codec {
            Codec::Gzip => Box::new(flate2::read::GzEncoder::new(text, level)),
            Codec::Deflate => Box::new(flate2::read::ZlibEncoder::new(text, level)),
            Codec::Bzip2 => Box::new(bzip2::read::BzEncoder::new(text, bzip2::Compression::fast())),
        };
        io::BufReader::new(encoder).bytes().collect::<io::Result<_>>().unwrap()
    }

    #[test]
    fn an_extension_counts_in_either_case() {
        let found = ["a.gz", "/LOGS/A.GZ", "a.Bz2", "a.gz/b", "agz"].map(Codec::for_name);
        assert_eq!(found, [Some(Codec::Gzip), Some(Codec::Gzip), Some(Codec::Bzip2), None, None]);
    }

    #[test]
    fn every_member_is_read() {
        for codec in Codec::ALL {
            let packed = [&b"one "[..], b"", b"two"].map(|text| compress(codec, text)).concat();
            assert_eq!(io::read_to_string(codec.reader(&packed[..])).unwrap(), "one two");
        }
    }

    #[test]
    fn a_stream_that_is_cut_anywhere_fails() {
        for codec in Codec::ALL {
            let packed = compress(codec, b"some text to cut short");
            for length in 1..packed.len() {
                let outcome = io::read_to_string(codec.reader(&packed[..length]));
                assert!(outcome.is_err(), "{codec:?} cut to {length}");
            }
        }
    }
}
