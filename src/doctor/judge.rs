//! Finds the problems in what the nodes have reported. It does no I/O.

use std::collections::BTreeMap;

use dfs_protocol::wire::{Checkup, DiskState, Probe, Role};

use super::gather::Subject;
use super::problems::*;
use super::report::{Check, Report};

const MIB: u64 = 1 << 20;
const AMPLE_BUFFER: u64 = 4 * MIB;
const AMPLE_FILES: u64 = 16 << 10;
const FULL_DISK: u64 = 64 * MIB;
const CLOCK_DRIFT_MS: u64 = 2_000;
const CLOCK_WRONG_MS: u64 = 300_000;
/// QUIC's smallest packet, in IPv6.
const LEAST_MTU: u32 = 1248;
/// Below what the usual tunnels leave of Ethernet's 1500.
const AMPLE_MTU: u32 = 1400;
/// QUIC's search for the MTU stops this near to it.
const MTU_PRECISION: u32 = 64;
/// By the numbers that `statfs` gives.
const DOUBTFUL_FILE_SYSTEMS: [(u64, &str); 8] = [
    (0x0102_1994, "tmpfs"),
    (0x8584_58f6, "ramfs"),
    (0x794c_7630, "a container's overlay"),
    (0x6969, "NFS"),
    (0xff53_4d42, "CIFS"),
    (0xfe53_4d42, "SMB"),
    (0x6573_5546, "FUSE"),
    (0x0102_1997, "9p"),
];

pub fn all(subjects: &[Subject], report: &mut Report) {
    let answering: Vec<_> =
        subjects.iter().filter_map(|it| Some((it, it.facts.checkup.as_ref()?))).collect();
    for subject in subjects.iter().filter(|it| is_silent(it)) {
        report.find(SILENT_NODE, &subject.label, "it is stopped, frozen or cut off");
    }
    for (subject, checkup) in &answering {
        process(subject, checkup, report);
        checkup.disks.iter().for_each(|it| disk(&subject.label, it, report));
    }
    paths(subjects, &answering, report);
    if answering.len() > 1 {
        agreement(&answering, report);
    }
}

fn is_silent(subject: &Subject) -> bool {
    subject.facts.checkup.is_none() && !subject.facts.may_be_away
}

fn process(Subject { label, role, .. }: &Subject, checkup: &Checkup, report: &mut Report) {
    if role.is_some() {
        report.examine(Check::Nodes);
    }
    checkup.obstacles.iter().for_each(|obstacle| report.find(NOT_READY, label, obstacle));

    let &Checkup { receive_buffer, send_buffer, open_files, open_file_limit, .. } = checkup;
    // A namenode uses no UDP.
    if *role != Some(Role::Namenode) && receive_buffer > 0 {
        report.examine(Check::Buffers);
        if receive_buffer.min(send_buffer) < AMPLE_BUFFER {
            let detail = format!("{receive_buffer} bytes to receive, {send_buffer} to send");
            report.find(SMALL_BUFFERS, label, detail);
        }
    }
    if open_file_limit > 0 {
        report.examine(Check::Files);
        let detail = format!("{open_files} are open, of {open_file_limit}");
        if open_files >= open_file_limit - open_file_limit / 10 {
            report.find(FILE_LIMIT_REACHED, label, detail);
        } else if open_file_limit < AMPLE_FILES {
            report.find(FILE_LIMIT_LOW, label, detail);
        }
    }
    match &checkup.sandbox {
        Some(sandbox) => {
            report.examine(Check::Sandbox);
            let landlock = if sandbox.has_landlock { "available" } else { "missing" };
            let namespaces = Some(&*sandbox.namespace_failure).filter(|cause| !cause.is_empty());
            let namespaces = namespaces.unwrap_or("available, but tasks would run as root");
            if !sandbox.confines {
                report.find(
                    NO_SANDBOX,
                    label,
                    format!("Landlock: {landlock}; namespaces: {namespaces}"),
                );
            }
        }
        None if *role == Some(Role::Datanode) && checkup.obstacles.is_empty() => {
            report.find(NO_WORKER, label, "its worker has not started");
        }
        None => {}
    }
}

fn disk(label: &str, disk: &DiskState, report: &mut Report) {
    report.examine(Check::Disks);
    let DiskState { path, capacity, available, file_system, failure } = disk;
    let room = format!("{path} has {} MiB free, of {}", available / MIB, capacity / MIB);
    if !failure.is_empty() {
        report.find(DISK_FAILED, label, format!("{path}: {failure}"));
    } else if *available < FULL_DISK.min(capacity / 10) {
        report.find(DISK_FULL, label, room);
    } else if *available < capacity / 10 {
        report.find(DISK_NEARLY_FULL, label, room);
    }
    if let Some((_, name)) = DOUBTFUL_FILE_SYSTEMS.iter().find(|(id, _)| id == file_system) {
        report.find(DISK_NOT_DURABLE, label, format!("{path} is on {name}"));
    }
}

/// Paths to a silent node are left out: they would only say again that it is silent.
fn paths(subjects: &[Subject], answering: &[(&Subject, &Checkup)], report: &mut Report) {
    let targets = subjects.iter().filter(|it| !is_silent(it));
    let targets: BTreeMap<_, _> =
        targets.filter_map(|it| Some((it.facts.node.as_ref()?.id, &it.label))).collect();
    for (source, checkup) in answering {
        let kinds = [
            (Check::Tcp, TCP_BLOCKED, &checkup.namenodes),
            (Check::Udp, UDP_BLOCKED, &checkup.datanodes),
        ];
        for (check, problem, probes) in kinds {
            for (probe, target) in probes.iter().filter_map(|it| Some((it, targets.get(&it.node)?)))
            {
                report.examine(check);
                let is_mtu_to_blame = mtu(&source.label, target, probe, report);
                if !probe.failure.is_empty() && !is_mtu_to_blame {
                    report.find(
                        problem,
                        target,
                        format!("from {}: {}", source.label, probe.failure),
                    );
                }
            }
        }
    }
}

