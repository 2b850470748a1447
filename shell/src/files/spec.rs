//! What a command says about itself. Parsing, help and completions all come from this.

use std::ops::RangeInclusive;

use clap::{Arg, ArgAction, ValueHint};
use futures_util::future::LocalBoxFuture;

use super::{Arguments, Outcome, Shell};

/// No upper limit on operands.
pub const MANY: usize = usize::MAX;
pub const JSON: Flag = Flag("--json", "Print a JSON array, one element a line.");
pub const RECURSIVE: Flag = Flag("-R", "Do the same to everything below.");

pub struct Spec {
    pub name: &'static str,
    pub summary: &'static str,
    /// What follows the command's name in its example.
    pub example: &'static str,
    pub flags: &'static [Flag],
    /// The operands as the usage line shows them, and how many there may be.
    pub operands: (&'static str, RangeInclusive<usize>),
    pub syntax: Syntax,
    pub effect: Effect,
    pub run: for<'a> fn(&'a Shell, &'a Arguments) -> LocalBoxFuture<'a, Outcome>,
}

/// A flag and its meaning. `-t <count>` takes a value, `-t [<types>]` may, and `-p[topax]` takes
/// letters joined to it.
#[derive(Clone, Copy)]
pub struct Flag(pub &'static str, pub &'static str);

/// Where flags may stand. `--` always ends them, and those with two dashes may stand anywhere.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// Before the first operand.
    FlagsFirst,
    /// The same, but an unknown one is an operand, such as the mode `-w`.
    DashedOperands,
    FlagsAnywhere,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// It has nothing to clear up, so a signal may simply end the process.
    Reads,
    Changes,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    None,
    Required,
    Optional,
    Joined,
}

impl Flag {
    pub fn name(self) -> &'static str {
        self.0.split([' ', '[']).next().unwrap_or(self.0)
    }

    pub fn value(self) -> Value {
        match self.0.as_bytes()[self.name().len()..] {
            [] => Value::None,
            [b'[', ..] => Value::Joined,
            [b' ', b'[', ..] => Value::Optional,
            _ => Value::Required,
        }
    }

    /// clap has no long flag with one dash, so those take two here. The parser accepts both.
    fn to_clap(self) -> Arg {
        let name = self.name().trim_start_matches('-');
        let arg = Arg::new(name).help(self.1);
        let arg = match name.as_bytes() {
            [letter] => arg.short(char::from(*letter)),
            _ => arg.long(name),
        };
        match self.value() {
            Value::None | Value::Joined => arg.action(ArgAction::SetTrue),
            Value::Required => arg.value_name("VALUE"),
            Value::Optional => arg.value_name("VALUE").num_args(0..=1),
        }
    }
}

impl Spec {
    pub fn to_clap(&self) -> clap::Command {
        let operands = Arg::new("operands").num_args(0..).value_hint(ValueHint::AnyPath);
        clap::Command::new(self.name)
            .about(self.summary.lines().next().unwrap_or_default().trim_end_matches('.'))
            .after_help(format!("Example:\n  dfs -{} {}", self.name, self.example))
            .disable_help_flag(true)
            .args(self.flags.iter().map(|flag| flag.to_clap()))
            .arg(operands.help(self.operands.0))
    }
}
