//! Reports a copy's failures and, only on a terminal, draws its progress.

use std::io::IsTerminal;
use std::sync::Arc;

use dfs_client::fs::Event;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::console::Console;

const TEMPLATE: &str = "{wide_bar} {binary_bytes}/{binary_total_bytes} {binary_bytes_per_sec}";

/// The bar is cleared when this is dropped.
pub struct Progress {
    console: Arc<Console>,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(console: &Arc<Console>) -> Self {
        let style = std::io::stderr().is_terminal().then(|| ProgressStyle::with_template(TEMPLATE));
        let bar =
            |style| ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
        Self { console: console.clone(), bar: style.and_then(Result::ok).map(bar) }
    }

    pub fn note(&self, event: &Event) {
        match (event, &self.bar) {
            (Event::Failed(error), _) => self.above_bar(|| self.console.fail(error)),
            (Event::Found(bytes), Some(bar)) => bar.inc_length(*bytes),
            (Event::Advanced(bytes), Some(bar)) => bar.inc(*bytes),
            _ => {}
        }
    }

    pub fn announce(&self, line: &str) {
        self.above_bar(|| self.console.announce(line));
    }

    fn above_bar(&self, print: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }
}
