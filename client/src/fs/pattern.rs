//! Hadoop's glob patterns. They are matched here because they go by characters, and the glob
//! libraries that know braces and backslashes go by bytes: their `?` does not match `é`.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;
use std::sync::Arc;

use crate::{Error, ErrorKind, Result};

/// What all the alternatives of a pattern's braces may add up to, in characters.
const EXPANDED_LIMIT: usize = 2 << 20;
const NESTING_LIMIT: usize = 32;
/// The first component of each alternative in `{/a,/b}`.
pub(super) const ROOT: &str = "/";
const SLASH: Token = Token::Char('/');

/// A pattern with `*`, `?`, `[a-z]`, `[^a]`, `[!a]`, `{a,b/c}` and `\`.
///
/// A choice in braces never stands for the directory that it is in, or for that one's parent:
/// `/data/{}`, from an empty list, and `/data/{a,}` do not match `/data`.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// One for each choice in the braces, split at slashes.
    pub(super) alternatives: Vec<Vec<Component>>,
    has_braces: bool,
}

/// The pattern for one name.
#[derive(Clone, Debug)]
pub(super) enum Component {
    Literal(String),
    Wild(Vec<Token>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Char(char),
    /// Marks where a choice without a slash was put into a name.
    Choice,
    AnyChar,
    AnyText,
    OneOf(Arc<[RangeInclusive<char>]>),
    NoneOf(Arc<[RangeInclusive<char>]>),
}

type Input<'a> = Peekable<Chars<'a>>;

impl Pattern {
    /// Reads a pattern. An unclosed `[` or `{` is refused.
    pub fn parse(text: &str) -> Result<Self> {
        let expanded = sequence(&mut text.chars().peekable(), 0).map_err(|e| e.about(text))?;
        let is_open = |token: &&Token| **token == Token::Char('{');
        let plain_braces = expanded.iter().take(1).flatten().filter(is_open).count();
        let has_braces = text.matches('{').count() > plain_braces;
        let split = |tokens: Vec<Token>| {
            let is_rooted = text.starts_with('{') && tokens.first() == Some(&SLASH);
            let root = is_rooted.then(|| Some(Component::Literal(ROOT.into())));
            let names = tokens.split(|token| *token == SLASH);
            let names = names.filter(|name| !matches!(name, [] | [Token::Char('.')]));
            root.into_iter().chain(names.map(component)).collect()
        };
        Ok(Self { alternatives: expanded.into_iter().filter_map(split).collect(), has_braces })
    }

    /// The pattern that matches only `path`.
    pub fn escape(path: &str) -> String {
        let backslash = |next| r"*?[]{}\".contains(next).then_some('\\');
        path.chars().flat_map(|next| backslash(next).into_iter().chain([next])).collect()
    }

    /// The path that it spells, without backslashes, if it has no wildcard and no choice.
    pub fn literal(&self) -> Option<String> {
        let [components] = &self.alternatives[..] else { return None };
        let names: Option<Vec<_>> = components.iter().map(Component::literal).collect();
        Some(names?.join("/")).filter(|_| !self.has_braces)
    }

    /// Whether it matches one name, which has no slash.
    pub fn matches_name(&self, name: &str) -> bool {
        self.alternatives.iter().any(|path| matches!(&path[..], [only] if only.matches(name)))
    }
}

impl Component {
    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Literal(name) => Some(name),
            Self::Wild(_) => None,
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        let mut tokens = match self {
            Self::Literal(literal) => return literal == name,
            Self::Wild(tokens) => &tokens[..],
        };
        let mut rest = name.chars();
        // Only the last `*` ever needs to take more, which keeps this from going exponential.
        let mut last_star = None;
        loop {
            match tokens.split_first() {
                Some((Token::AnyText, after)) => {
                    tokens = after;
                    last_star = Some((after, rest.clone()));
                }
                Some((token, after)) if rest.next().is_some_and(|next| token.accepts(next)) => {
                    tokens = after;
                }
                None if rest.as_str().is_empty() => return true,
                _ => {
                    let Some((after, resume)) = &mut last_star else { return false };
                    if resume.next().is_none() {
                        return false;
                    }
                    (tokens, rest) = (after, resume.clone());
                }
            }
        }
    }
}

impl Token {
    fn accepts(&self, next: char) -> bool {
        match self {
            Self::Char(wanted) => *wanted == next,
            Self::Choice => false,
            Self::AnyChar | Self::AnyText => true,
            Self::OneOf(ranges) => ranges.iter().any(|range| range.contains(&next)),
            Self::NoneOf(ranges) => !ranges.iter().any(|range| range.contains(&next)),
        }
    }
}

/// `None` if a choice left something that no entry is named.
fn component(marked: &[Token]) -> Option<Component> {
    let tokens = marked.iter().filter(|token| **token != Token::Choice);
    let plain = |token: &Token| if let Token::Char(plain) = token { Some(*plain) } else { None };
    match tokens.clone().map(plain).collect::<Option<String>>() {
        Some(name) if marked.contains(&Token::Choice) && matches!(&*name, "" | "." | "..") => None,
        Some(name) => Some(Component::Literal(name)),
        None => Some(Component::Wild(tokens.cloned().collect())),
    }
}

