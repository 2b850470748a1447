//! What one attempt knows about its job, and what it reports.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use dfs_client::Config;
use dfs_formats::codec::{BlockCodec, Codec};
use dfs_protocol::wire::jobs::{AttemptId, Counters, HeavyKeys, JobId, JobSpec, Phase};
use dfs_protocol::{Error, ErrorKind, Result, Settings, settings};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::choices;
use crate::storage::Storage;

const STATUS_BYTES: usize = 500;
/// The sort keeps offsets in 32 bits.
const MOST_SORT_BYTES: u64 = 2047 << 20;

/// The surroundings of one attempt.
pub struct Context {
    pub(crate) spec: JobSpec,
    settings: Settings,
    job: JobId,
    attempt: AttemptId,
    pub(crate) storage: Arc<dyn Storage>,
    /// Holds the side files, and every file that a `Segment` names.
    pub(crate) dir: PathBuf,
    pub(crate) reducers: u32,
    pub(crate) sort_bytes: usize,
    pub(crate) merge_bytes: u64,
    pub(crate) shuffle_codec: Option<Codec>,
    /// Shared by all the runs of a merge.
    pub(crate) shuffle_decoder: Option<Mutex<BlockCodec>>,
    record_limit: usize,
    pub(crate) progress: Progress,
    /// The map whose output turned out to be damaged.
    bad_source: OnceLock<AttemptId>,
    files_made: AtomicU32,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    counters: Counters,
    /// How many of the job's own it was asked for.
    own: usize,
    limit: usize,
}

impl Context {
    pub(crate) fn new(
        spec: JobSpec,
        job: JobId,
        attempt: AttemptId,
        storage: Arc<dyn Storage>,
        dir: PathBuf,
    ) -> Result<Self> {
        let settings = spec.parse_settings()?;
        let memory = task_memory(&settings, attempt.phase());
        let asked = Some(settings.get(&settings::SORT_MIB) << 20).filter(|bytes| *bytes > 0);
        let shuffle_codec = choices::shuffle_codec(&settings)?;
        Ok(Self {
            reducers: settings.get(&settings::JOB_REDUCES),
            sort_bytes: asked.unwrap_or(MOST_SORT_BYTES).min(memory / 2) as usize,
            merge_bytes: memory / 3,
            shuffle_codec,
            shuffle_decoder: shuffle_codec.map(|codec| BlockCodec::new(codec).into()),
            record_limit: settings.get(&settings::RECORD_LIMIT) as usize,
            counts: Mutex::new(Counts {
                limit: settings.get(&settings::COUNTER_LIMIT),
                ..Counts::default()
            }),
            spec,
            settings,
            job,
            attempt,
            storage,
            dir,
            progress: Progress::default(),
            bad_source: OnceLock::new(),
            files_made: AtomicU32::default(),
        })
    }

    /// A context like this one but for some settings.
    pub(crate) fn with(&self, changes: &[(&str, &str)]) -> Result<Self> {
        let mut spec = self.spec.clone();
        spec.settings.extend(changes.iter().map(|(key, text)| ((*key).into(), (*text).into())));
        Self::new(spec, self.job, self.attempt, self.storage.clone(), self.dir.clone())
    }

    #[cfg(test)]
    pub(crate) fn for_test(dir: &std::path::Path) -> Self {
        let storage = Arc::new(crate::storage::Memory::default());
        Self::new(JobSpec::default(), JobId::default(), AttemptId::default(), storage, dir.into())
            .unwrap()
    }

