//! Splits a command's words into flags and operands, by Hadoop's rules: flags are never bundled.

use std::collections::VecDeque;
use std::str::FromStr;

use super::spec::{Flag, Spec, Syntax, Value};
use super::{Outcome, usage};
use crate::format::Sizes;

pub struct Arguments {
    /// Each with its value, which is empty if it has none.
    flags: Vec<(&'static str, String)>,
    pub operands: Vec<String>,
}

impl Arguments {
    /// `None` if the words ask for help.
    pub fn parse(spec: &Spec, mut words: VecDeque<String>) -> Outcome<Option<Self>> {
        let (mut flags, mut operands) = (Vec::new(), Vec::new());
        let (fewest, most) = (*spec.operands.1.start(), *spec.operands.1.end());
        while let Some(word) = words.pop_front() {
            let may_be_flag = operands.is_empty() || spec.syntax == Syntax::FlagsAnywhere;
            let known = spec.flags.iter().find(|flag| is_spelling_of(**flag, &word));
            match known.filter(|_| may_be_flag || word.starts_with("--")) {
                Some(flag) => {
                    flags.push((flag.name(), value_of(*flag, &word, &mut words, fewest)?))
                }
                None if word == "--" => operands.extend(words.drain(..)),
                None if !may_be_flag || !word.starts_with('-') || word == "-" => {
                    operands.push(word)
                }
                None if word == "--help" => return Ok(None),
                None if spec.syntax == Syntax::DashedOperands => operands.push(word),
                None => return usage(format!("Illegal option {word}")),
            }
        }
        match operands.len() {
            got if got < fewest => {
                usage(format!("Not enough arguments: expected {fewest} but got {got}"))
            }
            got if got > most => {
                usage(format!("Too many arguments: expected {most} but got {got}"))
            }
            _ => Ok(Some(Self { flags, operands })),
        }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.value(flag).is_some()
    }

    /// The last one given.
    pub fn value(&self, flag: &str) -> Option<&str> {
        self.flags.iter().rfind(|(name, _)| *name == flag).map(|(_, value)| value.as_str())
    }

    pub fn number<T: FromStr>(&self, flag: &str) -> Outcome<Option<T>> {
        self.value(flag).map(|text| number(text, flag)).transpose()
    }

    /// Whichever of `choices` was given. Two of them are a mistake.
    pub fn one_of(&self, choices: &[&'static str]) -> Outcome<Option<&'static str>> {
        let mut given = choices.iter().copied().filter(|flag| self.has(flag));
        match (given.next(), given.next()) {
            (Some(first), Some(second)) => usage(format!("{first} cannot go with {second}")),
            (only, _) => Ok(only),
        }
    }

    /// As [`one_of`](Self::one_of), where none is a mistake too.
    pub fn exactly_one_of(&self, choices: &[&'static str]) -> Outcome<&'static str> {
        let missing = || usage(format!("One of {} is needed", choices.join(", ")));
        self.one_of(choices)?.map_or_else(missing, Ok)
    }

    /// The operands, or `default` if there are none.
    pub fn operands_or(&self, default: &str) -> Vec<String> {
        if self.operands.is_empty() { vec![default.into()] } else { self.operands.clone() }
    }

    /// The last operand is the destination, unless it is the only one: then that is `.`.
    pub fn sources_and_destination(&self) -> (&[String], &str) {
        match &self.operands[..] {
            [sources @ .., last] if !sources.is_empty() => (sources, last),
            sources => (sources, "."),
        }
    }

    pub fn sizes(&self) -> Sizes {
        if self.has("-h") { Sizes::Human } else { Sizes::Exact }
    }
}

/// Reads a number. `role` says what it is for, if it is not one.
pub fn number<T: FromStr>(text: &str, role: &str) -> Outcome<T> {
    text.parse().or_else(|_| usage(format!("Illegal value for {role}: '{text}'")))
}

fn is_spelling_of(flag: Flag, word: &str) -> bool {
    let name = flag.name();
    word == name
        || flag.value() == Value::Joined && word.starts_with(name)
        || name.len() > 2 && word.strip_prefix('-') == Some(name)
}

fn value_of(flag: Flag, word: &str, rest: &mut VecDeque<String>, fewest: usize) -> Outcome<String> {
    match flag.value() {
        Value::None => Ok(String::new()),
        Value::Joined => Ok(word[flag.name().len()..].into()),
        Value::Required => {
            rest.pop_front().map_or_else(|| usage(format!("{word} needs a value")), Ok)
        }
        Value::Optional => {
            let has_spare = rest.len() > fewest;
            Ok(rest.pop_front_if(|next| has_spare && !next.starts_with('-')).unwrap_or_default())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Outcome<Arguments> {
        let mut words: VecDeque<_> = line.split(' ').map(String::from).collect();
        let spec = crate::files::commands::find(&words.pop_front().unwrap()).unwrap();
        Arguments::parse(spec, words).map(Option::unwrap)
    }

    #[test]
    fn two_dashes_end_the_flags_of_every_command() {
        for spec in crate::files::commands::all().filter(|spec| *spec.operands.1.end() > 0) {
            let operands = vec!["-R"; *spec.operands.1.start().max(&1)];
            let parsed = parse(&format!("{} -- {}", spec.name, operands.join(" "))).unwrap();
            assert!(parsed.flags.is_empty() && parsed.operands == operands, "{}", spec.name);
        }
    }

    #[test]
    fn only_long_flags_may_follow_an_operand() {
        let parsed = parse("ls /a -R --json").unwrap();
        assert!(parsed.has("--json") && parsed.operands == ["/a", "-R"]);
    }

    #[test]
    fn an_optional_value_leaves_the_last_operand() {
        assert_eq!(parse("count -t /a").unwrap().operands, ["/a"]);
        assert_eq!(parse("count -t ssd /a").unwrap().value("-t"), Some("ssd"));
    }
}
