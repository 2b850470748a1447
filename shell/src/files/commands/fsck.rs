//! `fsck`: which files are at risk, and why. It is also `dfs admin fsck` and `hdfs fsck`.

use std::collections::HashMap;

use dfs_client::{BlockHealth, DfsPath, FileHealth, NodeStatus, Trouble};
use dfs_views::cluster::trouble_json;
use serde_json::{Value, json};

use crate::files::paths::Item;
use crate::files::spec::{Effect, Flag, MANY, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell};
use crate::health::trees;

/// `--json` names no more files than this, so that its one object stays small.
const LISTED_FILES: usize = 1000;

pub const FSCK: Spec = Spec {
    name: "fsck",
    summary: "Say which files are at risk, and why. The status is 1 if a block cannot be read.",
    example: "/data -files -blocks",
    flags: &[
        Flag("-files", "Show the healthy files too."),
        Flag("-blocks", "Show every file's blocks."),
        Flag("-locations", "Show every block's datanodes."),
        Flag("-racks", "Show their racks too."),
        Flag("-list-corruptfileblocks", "Only list the missing blocks, each with its file."),
        Flag("--json", "Print one object, with the counts and the files at risk."),
    ],
    operands: ("[<path> ...]", 0..=MANY),
    syntax: Syntax::FlagsAnywhere,
    effect: Effect::Reads,
    run: |shell, args| Box::pin(fsck(shell, args)),
};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Detail {
    Json,
    MissingBlocks,
    Risks,
    Files,
    Blocks,
    Locations,
    Racks,
}

#[derive(Default)]
struct Tally {
    files: u64,
    bytes: u64,
    blocks: u64,
    files_at_risk: u64,
    trouble: Trouble,
    listed: Vec<Value>,
    addresses: HashMap<u64, String>,
}

async fn fsck(shell: &Shell, args: &Arguments) -> Outcome {
    let (detail, mut tally) = (detail(args)?, Tally::default());
    let (patterns, mut was_checked) = (args.operands_or("/"), false);
    let check = async |item: Item| {
        let label = |status: NodeStatus| {
            let node = status.node?;
            let rack = if detail == Detail::Racks { status.rack + "/" } else { String::new() };
            Some((node.id, format!("{rack}{} ({})", node.address, status.name)))
        };
        let dfs = item.cluster()?;
        tally.addresses = dfs.datanodes().await?.into_iter().filter_map(label).collect();
        for top in trees(dfs, item.path()).await? {
            let mut files = dfs.check_files(&top);
            while let Some(next) = files.next().await {
                let Some((path, file)) = shell.survive(next)? else { continue };
                // Of a tree that was not named, only the files at risk are shown and counted.
                if top == *item.path() || file.blocks.iter().any(BlockHealth::is_in_trouble) {
                    tally.add(&path, &file);
                    shell.console.print(tally.describe(&path, &file, detail))?;
                }
            }
        }
        was_checked = true;
        Ok(())
    };
    shell.each(&patterns, check).await?;
    // What could not be looked at must not pass for healthy.
    let is_complete = was_checked && !shell.console.has_failed();
    if tally.trouble.missing_blocks > 0 {
        shell.console.set_status(1);
    }
    let status = match tally.trouble.missing_blocks {
        0 if is_complete => "HEALTHY",
        0 => "INCOMPLETE",
        _ => "CORRUPT",
    };
    Ok(shell.console.print(match detail {
        _ if !was_checked => String::new(),
        Detail::Json => format!("{:#}\n", tally.json(status)),
        Detail::MissingBlocks => String::new(),
        _ => tally.summary(&patterns.join(" "), status),
    })?)
}

fn detail(args: &Arguments) -> Outcome<Detail> {
    let levels = [
        ("-racks", Detail::Racks),
        ("-locations", Detail::Locations),
        ("-blocks", Detail::Blocks),
        ("-files", Detail::Files),
    ];
    let (flag, level) = levels.into_iter().find(|it| args.has(it.0)).unwrap_or(("", Detail::Risks));
    Ok(match args.one_of(&["--json", "-list-corruptfileblocks", flag])? {
        Some("--json") => Detail::Json,
        Some("-list-corruptfileblocks") => Detail::MissingBlocks,
        _ => level,
    })
}

