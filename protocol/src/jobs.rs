//! The names of jobs and attempts, in Hadoop's formats, and small helpers on their messages.

use std::str::FromStr;
use std::{fmt, ops};

use crate::wire::jobs::{
    AttemptEnd, AttemptFailure, AttemptId, Counters, JobId, JobReport, JobSpec, JobState,
    LoggedAttempts, Phase, Resources, attempt_end, job_spec::Program,
};
use crate::{Error, Result, Settings, settings};

impl JobId {
    /// The coordinator holds this lock, with its encoded `NodeAddress` as the note.
    pub const COORDINATOR_LOCK: &str = "coordinator";
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job_{}_{:04}", self.time_ms, self.number)
    }
}

impl FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (time_ms, number) = text.strip_prefix("job_")?.split_once('_')?;
            Some(Self { time_ms: time_ms.parse().ok()?, number: number.parse().ok()? })
        };
        parse().ok_or_else(|| Error::invalid(text, "not a job id; `dfs job list` shows them"))
    }
}

impl Phase {
    /// As in `part-r-00000`.
    pub fn letter(self) -> char {
        match self {
            Self::Map => 'm',
            Self::Reduce => 'r',
        }
    }
}

impl AttemptId {
    /// Such as `task_1700000000000_0001_m_000007`.
    pub fn task_name(self, job: JobId) -> String {
        format!("task_{}_{:04}_{}_{:06}", job.time_ms, job.number, self.phase().letter(), self.task)
    }

    /// Such as `attempt_1700000000000_0001_m_000007_0`.
    pub fn name(self, job: JobId) -> String {
        format!("{}_{}", self.task_name(job).replacen("task", "attempt", 1), self.number)
    }

    /// Reads the name of one of `job`'s attempts, or only its end, such as `m_7_0`.
    pub fn parse(job: JobId, text: &str) -> Result<Self> {
        let prefix = format!("{job}_").replacen("job", "attempt", 1);
        let parse = || {
            let (letter, numbers) = text.strip_prefix(&prefix).unwrap_or(text).split_once('_')?;
            let mut phases = [Phase::Map, Phase::Reduce].into_iter();
            let phase = phases.find(|phase| letter.parse() == Ok(phase.letter()))?.into();
            let (task, number) = numbers.split_once('_')?;
            Some(Self { phase, task: task.parse().ok()?, number: number.parse().ok()? })
        };
        let cause = || format!("not an attempt of {job}, such as {prefix}m_000000_0 or m_0_0");
        parse().ok_or_else(|| Error::invalid(text, cause()))
    }
}

impl LoggedAttempts {
    /// In one answer of the coordinator.
    pub const MOST: usize = 100_000;
}

impl Resources {
    /// Whether `part` fits in this.
    pub fn holds(self, part: Self) -> bool {
        self.vcores >= part.vcores && self.memory_mb >= part.memory_mb
    }
}

impl ops::Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            vcores: self.vcores.saturating_add(other.vcores),
            memory_mb: self.memory_mb.saturating_add(other.memory_mb),
        }
    }
}

/// Stops at none.
impl ops::Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            vcores: self.vcores.saturating_sub(other.vcores),
            memory_mb: self.memory_mb.saturating_sub(other.memory_mb),
        }
    }
}

impl JobReport {
    /// The file in a job's output that lists the tasks that it skipped, if there were any.
    pub const SKIPPED_MANIFEST: &str = "_SKIPPED";

    /// Whether its output lacks what some tasks would have added.
    pub fn is_partial(&self) -> bool {
        self.maps_skipped + self.reduces_skipped > 0
    }
}

impl JobState {
    /// Whether the job has ended, one way or another.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.as_str_name().to_lowercase())
    }
}

impl JobSpec {
    pub fn parse_settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        self.settings.iter().try_for_each(|(key, text)| settings.set(key, text))?;
        Ok(settings)
    }

    /// The name that it was given, or else its program's.
    pub fn name(&self) -> &str {
        let given = self.settings.get(settings::JOB_NAME.key).filter(|name| !name.is_empty());
        match (given, &self.program) {
            (Some(name), _) | (None, Some(Program::BuiltIn(name) | Program::Binary(name))) => name,
            (None, None) => "",
        }
    }
}

