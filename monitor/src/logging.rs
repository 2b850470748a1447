//! The log on standard error: one line for each event, whatever text the event holds.

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use dfs_protocol::{Error, Result, Settings, settings};
use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, registry};

/// One place in the code logs at most this many warnings in a [`FLOOD_PERIOD`].
const FLOOD_LINES: u32 = 60;
const FLOOD_PERIOD: Duration = Duration::from_secs(60);

/// `DFS_LOG` is a level, or a list such as `warn,dfs_namenode=debug`.
pub fn to_stderr(settings: &Settings) -> Result<()> {
    let targets = match std::env::var("DFS_LOG").ok().filter(|text| !text.is_empty()) {
        Some(text) => text.parse().map_err(|error| Error::invalid("DFS_LOG", error))?,
        None => {
            Targets::new()
                .with_default(LevelFilter::ERROR)
                .with_target("dfs", LevelFilter::WARN)
                // It reports every heartbeat that a stopped peer misses. What is fatal reaches us.
                .with_target("openraft", LevelFilter::OFF)
        }
    };
    subscriber(targets, settings, std::io::stderr).init();
    Ok(())
}

fn subscriber<W>(targets: Targets, settings: &Settings, writer: W) -> impl Subscriber + use<W>
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    let lines = match settings.get(&settings::JSON_LOGS) {
        true => lines.json().flatten_event(true).boxed(),
        false => lines.fmt_fields(debug_fn(write_field).delimited(" ")).boxed(),
    };
    registry().with(targets).with(FloodGate::default()).with(lines)
}

/// Quotes any value that could pass for another field, and escapes what could pass for a new line.
fn write_field(line: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let text = format!("{value:?}");
    let is_hidden = |it: char| it.is_control() || (it.is_whitespace() && it != ' ');
    if field.name() == "message" {
        return text.chars().try_for_each(|it| match is_hidden(it) {
            true => write!(line, "{}", it.escape_default()),
            false => line.write_char(it),
        });
    }
    let is_word = |it: char| it.is_ascii_graphic() && !matches!(it, '"' | '=' | '\\');
    // A field that is a string arrives with its quotes.
    let inside = text.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    let is_quoted = inside.is_some_and(|it| !it.contains(['"', '\\']) && !it.contains(is_hidden));
    match is_quoted || text.chars().all(is_word) {
        true => write!(line, "{field}={text}"),
        false => write!(line, "{field}={text:?}"),
    }
}

/// Keeps a trouble that strikes every block or every request from filling the disk.
#[derive(Default)]
struct FloodGate(Mutex<HashMap<Identifier, (Instant, u32)>>);

impl FloodGate {
    /// Counts a line, and says which one of its period it is.
    fn count(&self, place: Identifier, now: Instant) -> u32 {
        let mut places = self.0.lock();
        let (since, lines) = places.entry(place).or_insert((now, 0));
        if now.duration_since(*since) >= FLOOD_PERIOD {
            (*since, *lines) = (now, 0);
        }
        *lines = lines.saturating_add(1);
        *lines
    }
}

impl<S: Subscriber> Layer<S> for FloodGate {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let about = event.metadata();
        if *about.level() > Level::WARN {
            return true;
        }
        let line = self.count(about.callsite(), Instant::now());
        if line == FLOOD_LINES + 1 {
            tracing::warn!(from = about.target(), "leaving out similar lines for up to a minute");
        }
        line <= FLOOD_LINES
    }
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::sync::Arc;

    use super::*;

    const FORGERY: &str = "/a\" user=root\r\n2027-01-01T00:00:00Z ERROR \u{1b}[2J\u{85}\u{2028}\\";

    #[derive(Clone, Default)]
    struct Captured(Arc<Mutex<Vec<u8>>>);

    impl io::Write for Captured {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.lock().write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn logged(format: &str, events: impl FnOnce()) -> String {
        let (captured, mut settings) = (Captured::default(), Settings::default());
        settings.set(settings::JSON_LOGS.key, format).unwrap();
        let (writer, all) = (captured.clone(), Targets::new().with_default(LevelFilter::TRACE));
        let subscriber = subscriber(all, &settings, move || writer.clone());
        tracing::subscriber::with_default(subscriber, events);
        String::from_utf8(captured.0.lock().clone()).unwrap()
    }

    fn forge() {
        tracing::warn!(error = %FORGERY, path = FORGERY, node = 3, "cannot read {FORGERY}");
    }

    #[test]
    fn text_from_a_user_makes_no_line_and_no_field() {
        let text = logged("text", forge);
        assert!(text.trim_end().chars().all(|it| it.is_ascii() && !it.is_control()), "{text}");
        assert!(text.contains(&format!(" error={FORGERY:?} ")), "{text}");
        assert!(text.ends_with(" node=3\n"), "{text}");

        let line: serde_json::Value = serde_json::from_str(&logged("json", forge)).unwrap();
        assert_eq!([&line["error"], &line["path"], &line["level"]], [FORGERY, FORGERY, "WARN"]);
    }

    #[test]
    fn a_spell_of_failures_is_logged_once_for_each_cause_and_at_its_end() {
        let text = logged("text", || {
            let spell = dfs_transport::Spell::new("began", "ended");
            for outcome in [Ok(()), Err("a"), Err("a"), Err("b"), Err("a"), Ok(()), Ok(())] {
                spell.note(&outcome);
            }
        });
        let lines: Vec<_> =
            text.lines().map(|line| line.split_once("spell: ").unwrap().1).collect();
        assert!(
            matches!(lines[..], ["began error=a", "began error=b", last] if last.starts_with("ended"))
        );
    }

    #[test]
    fn a_flood_of_one_warning_hides_no_other() {
        let text = logged("text", || {
            (0..1000).for_each(|block| tracing::warn!(block, "again"));
            tracing::warn!("another");
        });
        assert_eq!(text.matches("again").count(), FLOOD_LINES as usize);
        assert!(text.contains("another"));
    }
}