/// Returns whether the path is too narrow to be used at all.
fn mtu(source: &str, target: &str, probe: &Probe, report: &mut Report) -> bool {
    let route = probe.route_mtu;
    if route == 0 {
        return false;
    }
    report.examine(Check::Mtu);
    let detail = format!("to {target}, the route allows {route} bytes");
    let is_too_small = route < LEAST_MTU && !probe.failure.is_empty();
    match probe.narrowed_mtu {
        _ if is_too_small => report.find(MTU_TOO_SMALL, source, detail),
        Some(passing) if passing.saturating_add(MTU_PRECISION) < route => {
            report.find(MTU_MISMATCH, source, format!("{detail}, but only {passing} got through"));
        }
        _ if route < AMPLE_MTU => report.find(MTU_SMALL, source, detail),
        _ => {}
    }
    is_too_small
}

/// Each is held against the median, so that a leader that is the odd one out is the one named.
fn agreement(answering: &[(&Subject, &Checkup)], report: &mut Report) {
    let usual_ms = median(answering.iter().map(|(subject, _)| subject.facts.clock_ahead_ms));
    let usual_version = median(answering.iter().map(|(_, checkup)| &checkup.version));
    for (Subject { label, facts, .. }, Checkup { version, .. }) in answering {
        report.examine(Check::Clocks);
        let off_ms = facts.clock_ahead_ms.abs_diff(usual_ms);
        if off_ms >= CLOCK_DRIFT_MS {
            let way = if facts.clock_ahead_ms > usual_ms { "ahead" } else { "behind" };
            let problem = if off_ms >= CLOCK_WRONG_MS { CLOCK_WRONG } else { CLOCK_DRIFT };
            report.find(problem, label, format!("about {} s {way}", (off_ms as f64 / 1e3).round()));
        }
        report.examine(Check::Versions);
        if version != usual_version {
            report.find(
                MIXED_VERSIONS,
                label,
                format!("{version}, where others have {usual_version}"),
            );
        }
    }
}

fn median<T: Ord>(values: impl Iterator<Item = T>) -> T {
    let mut values: Vec<_> = values.collect();
    values.sort();
    values.swap_remove(values.len() / 2)
}

#[cfg(test)]
mod tests {
    use dfs_protocol::wire::{ExaminedNode, NodeAddress};

    use super::*;

    /// Each finding's id and first place, among three healthy gateways of which `spoil` gets the first.
    fn found(spoil: impl Fn(&mut Checkup, &mut i64)) -> Vec<String> {
        let gateway = |id| {
            let (mut checkup, mut clock_ahead_ms) =
                (Checkup { version: "1.0".into(), ..<_>::default() }, 0);
            if id == 0 {
                spoil(&mut checkup, &mut clock_ahead_ms);
            }
            let node = Some(NodeAddress { id, ..<_>::default() });
            let facts =
                ExaminedNode { node, checkup: Some(checkup), clock_ahead_ms, ..<_>::default() };
            Subject { label: id.to_string(), role: Some(Role::Gateway), facts }
        };
        let mut report = Report::default();
        all(&[0, 1, 2].map(gateway), &mut report);
        let show = |it: &serde_json::Value| format!("{} {}", it["id"], it["where"][0]["node"]);
        report.json()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| show(it).replace('"', ""))
            .collect()
    }

    #[test]
    fn each_fault_is_laid_at_the_right_door() {
        assert_eq!(found(|_, _| ()), [""; 0]);
        assert_eq!(found(|it, _| it.version = "2.0".into()), ["mixed_versions 0"]);
        assert_eq!(found(|_, ahead| *ahead = -3_000), ["clock_drift 0"]);
        assert_eq!(found(|_, ahead| *ahead = i64::MIN), ["clock_wrong 0"]);
        assert_eq!(found(|it, _| it.receive_buffer = 212_992), ["small_buffers 0"]);
        let files = found(|it, _| (it.open_files, it.open_file_limit) = (95, 100));
        assert_eq!(files, ["file_limit_reached 0"]);

        let on_disk = |available, file_system| {
            let disk = DiskState { capacity: 100 << 30, available, file_system, ..<_>::default() };
            found(|it, _| it.disks.push(disk.clone()))
        };
        assert_eq!(on_disk(1 << 20, 0x6969), ["disk_full 0", "disk_not_durable 0"]);
        assert_eq!(on_disk(9 << 30, 0xef53), ["disk_nearly_full 0"]);

        let on_path = |route_mtu, narrowed_mtu, failure: &str| {
            let probe = Probe { node: 1, failure: failure.into(), route_mtu, narrowed_mtu };
            found(|it, _| it.datanodes.push(probe.clone()))
        };
        assert_eq!(on_path(1500, Some(1490), ""), [""; 0]);
        assert_eq!(on_path(1500, None, "no answer"), ["udp_blocked 1"]);
        assert_eq!(on_path(1000, None, "no answer"), ["mtu_too_small 0"]);
        assert_eq!(on_path(1280, None, ""), ["mtu_small 0"]);
        assert_eq!(on_path(9000, Some(1490), ""), ["mtu_mismatch 0"]);
    }
}
