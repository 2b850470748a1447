//! Decides what is wrong with a cluster, and what to do about it.

use dfs_client::{Duty, GatewayStatus, NamenodeStatus, NodeStatus, Trouble};
use dfs_views::cluster::{Space, failed_directories};
use serde::Serialize;

/// A datanode with less than this part of its space free is nearly full.
const LOW_SPACE_PARTS: u64 = 10;

pub struct Survey {
    pub namenodes: Vec<NamenodeStatus>,
    pub datanodes: Vec<NodeStatus>,
    pub gateways: Vec<GatewayStatus>,
    /// Only the superuser is told.
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Data cannot be read, or cannot be written.
    Critical,
    Warning,
    Note,
}

#[derive(Serialize)]
pub struct Finding {
    severity: Severity,
    title: String,
    detail: String,
    fixes: Vec<Fix>,
}

#[derive(Serialize)]
struct Fix {
    purpose: &'static str,
    command: String,
}

impl Severity {
    fn finding(self, title: impl Into<String>, detail: impl Into<String>) -> Finding {
        Finding { severity: self, title: title.into(), detail: detail.into(), fixes: Vec::new() }
    }
}

impl Finding {
    fn fix(mut self, purpose: &'static str, command: impl Into<String>) -> Self {
        self.fixes.push(Fix { purpose, command: command.into() });
        self
    }

    fn fix_on_host(self) -> Self {
        self.fix("On its host, under systemd", "systemctl start dfs")
            .fix("If it is running, find the fault", "dfs doctor")
    }

    fn fix_with_datanode(self) -> Self {
        let command = "dfs datanode --dir DIR --join NAMENODE --secret-file join-secret";
        self.fix("Add a datanode", command)
    }
}

impl Survey {
    /// The worst first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut all = Vec::new();
        if self.writable() == 0 {
            let detail = "Nothing can be written, and no job can run.";
            let finding = Severity::Critical.finding("No datanode is in service", detail);
            all.push(finding.fix("See why", "dfs admin datanodes").fix_with_datanode());
        }
        all.extend(self.namenodes.iter().filter(|it| !it.live).map(|it| self.silent_namenode(it)));
        all.extend(self.datanodes.iter().flat_map(|it| of_datanode(it, &self.handle(it))));
        all.extend(self.trouble.iter().flat_map(|trouble| self.of_blocks(trouble)));
        if self.gateways.iter().any(|gateway| gateway.trusts_user_name) {
            let detail = "Whoever reaches it can act as anyone. That suits a test cluster; \
                          otherwise restart it without --trust-user-name.";
            all.push(Severity::Note.finding("A gateway believes user names", detail));
        }
        all.sort_by_key(|finding| finding.severity);
        all
    }

    fn writable(&self) -> usize {
        self.datanodes.iter().filter(|it| it.live && it.duty() == Duty::InService).count()
    }

    /// What commands call a datanode: its name, unless a shell or `dfs admin` could misread that.
    fn handle(&self, status: &NodeStatus) -> String {
        let name = &status.name;
        let is_plain = name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
        let namesakes = self.datanodes.iter().filter(|it| it.name == *name || it.rack == *name);
        if is_plain && namesakes.count() == 1 {
            return name.clone();
        }
        status.node.as_ref().map_or(0, |node| node.id).to_string()
    }

    fn silent_namenode(&self, member: &NamenodeStatus) -> Finding {
        let voters = self.namenodes.iter().filter(|it| it.voter);
        let (live, all) = (voters.clone().filter(|it| it.live).count(), voters.count());
        let margin = if live <= all / 2 + 1 { " One more failure stops the cluster." } else { "" };
        let detail =
            format!("{live} of {all} members answer.{margin} Start it, and it catches up.");
        let title = format!("The namenode at {} does not answer", member.address);
        let finding = Severity::Warning.finding(title, detail);
        let finding = if is_loopback(&member.address) {
            finding.fix("In a local cluster, start it", "dfs cluster start")
        } else {
            finding.fix_on_host()
        };
        finding.fix("If it is gone for good", format!("dfs admin remove-namenode {}", member.id))
    }

    fn of_blocks(&self, trouble: &Trouble) -> Vec<Finding> {
        let mut all = Vec::new();
        let mut add = |count: u64, severity: Severity, what: [&str; 2], detail: &str| {
            if count > 0 {
                let title = format!("{count} {}", what[usize::from(count > 1)]);
                all.push(severity.finding(title, detail).fix("Name the files", "dfs admin fsck"));
            }
        };
        add(
            trouble.missing_blocks,
            Severity::Critical,
            ["block is missing", "blocks are missing"],
            "No datanode that answers has a good replica, so some files cannot be read. Bring \
             back the datanodes that fsck names, or delete those files.",
        );
        add(
            trouble.corrupt_replicas,
            Severity::Warning,
            ["replica is corrupt", "replicas are corrupt"],
            "No reader gets damaged bytes, and they are replaced from a good replica. If this \
             keeps happening on one datanode, replace its disk.",
        );
        add(
            trouble.under_replicated_blocks,
            Severity::Warning,
            ["block has too few replicas", "blocks have too few replicas"],
            &format!(
                "They are copied by themselves, except that a file cannot have more replicas \
                 than there are datanodes in service, now {}. If the count stays, add a \
                 datanode or lower the replication with dfs -setrep.",
                self.writable()
            ),
        );
        if trouble.braked {
            let detail =
                "Until that is accepted, no space is freed and no file can be appended to.";
            let finding = Severity::Warning.finding("The namespace was restored", detail);
            let finding = finding.fix("Check the files", "dfs admin fsck");
            all.push(finding.fix("Keep it", "dfs admin accept-restore"));
        }
        all
    }
}

