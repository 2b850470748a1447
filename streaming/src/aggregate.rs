//! `-reducer aggregate`. A key is `TYPE:NAME`, and its type says how its values add up.

use std::collections::BTreeMap;
use std::io::Write;

use dfs_formats::writable::Writable;
use dfs_mapreduce::{Error, Groups, Result};

use crate::Emit;
use crate::library::{fold, number, shown};
use crate::stage::Role;

const TYPES: &str = "LongValueSum, LongValueMax, LongValueMin, DoubleValueSum, StringValueMax, \
    StringValueMin, UniqValueCount or ValueHistogram";

/// A combiner leaves values that can be aggregated again, and a reducer the result under `NAME`.
pub fn run(role: Role, input: &mut Groups<'_>, emit: Emit<'_>) -> Result<()> {
    let (mut key, mut text) = (Vec::new(), Vec::new());
    while let Some(next) = input.next_key()? {
        next.clone_into(&mut key);
        let (kind, name) = match key.iter().position(|byte| *byte == b':') {
            Some(colon) => (&key[..colon], &key[colon + 1..]),
            None => (&[][..], &key[..]),
        };
        let name = if role == Role::Combiner { &key } else { name };
        text.clear();
        aggregate(role, kind, input, &mut text, &mut |value| emit(name, value))
            .map_err(|error| error.about(format!("the key {}", shown(&key))))?;
    }
    Ok(())
}

fn aggregate(
    role: Role,
    kind: &[u8],
    input: &mut Groups<'_>,
    text: &mut Vec<u8>,
    emit: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    match kind {
        b"LongValueSum" => write!(text, "{}", fold(input, 0, i64::checked_add)?)?,
        b"LongValueMax" => write!(text, "{}", fold(input, i64::MIN, |a, b| Some(a.max(b)))?)?,
        b"LongValueMin" => write!(text, "{}", fold(input, i64::MAX, |a, b| Some(a.min(b)))?)?,
        b"DoubleValueSum" => write_double(fold(input, 0.0, |a, b| Some(a + b))?, text)?,
        b"StringValueMax" | b"StringValueMin" => {
            text.extend(input.next_value()?.unwrap_or_default());
            while let Some(value) = input.next_value()? {
                if (value > &text[..]) == (kind == b"StringValueMax") {
                    value.clone_into(text);
                }
            }
        }
        b"UniqValueCount" if role == Role::Combiner => return input.for_each_distinct(emit),
        b"UniqValueCount" => {
            let mut distinct = 0_u64;
            input.for_each_distinct(&mut |_| {
                distinct += 1;
                Ok(())
            })?;
            write!(text, "{distinct}")?;
        }
        b"ValueHistogram" => {
            let counts = count(input)?;
            if role == Role::Combiner {
                let line =
                    |(value, count): (Vec<u8>, i64)| [value, format!("\t{count}").into()].concat();
                return counts.into_iter().try_for_each(|entry| emit(&line(entry)));
            }
            describe(counts.into_values().collect(), text)?;
        }
        _ => {
            return Err(Error::invalid(
                "",
                format!("aggregate needs TYPE:NAME, where TYPE is {TYPES}"),
            ));
        }
    }
    emit(text)
}

/// How often each distinct value occurs in the current group. One may end in a tab and a count.
fn count(input: &mut Groups<'_>) -> Result<BTreeMap<Vec<u8>, i64>> {
    let mut counts = BTreeMap::<Vec<u8>, i64>::new();
    while let Some(value) = input.next_value()? {
        let (value, times) = match value.iter().rposition(|byte| *byte == b'\t') {
            Some(tab) => (&value[..tab], number::<i64>(&value[tab + 1..])?),
            None => (value, 1),
        };
        match counts.get_mut(value) {
            Some(count) => *count = count.saturating_add(times),
            None => drop(counts.insert(value.into(), times)),
        }
    }
    Ok(counts)
}

/// Writes how many counts there are, and their least, median, greatest, mean and deviation.
fn describe(mut counts: Vec<i64>, text: &mut Vec<u8>) -> Result<()> {
    counts.sort_unstable();
    let distinct = counts.len();
    write!(text, "{distinct}\t{}\t{}\t{}", counts[0], counts[distinct / 2], counts[distinct - 1])?;
    let mean = counts.iter().map(|count| i128::from(*count)).sum::<i128>() as f64 / distinct as f64;
    let squares: f64 = counts.iter().map(|count| (*count as f64 - mean).powi(2)).sum();
    [mean, (squares / distinct as f64).sqrt()].into_iter().try_for_each(|figure| {
        text.push(b'\t');
        write_double(figure, text)
    })
}

/// As Java prints it.
fn write_double(number: f64, text: &mut Vec<u8>) -> Result<()> {
    Ok(Writable::Double.write_text(&number.to_be_bytes(), text)?)
}