    /// The job's settings, with any `-D` keys of its own.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The value of a `-D` key, or of one that [`Plan::set_parameter`](crate::Plan::set_parameter)
    /// set: JSON, or else plain text. A key with no value is an error, unless `T` is an `Option`.
    pub fn parameter<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        parameter(&self.settings, key)
    }

    /// The program's arguments, as they were typed.
    pub fn arguments(&self) -> &[String] {
        &self.spec.arguments
    }

    /// Where a file of `-files`, or the folder of an archive of `-archives`, is. It is read-only.
    pub fn side_file(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// The job's id.
    pub fn job(&self) -> JobId {
        self.job
    }

    /// The phase, the number of the task in it, and the number of this try.
    pub fn attempt(&self) -> AttemptId {
        self.attempt
    }

    /// Adds to a counter. Only the attempts that win are counted in the job's report. With more
    /// counters than `mapreduce.job.counters.max`, the attempt fails at its end.
    pub fn count(&self, name: &str, amount: i64) {
        self.keep_alive();
        let name = Counters::cut(name);
        let counts = &mut *self.counts.lock();
        if !counts.counters.values.contains_key(name) && !Counters::BUILT_IN.contains(&name) {
            counts.own += 1;
            if counts.own > counts.limit {
                return;
            }
        }
        counts.counters.add(name, amount);
    }

    /// Says what the task is doing, to whoever follows the job.
    pub fn set_status(&self, text: &str) {
        *self.progress.status.lock() = Some(text[..text.floor_char_boundary(STATUS_BYTES)].into());
        self.keep_alive();
    }

    /// Holds off `mapreduce.task.timeout`, as reading or writing a record does.
    #[inline]
    pub fn keep_alive(&self) {
        // Reading first leaves the cache line shared between a task's threads.
        if !self.progress.has_moved.load(Relaxed) {
            self.progress.has_moved.store(true, Relaxed);
        }
    }

    /// Holds off `mapreduce.task.timeout` until the guard is dropped, for a long call that cannot
    /// report progress. The time then starts afresh. Guards may overlap, on any threads.
    pub fn keep_alive_guard(&self) -> KeepAliveGuard<'_> {
        self.progress.guards.fetch_add(1, Relaxed);
        KeepAliveGuard(self)
    }

    /// Where the job's output will appear.
    pub fn output_dir(&self) -> &str {
        &self.spec.output
    }

    /// Makes this attempt's hidden directory in the cluster. If the attempt wins, whatever is put
    /// there appears in the job's output.
    pub fn task_output_dir(&self) -> Result<&str> {
        self.storage.output_dir()
    }

    /// How to reach the cluster as the job's owner while the attempt lasts; `None` in a local run.
    pub fn cluster(&self) -> Option<&Config> {
        self.storage.config()
    }

    /// The most bytes in one record.
    pub fn record_limit(&self) -> usize {
        self.record_limit
    }

    #[inline]
    pub(crate) fn check_size(&self, bytes: usize) -> Result<()> {
        #[cold]
        fn too_large(bytes: usize) -> Error {
            let cause =
                format!("{bytes} bytes were emitted at once, past {}", settings::RECORD_LIMIT.key);
            Error::new(ErrorKind::LimitExceeded, "", cause)
        }
        if bytes <= self.record_limit { Ok(()) } else { Err(too_large(bytes)) }
    }

    pub(crate) fn take_counters(&self) -> Result<Counters> {
        let counts = &mut *self.counts.lock();
        if counts.own > counts.limit {
            return Err(Counters::too_many(counts.limit));
        }
        Ok(std::mem::take(&mut counts.counters))
    }

    pub(crate) fn new_file_name(&self) -> String {
        format!(".dfs-runs-{}", self.files_made.fetch_add(1, Relaxed))
    }

    pub(crate) fn blame(&self, source: Option<AttemptId>) {
        source.map(|source| self.bad_source.set(source));
    }

    pub(crate) fn bad_source(&self) -> Option<AttemptId> {
        self.bad_source.get().copied()
    }
}

/// See [`Context::keep_alive_guard`].
#[must_use = "the timeout holds again as soon as the guard is dropped"]
pub struct KeepAliveGuard<'a>(&'a Context);

impl Drop for KeepAliveGuard<'_> {
    fn drop(&mut self) {
        self.0.keep_alive();
        self.0.progress.guards.fetch_sub(1, Relaxed);
    }
}

pub(crate) fn parameter<T: DeserializeOwned>(settings: &Settings, key: &str) -> Result<T> {
    let Some((text, _)) = settings.lookup(key) else {
        let missing = |_| Error::invalid(key, format!("the job needs it; give -D {key}=VALUE"));
        return serde_json::from_value(serde_json::Value::Null).map_err(missing);
    };
    let parsed = serde_json::from_str(text)
        .or_else(|error| serde_json::from_value(text.into()).map_err(|_| error));
    parsed.map_err(|error| Error::invalid(key, error))
}

