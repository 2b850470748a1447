//! Samples, and how they are printed.

use std::io::{self, Write};

#[derive(Default)]
pub struct Figures {
    /// Samples are dropped until this is set.
    pub is_warm: bool,
    all: Vec<Figure>,
}

struct Figure {
    name: String,
    unit: &'static str,
    samples: Vec<f64>,
}

impl Figures {
    pub fn add(&mut self, name: &str, unit: &'static str, value: f64) {
        if !self.is_warm {
            return;
        }
        let value = (value * 1000.0).round() / 1000.0;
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
            writeln!(out, "{name:<20} {:>10.1} {unit:<6} {samples:.1?}", figure.median())
        })
    }
}

impl Figure {
    fn median(&self) -> f64 {
        let mut sorted = self.samples.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    }
}
