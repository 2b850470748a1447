//! The binary when it is linked as `hdfs` or `hadoop`.

use std::ffi::OsString;
use std::path::Path;

use dfs_client::Settings;

use crate::console::{Console, to_stderr};
use crate::files;

const SITE_FILES: [&str; 2] = ["core-site.xml", "hdfs-site.xml"];

/// Runs `PROGRAM ARGS...`, and gives the exit status.
pub async fn run(program: &str, mut args: Vec<OsString>) -> u8 {
    let mut options = Vec::new();
    if let [option, directory, ..] = &args[..]
        && option == "--config"
    {
        options = site_options(directory.as_ref());
        args.drain(..2);
    }
    let run_files =
        |words: &[OsString]| files::run(Settings::default(), [&options, words].concat());
    match args.first().and_then(|word| word.to_str()) {
        Some("dfs" | "fs") => run_files(&args[1..]).await,
        Some("getconf" | "dfsadmin" | "fsck") => run_files(&args).await,
        Some("version") => print(&format!("dfs {}\n", env!("CARGO_PKG_VERSION"))),
        Some("-h" | "-help" | "--help") => print(&usage(program)),
        other => {
            let refusal = other.map(|word| format!("{program}: {word}: not available in dfs\n"));
            to_stderr(&(refusal.unwrap_or_default() + &usage(program)));
            1
        }
    }
}

/// A `-conf` for each of Hadoop's files in `directory`. If it has none, they are reported missing.
fn site_options(directory: &Path) -> Vec<OsString> {
    let mut files = SITE_FILES.map(|name| directory.join(name)).to_vec();
    if files.iter().any(|file| file.exists()) {
        files.retain(|file| file.exists());
    }
    files.into_iter().flat_map(|file| ["-conf".into(), file.into()]).collect()
}

fn print(text: &str) -> u8 {
    let console = Console::new("dfs");
    console.announce(text);
    console.finish()
}

fn usage(program: &str) -> String {
    format!(
        "Usage: {program} [--config DIR] SUBCOMMAND [OPTIONS]\n\n  \
         dfs, fs    run a file command; `{program} dfs -help` lists them\n  \
         dfsadmin   set quotas, or report on or wait for the cluster\n  \
         fsck       say which files are at risk\n  \
         getconf    print a setting\n  \
         version    print the version\n\n\
         Everything else is a command of `dfs` itself: see `dfs --help`.\n"
    )
}
