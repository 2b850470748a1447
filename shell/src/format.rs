//! Sizes, modes, times and tables, spelled as Hadoop spells them.

use dfs_client::FileStatus;
use dfs_protocol::{STICKY, permission_text};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

/// How sizes are shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Sizes {
    Exact,
    /// As in `1.9 M`.
    Human,
}

impl Sizes {
    pub fn show(self, number: impl Into<i128>) -> String {
        let number = number.into();
        let (sign, size) = (if number < 0 { "-" } else { "" }, number.unsigned_abs());
        if self == Self::Exact || size < 1024 {
            return number.to_string();
        }
        // Halves round up, as Java's do, and what rounds to 1024 takes the next unit.
        let tenths = |power: u32| (size * 10 + (1 << (10 * power - 1))) >> (10 * power);
        let power = (1..6).find(|power| tenths(*power) < 10240).unwrap_or(6);
        let unit = ["K", "M", "G", "T", "P", "E"][power as usize - 1];
        let (whole, tenth) = (tenths(power) / 10, tenths(power) % 10);
        if size.trailing_zeros() >= 10 * power {
            format!("{sign}{whole} {unit}")
        } else {
            format!("{sign}{whole}.{tenth} {unit}")
        }
    }
}

/// As in `rwxr-xr-t`.
pub fn mode_text(mode: u32) -> String {
    let mut text = [mode >> 6, mode >> 3, mode].map(permission_text).concat();
    if mode & STICKY != 0 {
        text.replace_range(8.., if mode & 1 == 0 { "T" } else { "t" });
    }
    text
}

/// A time that no calendar reaches is shown as the nearest that one does.
pub fn time_text(millis: i64, zone: &TimeZone, format: &str) -> String {
    let nearest = if millis < 0 { Timestamp::MIN } else { Timestamp::MAX };
    let time = Timestamp::from_millisecond(millis).unwrap_or(nearest);
    zone.to_datetime(time).strftime(format).to_string()
}

pub fn utc_text(millis: i64) -> String {
    time_text(millis, &TimeZone::UTC, "%Y-%m-%d %H:%M:%S")
}

pub fn status_json(shown: &str, status: &FileStatus) -> Value {
    json!({
        "path": shown,
        "type": if status.is_directory { "directory" } else { "file" },
        "length": status.length,
        "owner": &*status.owner,
        "group": &*status.group,
        "mode": format!("{:03o}", status.mode),
        "has_acl": status.has_acl,
        "replication": status.replication,
        "block_size": status.block_size,
        "modified_ms": status.modified_ms,
        "accessed_ms": status.accessed_ms,
    })
}

/// Where the columns after the first are aligned.
#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

/// Columns two spaces apart. Its widths only grow, so a long one can be printed in parts.
pub struct Table {
    align: Align,
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(align: Align) -> Self {
        Self { align, widths: Vec::new(), rows: Vec::new() }
    }

    pub fn add(&mut self, row: impl IntoIterator<Item = impl Into<String>>) {
        let row: Vec<String> = row.into_iter().map(Into::into).collect();
        self.widths.resize(self.widths.len().max(row.len()), 0);
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = cell.chars().count().max(*width);
        }
        self.rows.push(row);
    }

    pub fn waiting_rows(&self) -> usize {
        self.rows.len()
    }

    /// The rows added since the last call.
    pub fn take_text(&mut self) -> String {
        let mut text = String::new();
        for row in self.rows.drain(..) {
            let cells =
                row.iter().zip(&self.widths).enumerate().map(|(column, (cell, width))| match self
                    .align
                {
                    Align::Right if column > 0 => format!("{cell:>width$}"),
                    _ if column + 1 == row.len() => cell.clone(),
                    _ => format!("{cell:width$}"),
                });
            text += &cells.collect::<Vec<_>>().join("  ");
            text.push('\n');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_as_hadoop_rounds_them() {
        let sizes = [1023, 1024, 1025, 1280, (1 << 20) - 1, 3 << 30, -1536, i64::MAX];
        let expected = ["1023", "1 K", "1.0 K", "1.3 K", "1.0 M", "3 G", "-1.5 K", "8.0 E"];
        assert_eq!(sizes.map(|size| Sizes::Human.show(size)), expected);
    }
}