fn of_datanode(status: &NodeStatus, handle: &str) -> Vec<Finding> {
    let (node, name) = (status.node.clone().unwrap_or_default(), &status.name);
    let retire = format!("dfs admin decommission {handle}");
    let recommission = format!("dfs admin recommission {handle}");
    let mut all = Vec::new();
    match status.duty() {
        _ if status.is_decommissioned() => return all,
        Duty::Decommission => {
            let detail =
                format!("Blocks still to move: {}. Keep it running.", status.blocks_held());
            let finding = Severity::Note.finding(format!("{name} is being retired"), detail);
            all.push(finding.fix("Wait for that", &retire).fix("Call it off", recommission));
        }
        Duty::Maintenance => {
            let detail = "It gets no new blocks, and its replicas count even while it is away.";
            let finding = Severity::Note.finding(format!("{name} is in maintenance"), detail);
            all.push(finding.fix("Put it back in service", recommission));
        }
        Duty::InService if !status.live => {
            let detail = format!(
                "It was last at {}. Start it again; meanwhile its blocks are copied to any other \
                 datanodes that can take them.",
                node.address
            );
            let finding = Severity::Warning.finding(format!("{name} does not answer"), detail);
            let finding = if handle.starts_with("datanode-") && is_loopback(&node.address) {
                finding.fix("In a local cluster", format!("dfs cluster restart {handle}"))
            } else {
                finding.fix_on_host()
            };
            all.push(finding.fix("If it is gone for good", &retire));
        }
        Duty::InService => {}
    }
    if !status.live {
        return all;
    }
    for directory in failed_directories(status) {
        let detail = format!("{directory}. Mend or replace it, and it is taken back by itself.");
        let finding = Severity::Warning.finding(format!("A disk of {name} has failed"), detail);
        all.push(finding.fix("Before a reboot", format!("dfs admin maintenance {handle}")));
    }
    let space = Space::of([status]);
    if space.remaining < space.capacity / LOW_SPACE_PARTS {
        let percent = 100.0 * space.remaining as f64 / space.capacity as f64;
        let detail = format!("{percent:.1}% of its space is free, whatever has used the rest.");
        let finding = Severity::Warning.finding(format!("{name} is nearly full"), detail);
        all.push(finding.fix("See what is large", "dfs -du -h /").fix_with_datanode());
    }
    all
}

fn is_loopback(address: &str) -> bool {
    address.parse::<std::net::SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
}

#[cfg(test)]
mod tests {
    use dfs_protocol::wire::{NodeAddress, Usage};

    use super::*;

    fn datanode(id: u64, change: impl FnOnce(&mut NodeStatus, &mut Usage)) -> NodeStatus {
        let node = NodeAddress { id, address: "127.0.0.1:1".into() };
        let mut usage = Usage { capacity: 1000, available: 500, ..Usage::default() };
        let (node, name) = (Some(node), format!("datanode-{id}; reboot"));
        let mut status = NodeStatus { node, name, live: true, ..NodeStatus::default() };
        change(&mut status, &mut usage);
        NodeStatus { usage: Some(usage), ..status }
    }

    fn findings(datanodes: Vec<NodeStatus>, trouble: Trouble) -> Vec<Finding> {
        let (namenodes, gateways) = Default::default();
        Survey { namenodes, datanodes, gateways, trouble: Some(trouble) }.findings()
    }

    #[test]
    fn a_retired_datanode_that_is_switched_off_is_no_trouble() {
        let retired = datanode(2, |it, _| (it.live, it.duty) = (false, Duty::Decommission.into()));
        assert!(findings(vec![datanode(1, |_, _| {}), retired], Trouble::default()).is_empty());
    }

    #[test]
    fn the_worst_comes_first_and_each_has_a_command_that_is_safe_to_paste() {
        let datanodes = vec![
            datanode(1, |it, _| it.set_duty(Duty::Maintenance)),
            datanode(2, |it, _| it.live = false),
            datanode(3, |_, usage| usage.available = 49),
            datanode(4, |_, usage| usage.failed_directories.push("/disk: gone".into())),
        ];
        let found = findings(datanodes, Trouble { missing_blocks: 1, ..Trouble::default() });
        let titles = found.iter().map(|it| it.title.replace("; reboot", "")).collect::<Vec<_>>();
        let expected = [
            "1 block is missing",
            "datanode-2 does not answer",
            "datanode-3 is nearly full",
            "A disk of datanode-4 has failed",
            "datanode-1 is in maintenance",
        ];
        assert_eq!(titles, expected);
        assert!(found.iter().all(|it| !it.fixes.is_empty()));
        assert!(found.iter().flat_map(|it| &it.fixes).all(|fix| !fix.command.contains("reboot")));
    }
}
