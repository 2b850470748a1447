//! The tree of commands, and `-D` wherever it comes.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, FromArgMatches, Subcommand};
use dfs_protocol::{Error, Result, Settings, settings};
use dfs_shell::{files, flow, job};

use crate::{cluster, container, doctor, output, quickstart, servers};

const DEFINE: &str = "define-setting";
/// Puts them after the others in the help, by name.
const FILE_COMMANDS_ORDER: usize = 500;

const EXAMPLES: &str = "\
Examples:
  dfs quickstart                     see it work, and leave nothing behind
  dfs cluster start                  run a cluster on this host
  dfs -put notes.txt /notes.txt      any `hdfs dfs` command, with or without its dash
  dfs job example wordcount /notes.txt /counts
  dfs cluster stop

`dfs help COMMAND` explains one command, with an example.";

#[derive(Subcommand)]
pub enum Command {
    Quickstart(quickstart::Command),
    #[command(subcommand)]
    Cluster(cluster::Command),
    #[command(subcommand, after_help = "Example:\n  dfs job example wordcount /texts /counts")]
    Job(job::Command),
    #[command(subcommand, after_help = "Example:\n  dfs flow run sentiment.toml")]
    Flow(flow::Command),
    Node(servers::Node),
    Init(servers::Init),
    #[command(flatten)]
    Server(servers::Command),
    #[command(subcommand)]
    Container(container::Command),
    #[command(subcommand)]
    Admin(crate::backup::Admin),
    #[command(flatten)]
    Access(dfs_shell::admin::Command),
    Doctor(doctor::Command),
    Bench(dfs_shell::bench::Command),
    /// Print a script that completes commands in a shell
    #[command(after_help = "Example:\n  source <(dfs completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Takes each `-D key=value` or `-Dkey=value` before the command, and returns the words from there.
pub fn take_leading_settings(
    words: Vec<OsString>,
    settings: &mut Settings,
) -> Result<Vec<OsString>> {
    let mut words = words.into_iter().peekable();
    while let Some(word) = words.next_if(|word| word.as_encoded_bytes().starts_with(b"-D")) {
        let (word, start) =
            if word == "-D" { (words.next().unwrap_or_default(), 0) } else { (word, 2) };
        let text = word.to_str().ok_or_else(|| Error::invalid(word.display(), "not UTF-8"))?;
        settings.define(&text[start..])?;
    }
    Ok(words.collect())
}

/// `admin fsck` is the file command `fsck`.
pub fn resolve_alias(mut words: Vec<OsString>) -> Vec<OsString> {
    let start = usize::from(words.first().is_some_and(|word| word == "help"));
    if words.get(start..start + 2).is_some_and(|pair| pair == ["admin", "fsck"]) {
        words.remove(start);
    }
    words
}

/// `help` is Hadoop's when it is about a file command.
pub fn is_file_command(words: &[OsString]) -> bool {
    let mut words = words.iter().map(|word| word.to_str().unwrap_or_default());
    words.find(|word| *word != "help").is_some_and(files::is_command)
}

/// The names of our own commands, if `words` asks for neither one of them nor help.
pub fn known_commands_if_unknown(words: &[OsString]) -> Option<Vec<String>> {
    let word = words.first()?.to_str().unwrap_or_default();
    if Command::has_subcommand(word)
        || matches!(word, "help" | "--help" | "-h" | "--version" | "-V")
    {
        return None;
    }
    Some(own_commands().get_subcommands().map(|command| command.get_name().into()).collect())
}

/// Adds any further `-D` to `settings`.
pub fn parse(words: Vec<OsString>, settings: &mut Settings) -> Result<Command, clap::Error> {
    let matches = tree().try_get_matches_from([OsString::from("dfs")].into_iter().chain(words))?;
    let levels = std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
    for definition in levels.flat_map(definitions) {
        let invalid = |error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, error);
        settings.define(definition).map_err(invalid)?;
    }
    Command::from_arg_matches(&matches)
}

/// A job may read any key, so its command has its own rule.
pub fn warn_of_unknown_keys(command: &Command, settings: &Settings) {
    let is_for_job = matches!(command, Command::Job(job) if job.submits())
        || matches!(command, Command::Flow(_));
    for key in settings.unknown_keys().filter(|_| !is_for_job) {
        output::complain(format_args!("warning: {}", settings::unknown_key(key)));
    }
}

pub fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut tree(), "dfs", &mut script);
    output::print(String::from_utf8_lossy(&script))
}

fn own_commands() -> clap::Command {
    Command::augment_subcommands(clap::Command::new("dfs"))
}

fn tree() -> clap::Command {
    let root = own_commands()
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(EXAMPLES)
        .subcommand_required(true)
        .arg_required_else_help(true);
    let fsck = files::commands().into_iter().filter(|command| command.get_name() == "fsck");
    with_define(root)
        .mut_subcommand("admin", |admin| admin.subcommands(fsck))
        .subcommands(files::commands().into_iter().map(|it| it.display_order(FILE_COMMANDS_ORDER)))
}

/// Each level has a `-D` of its own, since clap keeps only one level's values of a global option.
fn with_define(command: clap::Command) -> clap::Command {
    let command = command.mut_subcommands(with_define);
    let takes_it = |it: &Arg| it.get_short() == Some('D') || it.get_id() == job::OWN_OPTIONS;
    if command.get_arguments().any(takes_it) {
        return command;
    }
    let define = Arg::new(DEFINE).short('D').value_name("KEY=VALUE").action(ArgAction::Append);
    command.arg(define.help("Give a setting a value; `dfs config list` shows them all"))
}

fn definitions(level: &ArgMatches) -> impl Iterator<Item = &String> {
    level.try_get_many(DEFINE).ok().flatten().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_gathered_from_every_level() {
        let line = "-D a=1 -Db=2 cluster -D c=3 run -Da=4 -- program -D e=5";
        let mut settings = Settings::default();
        let words = take_leading_settings(line.split(' ').map(Into::into).collect(), &mut settings);
        assert!(parse(words.unwrap(), &mut settings).is_ok());
        let given: Vec<_> = settings.given().map(|(key, text, _)| (key, text)).collect();
        assert_eq!(given, [("a", "4"), ("b", "2"), ("c", "3")]);
    }

    #[test]
    fn the_tree_is_consistent_and_every_command_has_an_example() {
        tree().debug_assert();
        let mut commands = vec![tree()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("dfs "), "{command}");
            commands.extend(command.get_subcommands().filter(|it| !it.is_hide_set()).cloned());
        }
    }
}
