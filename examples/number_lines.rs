//! Copies a text file with its lines numbered, with no async code: `number_lines FROM TO`.

use std::io::{BufRead, Write};

use dfs_client::Config;
use dfs_client::blocking::Client;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, from, to] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: number_lines FROM TO".into());
    };
    let dfs = Client::new(&Config::load()?)?;
    let mut output = dfs.create(to)?;
    for (number, line) in (1..).zip(dfs.open(from)?.lines()) {
        // An early return drops the writer, and then nothing appears.
        writeln!(output, "{number}\t{}", line?)?;
    }
    Ok(output.close()?)
}
