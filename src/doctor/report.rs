//! What was checked and what was found, for people and as JSON.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde_json::{Value, json};

use super::problems::Problem;

/// The most places that the text lists for one problem. JSON has them all.
const SHOWN_PLACES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Config,
    Nodes,
    Tcp,
    Udp,
    Mtu,
    Buffers,
    Clocks,
    Disks,
    Files,
    Versions,
    Sandbox,
    Blocks,
}

/// Each with its name, and what it looks at.
const CHECKS: [(Check, &str, &str); 12] = [
    (Check::Config, "config", "client.toml and its token"),
    (Check::Nodes, "nodes", "nodes that answer"),
    (Check::Tcp, "tcp", "paths to namenodes"),
    (Check::Udp, "udp", "paths to datanodes"),
    (Check::Mtu, "mtu", "packet sizes on those paths"),
    (Check::Buffers, "buffers", "UDP socket buffers"),
    (Check::Clocks, "clocks", "clocks"),
    (Check::Disks, "disks", "directories"),
    (Check::Files, "files", "limits on open files"),
    (Check::Versions, "versions", "versions of dfs"),
    (Check::Sandbox, "sandbox", "sandboxes for tasks"),
    (Check::Blocks, "blocks", "the replicas of all files"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Default)]
pub struct Report {
    /// How many things each check has looked at.
    examined: BTreeMap<Check, usize>,
    /// Each problem once, with every node that has it and the details there.
    findings: Vec<(&'static Problem, Vec<(String, String)>)>,
}

impl Report {
    pub fn examine(&mut self, check: Check) {
        *self.examined.entry(check).or_default() += 1;
    }

    pub fn find(&mut self, problem: &'static Problem, node: &str, detail: impl Display) {
        let place = (node.into(), detail.to_string());
        match self.findings.iter_mut().find(|(known, _)| *known == problem) {
            Some((_, places)) => places.push(place),
            None => self.findings.push((problem, vec![place])),
        }
        self.findings.sort_by_key(|(it, _)| (std::cmp::Reverse(it.severity), it.check));
    }

    /// Of one check's findings, or of all.
    pub fn worst(&self, check: Option<Check>) -> Option<Severity> {
        let problems = self.findings.iter().map(|(problem, _)| problem);
        problems
            .filter(|it| check.is_none_or(|check| check == it.check))
            .map(|it| it.severity)
            .max()
    }

    fn status(&self, check: Check) -> &'static str {
        match self.worst(Some(check)) {
            None if !self.examined.contains_key(&check) => "skipped",
            worst => word(worst),
        }
    }

    pub fn json(&self) -> Value {
        let checks = CHECKS.map(|(check, name, _)| {
            let examined = self.examined.get(&check).unwrap_or(&0);
            (name.to_owned(), json!({ "status": self.status(check), "examined": examined }))
        });
        let findings = self.findings.iter().map(|(problem, places)| {
            let places =
                places.iter().map(|(node, detail)| json!({ "node": node, "detail": detail }));
            json!({
                "id": problem.id.to_lowercase(),
                "check": CHECKS[problem.check as usize].1,
                "severity": word(Some(problem.severity)),
                "problem": problem.what,
                "fix": problem.fix,
                "where": places.collect::<Value>(),
            })
        });
        json!({
            "status": word(self.worst(None)),
            "checks": checks.into_iter().collect::<Value>(),
            "findings": findings.collect::<Value>(),
        })
    }
}

fn word(severity: Option<Severity>) -> &'static str {
    match severity {
        None => "ok",
        Some(Severity::Warning) => "warning",
        Some(Severity::Error) => "error",
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (check, name, subject) in CHECKS {
            let count = self.examined.get(&check).filter(|count| **count > 1);
            let count = count.map(|count| format!(" ({count})")).unwrap_or_default();
            writeln!(f, "{:8} {name:9} {subject}{count}", self.status(check))?;
        }
        for (problem, places) in &self.findings {
            writeln!(f, "\n{}: {}", word(Some(problem.severity)), problem.what)?;
            for (node, detail) in places.iter().take(SHOWN_PLACES) {
                // Paths and causes come from other hosts, and must not steer the terminal.
                writeln!(f, "  {}", format!("{node}: {detail}").replace(char::is_control, " "))?;
            }
            if places.len() > SHOWN_PLACES {
                writeln!(f, "  and {} more, which --json lists", places.len() - SHOWN_PLACES)?;
            }
            writeln!(f, "  Fix: {}", problem.fix)?;
        }
        let count = |wanted| self.findings.iter().filter(|(it, _)| it.severity == wanted).count();
        match (count(Severity::Error), count(Severity::Warning)) {
            (0, 0) => write!(f, "\nNothing is wrong."),
            (errors, warnings) => write!(f, "\nErrors: {errors}. Warnings: {warnings}."),
        }
    }
}
