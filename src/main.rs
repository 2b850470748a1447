//! The `dfs` binary: arguments and wiring. The crates that it calls do the work.

mod arguments;
mod backup;
mod cluster;
mod container;
mod doctor;
mod join_secret;
mod output;
mod quickstart;
mod servers;
mod signals;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use dfs_protocol::{Result, Settings};
use dfs_shell::{files, hadoop};
use futures_util::FutureExt;

use crate::arguments::Command;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// More threads would only lengthen a short command's start on a large machine.
const CLIENT_THREADS: usize = 8;

fn main() -> ExitCode {
    dfs_compute::run_if_task(&[dfs_jobs::EXAMPLES, &[dfs_streaming::PROGRAM]].concat());
    let status = run(std::env::args_os().collect()).unwrap_or_else(|error| {
        output::report(&error);
        1
    });
    ExitCode::from(status)
}

fn run(mut words: Vec<OsString>) -> Result<u8> {
    let program = if words.is_empty() { OsString::new() } else { words.remove(0) };
    if let Some(name @ ("hdfs" | "hadoop" | "mapred" | "yarn")) =
        Path::new(&program).file_name().and_then(OsStr::to_str)
    {
        return as_client(hadoop::run(name, words).map(Ok));
    }
    let mut settings = Settings::default();
    let words = arguments::resolve_alias(arguments::take_leading_settings(words, &mut settings)?);
    // File commands are the ones that scripts run by the thousand, so they skip clap.
    if arguments::is_file_command(&words) {
        return as_client(files::run(settings, words).map(Ok));
    }
    if let Some(known) = arguments::known_commands_if_unknown(&words) {
        let known: Vec<_> = known.iter().map(String::as_str).collect();
        return as_client(files::run_among(settings, words, &known).map(Ok));
    }
    let command = match arguments::parse(words, &mut settings) {
        Ok(command) => command,
        Err(usage) => return Ok(output::usage(&usage)),
    };
    arguments::warn_of_unknown_keys(&command, &settings);
    match command {
        Command::Quickstart(command) => as_client(command.run(settings)),
        Command::Cluster(command) => command.run(&settings),
        Command::Node(command) => command.run(settings),
        Command::Init(command) => command.run(&settings).map(|()| 0),
        Command::Server(command) => command.run(settings),
        Command::Container(command) => command.run(settings),
        Command::Job(command) => as_client(command.run(settings)),
        Command::Flow(command) => as_client(command.run(settings)),
        Command::Admin(command) => command.run(settings),
        Command::Access(command) => as_client(command.run(settings)).map(|()| 0),
        Command::Doctor(command) => as_client(command.run(settings)),
        Command::Bench(command) => as_client(command.run(settings)).map(|()| 0),
        Command::Completions { shell } => arguments::print_completions(shell).map(|()| 0),
    }
}

fn as_client<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let threads = rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count() as usize);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(threads.min(CLIENT_THREADS)).enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A thread may be blocked on standard input.
    runtime.shutdown_background();
    outcome
}
