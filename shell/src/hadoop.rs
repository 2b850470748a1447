//! The binary when it is linked as `hdfs` or `hadoop`.

use std::ffi::OsString;

use dfs_client::Settings;

use crate::console::{Console, to_stderr};
use crate::files;

/// Runs `PROGRAM ARGS...`, and gives the exit status.
pub async fn run(program: &str, mut args: Vec<OsString>) -> u8 {
    match args.first().and_then(|word| word.to_str()) {
        Some("dfs" | "fs") => files::run(Settings::default(), args.split_off(1)).await,
        Some("getconf" | "dfsadmin") => files::run(Settings::default(), args).await,
        Some("version") => print(&format!("dfs {}\n", env!("CARGO_PKG_VERSION"))),
        Some("-h" | "-help" | "--help") => print(&usage(program)),
        other => {
            let refusal = other.map(|word| format!("{program}: {word}: not available in dfs\n"));
            to_stderr(&(refusal.unwrap_or_default() + &usage(program)));
            1
        }
    }
}

fn print(text: &str) -> u8 {
    let console = Console::new("dfs");
    console.announce(text);
    console.finish()
}

fn usage(program: &str) -> String {
    format!(
        "Usage: {program} SUBCOMMAND [OPTIONS]\n\n  \
         dfs, fs    run a file command; `{program} dfs -help` lists them\n  \
         dfsadmin   set quotas, or wait for the cluster\n  \
         getconf    print a setting\n  \
         version    print the version\n\n\
         Everything else is a command of `dfs` itself: see `dfs --help`.\n"
    )
}
