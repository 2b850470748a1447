//! `help`, `usage` and "did you mean".

use super::spec::{Effect, MANY, Spec, Syntax};
use super::{Arguments, Outcome, Shell, commands, generic, usage};
use crate::format::{Align, Table};

pub const HELP: Spec = Spec {
    name: "help",
    summary: "Explain the given commands, or all of them.",
    example: "put",
    flags: &[],
    operands: ("[<command> ...]", 0..=MANY),
    syntax: Syntax::DashedOperands,
    effect: Effect::Reads,
    run: |shell, args| Box::pin(async { explain(shell, args, page, commands::all().map(page)) }),
};

pub const USAGE: Spec = Spec {
    name: "usage",
    summary: "Show how the given commands are called, or all of them.",
    example: "put",
    run: |shell, args| Box::pin(async { explain(shell, args, usage_line, []) }),
    ..HELP
};

/// With no operand, prints the overview and then `details`.
fn explain(
    shell: &Shell,
    args: &Arguments,
    describe: fn(&Spec) -> String,
    details: impl IntoIterator<Item = String>,
) -> Outcome {
    if args.operands.is_empty() {
        let parts: Vec<_> = [overview()].into_iter().chain(details).collect();
        shell.console.print(parts.join("\n"))?;
    }
    for word in &args.operands {
        let Some(spec) = commands::find(word) else { return usage(unknown_command(word, &[])) };
        shell.console.print(describe(spec))?;
    }
    Ok(())
}

fn synopsis(spec: &Spec) -> String {
    let flags: String = spec.flags.iter().map(|flag| format!(" [{}]", flag.0)).collect();
    format!("-{}{flags} {}", spec.name, spec.operands.0).trim_end().into()
}

pub fn usage_line(spec: &Spec) -> String {
    format!("Usage: dfs [generic options] {}\n", synopsis(spec))
}

pub fn overview() -> String {
    let lines: String = commands::all().map(|spec| format!("\t[{}]\n", synopsis(spec))).collect();
    format!("Usage: dfs [generic options]\n{lines}\n{}", generic::HELP)
}

pub fn page(spec: &Spec) -> String {
    let mut flags = Table::new(Align::Left);
    spec.flags.iter().for_each(|flag| flags.add([flag.0, flag.1]));
    let (summary, flags) = (spec.summary, flags.take_text());
    let body = format!("{summary}\n{flags}Example: dfs -{} {}", spec.name, spec.example);
    let indented: String = body.lines().map(|line| format!("  {line}\n")).collect();
    format!("{} :\n{indented}", synopsis(spec))
}

pub fn unknown_command(word: &str, other_commands: &[&str]) -> String {
    let typed = word.trim_start_matches('-').to_lowercase();
    if typed.ends_with("snapshot") {
        return format!("{word}: dfs has no snapshots");
    }
    let dash = if word.starts_with('-') { "-" } else { "" };
    let ours = commands::all().map(|spec| (dash, spec.name));
    let scored = ours.chain(other_commands.iter().map(|name| ("", *name))).map(|(dash, name)| {
        (strsim::damerau_levenshtein(&typed, &name.to_lowercase()), format!("{dash}{name}"))
    });
    match scored.min().filter(|(edits, _)| *edits <= (typed.len() / 3).max(1)) {
        Some((_, name)) => format!("{word}: Unknown command; did you mean {name}?"),
        None => format!("{word}: Unknown command; `dfs --help` lists them"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelling_gets_the_nearest_command() {
        assert!(unknown_command("-mkdri", &[]).ends_with("did you mean -mkdir?"));
        assert!(unknown_command("copyfromlocal", &[]).ends_with("did you mean copyFromLocal?"));
        assert!(unknown_command("clutser", &["cluster"]).ends_with("did you mean cluster?"));
        assert!(!unknown_command("-frobnicate", &[]).contains("did you mean"));
    }

    #[test]
    fn every_example_is_a_valid_command_line() {
        for spec in commands::all() {
            let words = shlex::split(spec.example).unwrap().into();
            assert!(matches!(Arguments::parse(spec, words), Ok(Some(_))), "{}", spec.name);
        }
    }

    #[test]
    fn every_command_is_valid_for_clap() {
        clap::Command::new("dfs").subcommands(crate::files::commands()).debug_assert();
    }
}
