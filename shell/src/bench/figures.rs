//! Samples, and how they are printed.

use std::io::{self, Write};
use std::time::Instant;

pub struct Figures {
    /// Samples are dropped until this is set.
    pub is_warm: bool,
    shows_progress: bool,
    all: Vec<Figure>,
}

struct Figure {
    name: String,
    unit: &'static str,
    samples: Vec<f64>,
}

impl Figures {
    pub fn new(shows_progress: bool) -> Self {
        Self { is_warm: false, shows_progress, all: Vec::new() }
    }

    /// `bench/run` counts the CPU time and memory between this line and the sample's.
    pub fn begin(&self) -> Instant {
        self.show(format_args!("begin"));
        Instant::now()
    }

    pub fn add(&mut self, name: &str, unit: &'static str, value: f64) {
        if !self.is_warm {
            return;
        }
        let value = (value * 1000.0).round() / 1000.0;
        self.show(format_args!("sample {name} {unit} {value}"));
        match self.all.iter_mut().find(|figure| figure.name == name) {
            Some(figure) => figure.samples.push(value),
            None => self.all.push(Figure { name: name.into(), unit, samples: vec![value] }),
        }
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        self.all.iter().try_for_each(|figure @ Figure { name, unit, samples }| {
            let line = serde_json::json!({"figure": name, "unit": unit, "median": figure.median(), "samples": samples});
            writeln!(out, "{line}")
        })
    }

    pub fn write_table(&self, out: &mut impl Write) -> io::Result<()> {
        self.all.iter().try_for_each(|figure @ Figure { name, unit, samples }| {
            writeln!(out, "{name:<22} {:>10.1} {unit:<6} {samples:.1?}", figure.median())
        })
    }

    fn show(&self, line: std::fmt::Arguments<'_>) {
        if self.is_warm && self.shows_progress {
            let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
        }
    }
}

/// A size as it appears in a figure's name: `4KiB`, `10GB` or `0B`.
pub fn size_name(bytes: u64) -> String {
    let units = [
        ("GiB", 1 << 30),
        ("GB", 1_000_000_000),
        ("MiB", 1 << 20),
        ("MB", 1_000_000),
        ("KiB", 1 << 10),
    ];
    let whole = units.into_iter().find(|(_, size)| bytes > 0 && bytes.is_multiple_of(*size));
    let (unit, size) = whole.unwrap_or(("B", 1));
    format!("{}{unit}", bytes / size)
}

impl Figure {
    fn median(&self) -> f64 {
        let mut sorted = self.samples.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    }
}