impl Tally {
    fn add(&mut self, path: &DfsPath, file: &FileHealth) {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(file.length);
        self.blocks += file.blocks.len() as u64;
        file.blocks.iter().for_each(|block| self.trouble.count(block));
        let troubled = || file.blocks.iter().filter(|block| block.is_in_trouble());
        let Some(worst) = troubled().min_by_key(|block| block.live.len()) else { return };
        self.files_at_risk += 1;
        if self.listed.len() < LISTED_FILES {
            self.listed.push(json!({
                "path": path.as_str(), "blocks_at_risk": troubled().count(),
                "fewest_replicas": worst.live.len(), "reason": self.reason(worst),
            }));
        }
    }

    fn describe(&self, path: &DfsPath, file: &FileHealth, detail: Detail) -> String {
        let mut lines = String::new();
        if detail >= Detail::Files {
            let FileHealth { length, replication, blocks, .. } = file;
            let open = if file.has_writer { ", OPENFORWRITE" } else { "" };
            let state =
                if blocks.iter().any(BlockHealth::is_in_trouble) { "AT RISK" } else { "OK" };
            lines += &format!(
                "{path} {length} bytes, replicated: replication={replication}, {} block(s){open}:  {state}\n",
                blocks.len()
            );
        }
        for (index, block) in file.blocks.iter().enumerate() {
            let id = block.id.unwrap_or_default();
            if detail >= Detail::Blocks {
                lines +=
                    &format!("{index}. {id} len={} Live_repl={}", block.length, block.live.len());
                if detail >= Detail::Locations {
                    lines += &format!("  [{}]", self.names(&block.live));
                }
                lines += "\n";
            }
            if detail >= Detail::Risks && block.is_in_trouble() {
                lines += &format!("{path}: {}\n", self.reason(block));
            } else if detail == Detail::MissingBlocks && block.is_missing() {
                lines += &format!("{id}\t{path}\n");
            }
        }
        lines
    }

    fn reason(&self, block: &BlockHealth) -> String {
        let (id, live) = (block.id.unwrap_or_default(), block.live.len());
        let mut reason = match live {
            0 => format!("MISSING {id}"),
            _ => format!("{id} has {live} of {} replicas", block.replication),
        };
        if !block.silent.is_empty() {
            reason += &format!("; no answer from {}", self.names(&block.silent));
        }
        if !block.corrupt.is_empty() {
            reason += &format!("; corrupt on {}", self.names(&block.corrupt));
        }
        if block.replication as usize > self.addresses.len() {
            reason += &format!("; the cluster has {} datanode(s)", self.addresses.len());
        } else if block.silent.is_empty() && block.corrupt.is_empty() {
            reason += if live == 0 { "; no datanode has it" } else { "; it is yet to be copied" };
        }
        reason
    }

    fn names(&self, nodes: &[u64]) -> String {
        let name = |id| self.addresses.get(id).cloned().unwrap_or_else(|| format!("datanode {id}"));
        nodes.iter().map(name).collect::<Vec<_>>().join(", ")
    }

    fn json(self, status: &str) -> Value {
        let mut object = trouble_json(self.trouble);
        object["status"] = status.to_lowercase().into();
        object["files"] = self.files.into();
        object["bytes"] = self.bytes.into();
        object["blocks"] = self.blocks.into();
        object["files_at_risk"] = self.files_at_risk.into();
        object["at_risk"] = self.listed.into();
        object
    }

    fn summary(&self, path: &str, status: &str) -> String {
        let Self { files, bytes, blocks, files_at_risk, .. } = self;
        let Trouble { missing_blocks, under_replicated_blocks, corrupt_replicas, .. } =
            self.trouble;
        format!(
            "
Status: {status}
 Total size:\t{bytes} B
 Total files:\t{files}
 Total blocks:\t{blocks}
 Files at risk:\t{files_at_risk}
 Under-replicated blocks:\t{under_replicated_blocks}
 Missing blocks:\t{missing_blocks}
 Corrupt replicas:\t{corrupt_replicas}

The filesystem under path '{path}' is {status}
"
        )
    }
}
