//! `{{name}}` in a flow's text. One brace, and `$`, are left to globs, awk and shells.

use std::sync::LazyLock;

use dfs_views::flow::Each;
use regex_lite::{Captures, Regex};

pub const CHUNK: &str = Each::Chunk.name();
pub const PARTITION: &str = Each::Partition.name();
pub const INPUT: &str = "input";
pub const OUTPUT: &str = "output";
/// Those that have another value in each job.
pub const OF_A_JOB: [&str; 4] = [CHUNK, PARTITION, INPUT, OUTPUT];
/// Comes before a stage's name, to mean its output.
pub const STAGE: &str = "stage.";

static PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{([\w.-]+)\}\}").expect("the pattern is valid"));

/// Whether a name gets its value after the parameters have theirs.
pub fn is_filled_later(name: &str) -> bool {
    OF_A_JOB.contains(&name) || name.starts_with(STAGE)
}

pub fn names(text: &str) -> impl Iterator<Item = &str> {
    PATTERN.find_iter(text).map(|found| found.as_str().trim_matches(['{', '}']))
}

/// Puts in the values that there are. A value is not searched for further placeholders.
pub fn fill(text: &str, value_of: &dyn Fn(&str) -> Option<String>) -> String {
    let value = |found: &Captures<'_>| value_of(&found[1]).unwrap_or_else(|| found[0].into());
    PATTERN.replace_all(text, value).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_text() {
        let value_of = |name: &str| (name != "c").then(|| "$1 {{b}}".to_owned());
        assert_eq!(fill("{{a}}|{{c}}|{x,{y}}|${a}", &value_of), "$1 {{b}}|{{c}}|{x,{y}}|${a}");
    }
}
