//! `find`: tests and actions, taken in order for each entry until a test fails.

use std::cmp::Ordering;

use dfs_client::fs::{self, Pattern};
use dfs_client::{Error, FileStatus};
use futures_util::StreamExt;

use crate::files::arguments::number;
use crate::files::paths::Item;
use crate::files::spec::{Effect, Flag, JSON, MANY, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell, usage};
use crate::format::status_json;

const MINUTE_MS: i64 = 60_000;
const DAY_MS: i64 = 24 * 60 * MINUTE_MS;
const SIZE_UNITS: [(char, u64); 6] =
    [('c', 1), ('b', 512), ('k', 1 << 10), ('M', 1 << 20), ('G', 1 << 30), ('T', 1 << 40)];

pub const FIND: Spec = Spec {
    name: "find",
    summary: "Print what passes every test, at and below each path.\n\
              Tests: -name PATTERN, -iname PATTERN, -type f|d, -size [+-]N[cbkMGT],\n\
              -mtime [+-]DAYS, -mmin [+-]MINUTES; numbers round as in POSIX find.\n\
              Actions: -print (the default), -print0. -a or -and may stand between them.",
    example: "/data -name '*.csv'",
    flags: &[
        Flag("-L", "Follow links, which a cluster does not have."),
        Flag("-H", "Follow the links among the arguments."),
        JSON,
    ],
    operands: ("[<path> ...] [<expression> ...]", 0..=MANY),
    syntax: Syntax::DashedOperands,
    effect: Effect::Reads,
    run: |shell, args| Box::pin(find(shell, args)),
};

enum Step {
    Test(Box<dyn Fn(&FileStatus) -> bool>),
    /// Prints the path, and then this.
    Print(char),
}

async fn find(shell: &Shell, args: &Arguments) -> Outcome {
    let path_count = args.operands.iter().take_while(|word| !word.starts_with('-')).count();
    let (paths, expression) = args.operands.split_at(path_count);
    let steps = parse(expression, dfs_protocol::now_ms() as i64)?;
    let search = async |top: Item| {
        let mut entries = fs::walk(&*top.fs, top.status.clone());
        while let Some(entry) = entries.next().await {
            let Some(entry) = shell.survive(entry)? else { continue };
            let Item { shown, status, .. } = top.below(entry);
            for step in &steps {
                match step {
                    Step::Test(passes) if passes(&status) => {}
                    Step::Test(_) => break,
                    Step::Print(_) if args.has("--json") => {
                        shell.console.json_row(&status_json(&shown, &status))?;
                    }
                    Step::Print(end) => shell.console.print(format!("{shown}{end}"))?,
                }
            }
        }
        Ok(())
    };
    let home = [".".into()];
    shell.each(if paths.is_empty() { &home } else { paths }, search).await
}

fn parse(expression: &[String], now_ms: i64) -> Outcome<Vec<Step>> {
    let (mut steps, mut words) = (Vec::new(), expression.iter());
    while let Some(word) = words.next() {
        let mut value = || words.next().map_or_else(|| usage(format!("{word} needs a value")), Ok);
        steps.push(match word.as_str() {
            "-a" | "-and" => continue,
            "-print" => Step::Print('\n'),
            "-print0" => Step::Print('\0'),
            "-name" => name_test(value()?, str::to_owned)?,
            "-iname" => name_test(value()?, str::to_lowercase)?,
            "-type" => match value()?.as_str() {
                "f" => Step::Test(Box::new(|entry| !entry.is_directory)),
                "d" => Step::Test(Box::new(|entry| entry.is_directory)),
                other => return usage(format!("-type is f or d, not {other}")),
            },
            "-size" => {
                let text = value()?;
                let split = |(letter, unit)| Some((text.strip_suffix(letter)?, unit));
                let (count, unit) = SIZE_UNITS.into_iter().find_map(split).unwrap_or((text, 512));
                number_test(count, word, move |entry| entry.length.div_ceil(unit).into())?
            }
            "-mtime" | "-mmin" => {
                let unit = if word == "-mtime" { DAY_MS } else { MINUTE_MS };
                let age = move |entry: &FileStatus| now_ms.saturating_sub(entry.modified_ms) / unit;
                number_test(value()?, word, move |entry| age(entry).into())?
            }
            _ => return Err(Error::invalid("", format!("Unexpected argument: {word}")).into()),
        });
    }
    if !steps.iter().any(|step| matches!(step, Step::Print(_))) {
        steps.push(Step::Print('\n'));
    }
    Ok(steps)
}

fn name_test(pattern: &str, fold: fn(&str) -> String) -> Outcome<Step> {
    let pattern = Pattern::parse(&fold(pattern))?;
    Ok(Step::Test(Box::new(move |entry| pattern.matches_name(&fold(entry.path.name())))))
}

/// `+N` is more than N, `-N` less, and `N` exactly that.
fn number_test(
    text: &str,
    role: &str,
    measure: impl Fn(&FileStatus) -> i128 + 'static,
) -> Outcome<Step> {
    let (wanted, digits) = match text.split_at_checked(1) {
        Some(("+", digits)) => (Ordering::Greater, digits),
        Some(("-", digits)) => (Ordering::Less, digits),
        _ => (Ordering::Equal, text),
    };
    let bound = i128::from(number::<u64>(digits, role)?);
    Ok(Step::Test(Box::new(move |entry| measure(entry).cmp(&bound) == wanted)))
}