/// Expands up to the end or, inside braces, to the next `,` or `}`.
fn sequence(input: &mut Input, nesting: usize) -> Result<Vec<Vec<Token>>> {
    let mut expanded = vec![Vec::new()];
    let mut size = 1;
    while let Some(next) = input.next_if(|next| nesting == 0 || !matches!(next, ',' | '}')) {
        let token = match next {
            '*' => Token::AnyText,
            '?' => Token::AnyChar,
            '[' => class(input)?,
            '\\' => Token::Char(input.next().ok_or_else(|| malformed("it ends in a backslash"))?),
            '{' => {
                let choices = braces(input, nesting + 1)?;
                size = bounded(size * choices.len() + size_of_all(&choices) * expanded.len())?;
                let joined = |start| choices.iter().map(move |end| [start, &end[..]].concat());
                expanded = expanded.iter().map(Vec::as_slice).flat_map(joined).collect();
                continue;
            }
            plain => Token::Char(plain),
        };
        size = bounded(size + expanded.len())?;
        expanded.iter_mut().for_each(|tokens| tokens.push(token.clone()));
    }
    Ok(expanded)
}

fn braces(input: &mut Input, nesting: usize) -> Result<Vec<Vec<Token>>> {
    if nesting > NESTING_LIMIT {
        return Err(malformed("its braces nest too deeply"));
    }
    let (mut choices, mut size) = (Vec::new(), 0);
    loop {
        let mut more = sequence(input, nesting)?;
        for choice in more.iter_mut().filter(|choice| !choice.contains(&SLASH)) {
            choice.push(Token::Choice);
        }
        size = bounded(size + size_of_all(&more))?;
        choices.extend(more);
        if input.next().ok_or_else(|| malformed("a { is not closed"))? == '}' {
            return Ok(choices);
        }
    }
}

fn class(input: &mut Input) -> Result<Token> {
    let negated = input.next_if(|next| matches!(next, '^' | '!')).is_some();
    let member = |input: &mut Input| {
        input.next_if_eq(&'\\');
        input.next().ok_or_else(|| malformed("a [ is not closed"))
    };
    let mut ranges = Vec::new();
    while ranges.is_empty() || input.next_if_eq(&']').is_none() {
        let first = member(input)?;
        let is_range = input.clone().nth(1) != Some(']') && input.next_if_eq(&'-').is_some();
        let last = if is_range { member(input)? } else { first };
        if last < first {
            return Err(malformed("a range runs backwards"));
        }
        ranges.push(first..=last);
    }
    Ok(if negated { Token::NoneOf(ranges.into()) } else { Token::OneOf(ranges.into()) })
}

fn size_of_all(alternatives: &[Vec<Token>]) -> usize {
    alternatives.iter().map(|tokens| tokens.len() + 1).sum()
}

fn bounded(size: usize) -> Result<usize> {
    if size > EXPANDED_LIMIT {
        let cause = format!("a pattern's braces expand to at most {EXPANDED_LIMIT} characters");
        return Err(Error::new(ErrorKind::LimitExceeded, "", cause));
    }
    Ok(size)
}

fn malformed(cause: &str) -> Error {
    Error::invalid("", format!("Illegal file pattern: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, name: &str) -> bool {
        Pattern::parse(pattern).unwrap().matches_name(name)
    }

    #[test]
    fn wildcards_go_by_characters() {
        for pattern in ["?t?", "[à-ü]t[^e]", "*é", "*t*", "{x,é{t,u}}é", r"\ét[!a-z]", "[-é]t[é-]"]
        {
            assert!(matches(pattern, "été"), "{pattern}");
        }
        for pattern in ["??", "????", "*t", "[^é]*", r"\*", "{é,t}"] {
            assert!(!matches(pattern, "été"), "{pattern}");
        }
    }

    #[test]
    fn many_stars_take_no_time() {
        assert!(!matches(&format!("{}b", "*a".repeat(100)), &"a".repeat(255)));
    }

    #[test]
    fn a_literal_loses_its_backslashes() {
        let literal = |text| Pattern::parse(text).unwrap().literal();
        assert_eq!(literal(r"/a\*/./b,}]").as_deref(), Some("a*/b,}]"));
        assert_eq!(literal(r"\{a}").as_deref(), Some("{a}"));
        assert_eq!(["a?", "{a}", "{a/b}", "{a,}"].map(literal), [None, None, None, None]);
    }

    #[test]
    fn malformed_and_explosive_patterns_are_refused() {
        for text in ["[a", "{a,b", "a\\", "[z-a]", "[]", &"{".repeat(9999), &"{a,b}".repeat(64)] {
            assert!(Pattern::parse(text).is_err(), "{text}");
        }
    }
}
