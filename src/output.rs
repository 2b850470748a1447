//! Writes to the terminal without the panic that `println!` has for a closed pipe.

use std::fmt::Display;
use std::io::{self, Write};

use clap::error::ErrorKind;
use dfs_protocol::{Context, Error, Result};

/// One line on standard output. A reader that has left, as `head` does, is no failure.
pub fn print(line: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.about("standard output"),
    }
}

/// One line on standard error, whatever a name in it holds.
pub fn complain(cause: impl Display) {
    let line = cause.to_string().replace('\n', "\\n").replace('\r', "\\r");
    io::stderr().write_all(format!("dfs: {line}\n").as_bytes()).ok();
}

/// Complains of a failure. The OS's word for a full disk comes with no advice, so it gets some.
pub fn report(error: &Error) {
    if error.kind() == dfs_protocol::ErrorKind::StorageFull && !error.cause().contains("; ") {
        return complain(format_args!("{error}; free some space, or use another disk"));
    }
    complain(error);
}

/// Shows help, or a mistake in the arguments as one line, and returns the exit status.
pub fn usage(error: &clap::Error) -> u8 {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.print().ok();
    } else {
        let text = error.to_string();
        let lines = text.trim_start_matches("error: ").lines().map(str::trim);
        let cause =
            lines.take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
        let cause: Vec<_> = cause.filter(|line| !line.is_empty()).collect();
        complain(format_args!("{}; see --help", cause.join(" ").replace(" tip: ", "; ")));
    }
    error.exit_code() as u8
}
