//! Standard output, standard error and the exit status of one command.
//!
//! A write that fails makes the status 1, except to a closed pipe, which is the reader's choice.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU8, Ordering};

use dfs_client::fs::{self, Sink};
use dfs_client::{Context, Error, Result};
use parking_lot::Mutex;

const OUTPUT: &str = "standard output";
const BUFFER_BYTES: usize = 32 << 10;

/// Standard output takes no more. If that is a failure, it has been reported.
#[derive(Debug)]
pub struct Closed;

pub struct Console {
    /// Starts each message.
    command: &'static str,
    output: Mutex<Output>,
    is_terminal: bool,
    status: AtomicU8,
}

#[derive(Default)]
struct Output {
    buffer: Vec<u8>,
    is_closed: bool,
    has_json_rows: bool,
}

impl Console {
    pub fn new(command: &'static str) -> Self {
        let is_terminal = io::stdout().is_terminal();
        Self { command, output: Mutex::default(), is_terminal, status: AtomicU8::new(0) }
    }

    pub fn print(&self, text: impl AsRef<[u8]>) -> Result<(), Closed> {
        let mut output = self.output.lock();
        output.buffer.extend_from_slice(text.as_ref());
        let can_wait = output.buffer.len() < BUFFER_BYTES && !self.is_terminal && !output.is_closed;
        drop(output);
        if can_wait { Ok(()) } else { self.flush() }
    }

    /// Prints news of a change. The work goes on whether or not anyone is listening.
    pub fn announce(&self, text: impl AsRef<[u8]>) {
        self.print(text).and_then(|()| self.flush()).ok();
    }

    /// Prints one element of a JSON array, which [`end_json`](Self::end_json) closes.
    pub fn json_row(&self, row: &serde_json::Value) -> Result<(), Closed> {
        let has_rows = std::mem::replace(&mut self.output.lock().has_json_rows, true);
        self.print(format!("{}\n{row}", if has_rows { ',' } else { '[' }))
    }

    pub fn end_json(&self) {
        let has_rows = self.output.lock().has_json_rows;
        self.announce(if has_rows { "\n]\n" } else { "[]\n" });
    }

    pub fn flush(&self) -> Result<(), Closed> {
        let mut output = self.output.lock();
        let buffer = std::mem::take(&mut output.buffer);
        if output.is_closed {
            return Err(Closed);
        }
        let outcome = write_output(&buffer);
        drop(output);
        outcome.map_err(|error| self.lose_output(&error))
    }

    /// Standard output for bulk data. Give its failures to [`lose_output`](Self::lose_output).
    pub fn sink(&self) -> Result<Box<dyn Sink>, Closed> {
        self.flush()?;
        let file = output_file().map_err(|error| self.lose_output(&error))?;
        Ok(fs::write_stream(OUTPUT.into(), file))
    }

    pub fn lose_output(&self, error: &Error) -> Closed {
        self.output.lock().is_closed = true;
        if !is_closed_pipe(error) {
            self.fail(error);
        }
        Closed
    }

    /// Reports a failure, after which the command goes on.
    pub fn fail(&self, error: &Error) {
        match error.subject() {
            "" => self.warn(error.cause()),
            subject => self.warn(&format!("`{subject}': {}", error.cause())),
        }
        self.set_status(1);
    }

    pub fn warn(&self, message: &str) {
        self.flush().ok();
        to_stderr(&format!("{}: {message}\n", self.command));
    }

    /// Raises the exit status.
    pub fn set_status(&self, status: u8) {
        self.status.fetch_max(status, Ordering::Relaxed);
    }

    pub fn has_failed(&self) -> bool {
        self.status.load(Ordering::Relaxed) != 0
    }

    /// Flushes, and gives the exit status.
    pub fn finish(&self) -> u8 {
        self.flush().ok();
        self.status.load(Ordering::Relaxed)
    }
}

/// Prints all of a short command's output. A closed pipe is not a failure.
pub fn print_all(text: &str) -> Result<()> {
    write_output(text.as_bytes()).or_else(|error| is_closed_pipe(&error).then_some(()).ok_or(error))
}

/// A failure to complain leaves nowhere to complain to.
pub fn to_stderr(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
}

/// Not `io::stdout()`, which splits writes at lines and hides some failures.
fn output_file() -> Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned().about(OUTPUT)?.into())
}

fn write_output(bytes: &[u8]) -> Result<()> {
    if bytes.is_empty() { Ok(()) } else { output_file()?.write_all(bytes).about(OUTPUT) }
}

fn is_closed_pipe(error: &Error) -> bool {
    *error == Error::from(io::Error::from(rustix::io::Errno::PIPE)).about(OUTPUT)
}
