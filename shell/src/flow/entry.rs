//! Reads TOML so that each value knows its line, for complaints now and later.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use dfs_client::{Error, Result, settings};
use toml::de::{DeTable, DeValue};

use super::placeholders;

/// A line of a flow's file.
#[derive(Clone, Debug)]
pub struct Line {
    file: String,
    number: usize,
}

impl Line {
    pub fn refuse(&self, cause: impl fmt::Display) -> Error {
        Error::invalid(self, cause)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: line {}", self.file, self.number)
    }
}

/// A value, and where it was written.
#[derive(Clone, Debug)]
pub struct At<T> {
    pub value: T,
    pub line: Line,
}

pub type Parameters = BTreeMap<String, String>;

pub struct Document<'a> {
    file: &'a str,
    line_starts: Vec<usize>,
    top: DeValue<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(file: &'a str, text: &'a str) -> Result<Self> {
        let later_starts = text.match_indices('\n').map(|(end, _)| end + 1);
        let line_starts = std::iter::once(0).chain(later_starts).collect();
        let empty = Self { file, line_starts, top: DeValue::Table(DeTable::default()) };
        match DeTable::parse(text) {
            Ok(table) => Ok(Self { top: DeValue::Table(table.into_inner()), ..empty }),
            Err(error) => {
                Err(empty.line_at(error.span().map_or(0, |at| at.start)).refuse(error.message()))
            }
        }
    }

    /// The whole file as a table. Its text has `parameters` put in as it is read.
    pub fn top(&'a self, parameters: &'a Parameters) -> Entry<'a> {
        Entry { document: self, parameters, key: "the flow", offset: 0, value: &self.top }
    }

    fn line_at(&self, offset: usize) -> Line {
        let number = self.line_starts.partition_point(|start| *start <= offset);
        Line { file: self.file.into(), number }
    }
}

/// A key and its value.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a str,
    value: &'a DeValue<'a>,
    offset: usize,
    document: &'a Document<'a>,
    parameters: &'a Parameters,
}

impl<'a> Entry<'a> {
    pub fn line(&self) -> Line {
        self.document.line_at(self.offset)
    }

    pub fn at<T>(&self, value: T) -> At<T> {
        At { value, line: self.line() }
    }

    pub fn refuse(&self, cause: impl fmt::Display) -> Error {
        self.line().refuse(format_args!("{}: {cause}", self.key))
    }

    fn expected(&self, what: &str) -> Error {
        self.refuse(format_args!("expected {what}, but found a TOML {}", self.value.type_str()))
    }

    pub fn is_table(&self) -> bool {
        self.value.is_table()
    }

    /// A table's entries, in the file's order.
    pub fn entries(&self) -> Result<Vec<Self>> {
        let table = self.value.as_table().ok_or_else(|| self.expected("a table"))?;
        let entries = table.iter().map(|(key, value)| Self {
            key: key.get_ref(),
            offset: key.span().start,
            value: value.get_ref(),
            ..*self
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| entry.offset);
        Ok(entries)
    }

    /// A table's entry for each of `keys`. It may have no other.
    pub fn fields<const N: usize>(&self, keys: [&str; N]) -> Result<[Option<Self>; N]> {
        let entries = self.entries()?;
        if let Some(unknown) = entries.iter().find(|entry| !keys.contains(&entry.key)) {
            return Err(unknown.refuse(no_such("key", unknown.key, &keys)));
        }
        Ok(keys.map(|key| entries.iter().find(|entry| entry.key == key).copied()))
    }

    /// The elements of a list; anything else is a list of itself.
    pub fn elements(&self) -> Vec<Self> {
        let Some(list) = self.value.as_array() else { return vec![*self] };
        list.iter()
            .map(|it| Self { value: it.get_ref(), offset: it.span().start, ..*self })
            .collect()
    }

    /// Text as it was written, or a number or a truth as text.
    pub fn literal(&self) -> Result<String> {
        match self.value {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
                .map(|number| number.to_string())
                .map_err(|error| self.refuse(error)),
            DeValue::Float(number) => Ok(number.to_string()),
            DeValue::Boolean(truth) => Ok(truth.to_string()),
            DeValue::Datetime(time) => Ok(time.to_string()),
            _ => Err(self.expected("text, a number, true or false")),
        }
    }

    /// As [`literal`](Self::literal), with the parameters put in.
    pub fn scalar(&self) -> Result<String> {
        self.fill(&self.literal()?, &|_| false)
    }

    pub fn text(&self) -> Result<String> {
        if !self.value.is_str() {
            return Err(self.expected("text"));
        }
        Some(self.scalar()?).filter(|it| !it.is_empty()).ok_or_else(|| self.refuse("it is empty"))
    }

    pub fn texts(&self) -> Result<Vec<At<String>>> {
        self.elements().iter().map(|element| Ok(element.at(element.text()?))).collect()
    }

    pub fn number(&self, range: RangeInclusive<u32>) -> Result<u32> {
        settings::parse::number(&self.scalar()?, range).map_err(|cause| self.refuse(cause))
    }

    pub fn flag(&self) -> Result<bool> {
        self.scalar()?.parse().map_err(|_| self.refuse("expected true or false"))
    }

    /// A list of words, or text that is cut into words as a shell would, with no expansion.
    /// Parameters are put in afterwards, so a value is never more than one word.
    pub fn words(&self, comes_later: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
        let words = match self.value {
            DeValue::String(text) => {
                shlex::split(text).ok_or_else(|| self.refuse("a quote is not closed"))?
            }
            DeValue::Array(_) => {
                self.elements().iter().map(Self::literal).collect::<Result<_>>()?
            }
            _ => return Err(self.expected("text or a list of words")),
        };
        // Words are filled again for each job, which would take a parameter's text for its own.
        let mut used = words.iter().flat_map(|word| placeholders::names(word));
        let is_ambiguous = |name: &&str| {
            let mut inner =
                self.parameters.get(*name).into_iter().flat_map(|it| placeholders::names(it));
            inner.any(placeholders::is_filled_later)
        };
        if let Some(name) = used.find(is_ambiguous) {
            return Err(self.refuse(format_args!("the value of {name} may not hold a placeholder")));
        }
        words.iter().map(|word| self.fill(word, comes_later)).collect()
    }

    fn fill(&self, text: &str, comes_later: &dyn Fn(&str) -> bool) -> Result<String> {
        let is_known = |name: &&str| self.parameters.contains_key(*name) || comes_later(name);
        match placeholders::names(text).find(|name| !is_known(name)) {
            None => Ok(placeholders::fill(text, &|name| self.parameters.get(name).cloned())),
            Some(name) if placeholders::OF_A_JOB.contains(&name) => {
                Err(self.refuse(format_args!("{{{{{name}}}}} has no value here")))
            }
            Some(name) => {
                let known: Vec<_> = self.parameters.keys().map(String::as_str).collect();
                Err(self.refuse(format_args!("{name}: {}", no_such("parameter", name, &known))))
            }
        }
    }
}

/// The complaint about a name, with the one that was probably meant, or else all that there are.
pub fn no_such(what: &str, name: &str, known: &[&str]) -> String {
    let edits = |known: &str| strsim::damerau_levenshtein(&name.to_lowercase(), known);
    match known.iter().map(|known| (edits(&known.to_lowercase()), known)).min() {
        Some((edits, nearest)) if edits <= (name.len() / 3).max(2) => {
            format!("no such {what}; did you mean {nearest}?")
        }
        Some(_) => format!("no such {what}; expected one of {}", known.join(", ")),
        None => format!("no such {what}"),
    }
}