/// The bytes that a task of this phase asks for.
pub fn task_memory(settings: &Settings, phase: Phase) -> u64 {
    let (mebibytes, options) = match phase {
        Phase::Map => (settings::MAP_MEMORY_MIB, settings::MAP_JAVA_OPTIONS),
        Phase::Reduce => (settings::REDUCE_MEMORY_MIB, settings::REDUCE_JAVA_OPTIONS),
    };
    let options = Some(settings.get(&options)).filter(|options| !options.is_empty());
    let options = options.unwrap_or_else(|| settings.get(&settings::JAVA_OPTIONS));
    let heap = options.split_whitespace().rev().find_map(|word| word.strip_prefix("-Xmx"));
    let heap = heap.and_then(|size| settings::parse::size(size).ok());
    let asked = settings.get(&mebibytes).map(|mebibytes| mebibytes << 20);
    asked.or(heap.map(|heap| heap.saturating_add(heap / 4))).unwrap_or(1 << 30)
}

/// Written as a task works, and read now and then by the thread that reports.
#[derive(Default)]
pub(crate) struct Progress {
    has_moved: AtomicBool,
    guards: AtomicU32,
    fraction_bits: AtomicU32,
    status: Mutex<Option<String>>,
    heaviest: Mutex<Option<HeavyKeys>>,
}

impl Progress {
    pub fn set(&self, done: u64, total: u64) {
        self.fraction_bits.store((done as f32 / total.max(1) as f32).min(1.0).to_bits(), Relaxed);
        self.has_moved.store(true, Relaxed);
    }

    /// The fraction that is done, if anything has happened since the last call or a guard is held.
    pub fn take(&self) -> Option<f32> {
        (self.has_moved.swap(false, Relaxed) || self.guards.load(Relaxed) > 0)
            .then(|| f32::from_bits(self.fraction_bits.load(Relaxed)))
    }

    pub fn set_heaviest(&self, keys: HeavyKeys) {
        *self.heaviest.lock() = Some(keys);
    }

    /// A reducer's heaviest keys, if they have changed.
    pub fn take_heaviest(&self) -> Option<HeavyKeys> {
        self.heaviest.lock().take()
    }

    /// The status, if it is new.
    pub fn take_status(&self) -> Option<String> {
        self.status.lock().take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(definitions: &[&str]) -> Settings {
        let mut settings = Settings::default();
        definitions.iter().for_each(|definition| settings.define(definition).unwrap());
        settings
    }

    #[test]
    fn memory_is_what_was_asked_for_or_else_follows_the_heap() {
        let memory = |definitions| task_memory(&with(definitions), Phase::Map) >> 20;
        assert_eq!(memory(&[]), 1024);
        assert_eq!(memory(&["mapred.map.child.java.opts=-server -Xmx2048m"]), 2560);
        assert_eq!(memory(&["mapred.child.java.opts=-Xmx1g", "mapred.job.map.memory.mb=256"]), 256);
        assert_eq!(
            settings::near_miss("mapred.map.child.opts"),
            Some("mapred.map.child.java.opts")
        );
    }

    #[test]
    fn a_parameter_is_json_or_plain_text() {
        let settings = with(&["n=5", "word=hello", "list=[1, 2]"]);
        assert_eq!(parameter(&settings, "n"), Ok(5));
        assert_eq!(parameter(&settings, "n"), Ok("5".to_owned()));
        assert_eq!(parameter(&settings, "word"), Ok(Some("hello".to_owned())));
        assert_eq!(parameter(&settings, "list"), Ok(vec![1, 2]));
        assert_eq!(parameter(&settings, "absent"), Ok(None::<u8>));
        assert_eq!(parameter::<u8>(&settings, "word").unwrap_err().subject(), "word");
        assert!(parameter::<u8>(&settings, "absent").unwrap_err().cause().contains("-D absent="));
    }
}
