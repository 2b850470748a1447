//! A task's file of output, as lines of text.

use bytes::Bytes;

use crate::{Context, Field, Result};

const BUFFER_BYTES: usize = 512 << 10;

/// Takes the bytes of a part file.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Bytes) -> Result<()>;

/// Writes `key<TAB>value` lines.
pub struct Output<'a> {
    context: &'a Context,
    sink: Sink<'a>,
    buffer: Vec<u8>,
    records: u64,
}

impl<'a> Output<'a> {
    pub(crate) fn new(context: &'a Context, sink: Sink<'a>) -> Self {
        Self { context, sink, buffer: Vec::new(), records: 0 }
    }

    /// Writes one line. With `()` for a value, it has only the key.
    #[inline]
    pub fn write<F: Field>(&mut self, key: &[u8], value: F) -> Result<()> {
        self.buffer.extend_from_slice(key);
        if !F::IS_ABSENT {
            self.buffer.push(b'\t');
            value.write_text(&mut self.buffer);
        }
        self.buffer.push(b'\n');
        self.records += 1;
        self.context.progress.tick();
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// The attempt's settings and counters.
    pub fn context(&self) -> &Context {
        self.context
    }

    fn flush(&mut self) -> Result<()> {
        let next = Vec::with_capacity(self.buffer.capacity().min(2 * BUFFER_BYTES));
        self.context.count("BYTES_WRITTEN", self.buffer.len() as i64);
        (self.sink)(std::mem::replace(&mut self.buffer, next).into())
    }

    /// Returns how many records were written.
    pub(crate) fn finish(mut self) -> Result<u64> {
        self.flush().map(|()| self.records)
    }
}
