//! The types that travel from maps to reducers, and that are written as text.

use std::io::Write;

use dfs_protocol::{Error, Result};
use prost::encoding::{decode_varint, encode_varint};

/// A type that maps can emit. `[u8]` and `str` are borrowed at both ends, and never allocated.
pub trait Value: 'static {
    /// How a value is passed: itself, or a reference.
    type Of<'a>: Field + Copy;

    /// Appends the value's bytes.
    fn encode(value: Self::Of<'_>, out: &mut Vec<u8>);

    /// Reads exactly what [`encode`](Self::encode) appended.
    fn decode(bytes: &[u8]) -> Result<Self::Of<'_>>;
}

/// Something that can follow a key on a line of output.
pub trait Field {
    /// Whether the line has only the key, with no tab after it.
    const IS_ABSENT: bool = false;

    /// Appends it as text.
    fn write_text(&self, out: &mut Vec<u8>);
}

impl Value for u64 {
    type Of<'a> = Self;

    #[inline]
    fn encode(value: Self, out: &mut Vec<u8>) {
        encode_varint(value, out);
    }

    #[inline]
    fn decode(mut bytes: &[u8]) -> Result<Self> {
        Ok(decode_varint(&mut bytes)?)
    }
}

macro_rules! fixed_width {
    ($($number:ty),*) => {$(
        impl Value for $number {
            type Of<'a> = Self;

            #[inline]
            fn encode(value: Self, out: &mut Vec<u8>) {
                out.extend(value.to_le_bytes());
            }

            #[inline]
            fn decode(bytes: &[u8]) -> Result<Self> {
                bytes.try_into().map(Self::from_le_bytes).map_err(|error| Error::corrupt("", error))
            }
        }
    )*};
}

fixed_width!(i64, f64);

impl Value for [u8] {
    type Of<'a> = &'a [u8];

    #[inline]
    fn encode(value: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(value);
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<&[u8]> {
        Ok(bytes)
    }
}

impl Value for () {
    type Of<'a> = Self;

    fn encode((): Self, _: &mut Vec<u8>) {}

    fn decode(_: &[u8]) -> Result<Self> {
        Ok(())
    }
}

impl Value for str {
    type Of<'a> = &'a str;

    #[inline]
    fn encode(value: &str, out: &mut Vec<u8>) {
        out.extend_from_slice(value.as_bytes());
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<&str> {
        str::from_utf8(bytes).map_err(|error| Error::corrupt("", error))
    }
}

macro_rules! integer_fields {
    ($($integer:ty),*) => {$(
        impl Field for $integer {
            #[inline]
            fn write_text(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(itoa::Buffer::new().format(*self).as_bytes());
            }
        }
    )*};
}

integer_fields!(u64, i64);

impl Field for f64 {
    fn write_text(&self, out: &mut Vec<u8>) {
        write!(out, "{self}").expect("a vector takes every write");
    }
}

impl Field for &[u8] {
    #[inline]
    fn write_text(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

impl Field for &str {
    #[inline]
    fn write_text(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }
}

impl Field for () {
    const IS_ABSENT: bool = true;

    fn write_text(&self, _: &mut Vec<u8>) {}
}
