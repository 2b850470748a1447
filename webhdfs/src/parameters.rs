//! A request's query. Names and keywords ignore letter case, and unknown names are passed over.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::exception::{Class, Exception, Result};

pub(crate) struct Parameters<'a>(Vec<Parameter<'a>>);

struct Parameter<'a> {
    name: Cow<'a, str>,
    value: Cow<'a, str>,
    as_sent: &'a str,
}

impl<'a> Parameters<'a> {
    pub fn parse(query: &'a str) -> Result<Self> {
        let parse = |as_sent: &'a str| {
            let (name, value) = as_sent.split_once('=').unwrap_or((as_sent, ""));
            Ok(Parameter { name: decode_form(name)?, value: decode_form(value)?, as_sent })
        };
        query.split('&').filter(|pair| !pair.is_empty()).map(parse).collect::<Result<_>>().map(Self)
    }

    /// The first value of `name`, unless it is empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        let parameter =
            self.0.iter().find(|parameter| parameter.name.eq_ignore_ascii_case(name))?;
        Some(&*parameter.value).filter(|value| !value.is_empty())
    }

    /// A Java `long` that is not negative. Hadoop's clients spell an absent one `null`.
    pub fn unsigned(&self, name: &str) -> Result<Option<u64>> {
        let parse = |text: &str| {
            let number = text.parse::<i64>().ok().and_then(|number| number.try_into().ok());
            number.ok_or_else(|| invalid(name, text, "a whole number that is not negative"))
        };
        self.text(name).filter(|text| !text.eq_ignore_ascii_case("null")).map(parse).transpose()
    }

    /// False if it is absent.
    pub fn flag(&self, name: &str) -> Result<bool> {
        self.text(name).map_or(Ok(false), |text| {
            text.to_ascii_lowercase().parse().map_err(|_| invalid(name, text, "true or false"))
        })
    }

    /// The pairs whose names are not among `names`, still encoded as the client sent them.
    pub fn as_sent_without(&self, names: &[&str]) -> impl Iterator<Item = &'a str> {
        let is_kept = |parameter: &&Parameter| {
            !names.iter().any(|name| parameter.name.eq_ignore_ascii_case(name))
        };
        self.0.iter().filter(is_kept).map(|parameter| parameter.as_sent)
    }
}

pub(crate) fn invalid(name: &str, value: &str, expected: &str) -> Exception {
    Class::ILLEGAL_ARGUMENT.because(format!(
        "Invalid value for webhdfs parameter \"{name}\": expected {expected}, not \"{value}\""
    ))
}

/// Undoes percent escapes, once. A malformed one is refused, since a guess could name another file.
pub(crate) fn decode(text: &str) -> Result<Cow<'_, str>> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let decoded = percent_decode_str(text).decode_utf8().ok();
    decoded.filter(|_| text.split('%').skip(1).all(is_escape)).ok_or_else(|| {
        Class::ILLEGAL_ARGUMENT.because("The URL has a malformed escape, or one that is not UTF-8")
    })
}

/// In a query, unlike a path, a plus is a space.
fn decode_form(text: &str) -> Result<Cow<'_, str>> {
    if text.contains('+') {
        return Ok(decode(&text.replace('+', " "))?.into_owned().into());
    }
    decode(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_flags_ignore_case_and_values_are_decoded_once() {
        let query = Parameters::parse("To=a+b%2B%2541&&FLAG=True&length=null&offset=").unwrap();
        assert_eq!(query.text("to"), Some("a b+%41"));
        assert_eq!((query.flag("flag"), query.flag("other")), (Ok(true), Ok(false)));
        assert_eq!((query.unsigned("length"), query.unsigned("offset")), (Ok(None), Ok(None)));
    }

    #[test]
    fn malformed_escapes_and_numbers_are_refused() {
        for text in ["%", "%4", "%zz", "a%%41", "%ff", "%é"] {
            assert_eq!(decode(text).unwrap_err().class, Class::ILLEGAL_ARGUMENT, "{text}");
        }
        for query in ["n=-1", "n=x", "n=1.5", "n=9223372036854775808"] {
            assert!(Parameters::parse(query).unwrap().unsigned("n").is_err(), "{query}");
        }
    }
}