impl Counters {
    /// The counters that dfs keeps itself, under Hadoop's names. They are outside a job's limit.
    pub const BUILT_IN: [&str; 26] = [
        "BYTES_READ",
        "BYTES_WRITTEN",
        "COMBINE_INPUT_RECORDS",
        "COMBINE_OUTPUT_RECORDS",
        "CPU_MILLISECONDS",
        "DATA_LOCAL_MAPS",
        "MAP_INPUT_RECORDS",
        "MAP_OUTPUT_BYTES",
        "MAP_OUTPUT_MATERIALIZED_BYTES",
        "MAP_OUTPUT_RECORDS",
        "MAP_PHYSICAL_MEMORY_BYTES_MAX",
        "NUM_FAILED_MAPS",
        "NUM_FAILED_REDUCES",
        "NUM_KILLED_MAPS",
        "NUM_KILLED_REDUCES",
        "PHYSICAL_MEMORY_BYTES",
        "RACK_LOCAL_MAPS",
        "REDUCE_INPUT_GROUPS",
        "REDUCE_INPUT_RECORDS",
        "REDUCE_OUTPUT_RECORDS",
        "REDUCE_PHYSICAL_MEMORY_BYTES_MAX",
        "REDUCE_SHUFFLE_BYTES",
        "SHUFFLED_MAPS",
        "SPILLED_RECORDS",
        "TOTAL_LAUNCHED_MAPS",
        "TOTAL_LAUNCHED_REDUCES",
    ];

    /// As much of a counter's name as is kept.
    pub fn cut(name: &str) -> &str {
        const NAME_BYTES: usize = 192;
        &name[..name.floor_char_boundary(NAME_BYTES)]
    }

    /// Why a job with more than `limit` counters of its own fails.
    pub fn too_many(limit: usize) -> Error {
        let cause = format!(
            "the job has more than {limit} counters, which is {}",
            settings::COUNTER_LIMIT.key
        );
        Error::new(crate::ErrorKind::LimitExceeded, "", cause)
    }

    /// As in Hadoop, a counter whose name ends in `_MAX` keeps the largest amount and not the sum.
    pub fn add(&mut self, name: &str, amount: i64) {
        match self.values.get_mut(name) {
            Some(largest) if name.ends_with("_MAX") => *largest = amount.max(*largest),
            Some(total) => *total = total.saturating_add(amount),
            None => drop(self.values.insert(name.into(), amount)),
        }
    }

    /// 0 for a counter that nothing was added to.
    pub fn get(&self, name: &str) -> i64 {
        self.values.get(name).copied().unwrap_or(0)
    }
}

impl AttemptEnd {
    pub fn failed(cause: impl fmt::Display) -> Self {
        let failure = AttemptFailure { cause: cause.to_string(), log: String::new() };
        attempt_end::Outcome::Failed(failure).into()
    }

    pub fn interrupted() -> Self {
        attempt_end::Outcome::Interrupted(crate::wire::Nothing {}).into()
    }
}

impl From<attempt_end::Outcome> for AttemptEnd {
    fn from(outcome: attempt_end::Outcome) -> Self {
        Self { outcome: Some(outcome) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_spelt_as_hadoop_spells_them() {
        let job: JobId = "job_1700000000000_0012".parse().unwrap();
        assert_eq!(job.to_string(), "job_1700000000000_0012");
        let attempt = AttemptId { phase: Phase::Map.into(), task: 7, number: 0 };
        assert_eq!(attempt.name(job), "attempt_1700000000000_0012_m_000007_0");
        assert_eq!(AttemptId::parse(job, &attempt.name(job)), Ok(attempt));
        assert_eq!(AttemptId::parse(job, "m_7_0"), Ok(attempt));
        assert!(AttemptId::parse(job, "attempt_1700000000000_0013_m_000007_0").is_err());
        assert!("job_12".parse::<JobId>().is_err());
    }
}
