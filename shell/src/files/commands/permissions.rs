//! `chmod`, `chown`, `chgrp` and `setrep`.

use std::time::{Duration, Instant};

use dfs_client::{Attributes, Error, FileStatus, Result};
use dfs_protocol::limits;

use super::mode::ModeChange;
use crate::files::arguments::number;
use crate::files::paths::Item;
use crate::files::spec::{Effect, Flag, MANY, RECURSIVE, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell, usage};

const REPLICA_POLL: Duration = Duration::from_millis(100);
/// How long `setrep -w` waits without any block getting nearer.
const REPLICA_PATIENCE: Duration = Duration::from_secs(600);

pub const CHMOD: Spec = Spec {
    name: "chmod",
    summary: "Change modes: 750, 1777, or letters as in u+rwX,go=r,+t.\n\
              With no class, a change is for everyone, whatever the umask.",
    example: "-R g+rX /data",
    flags: &[RECURSIVE],
    operands: ("<mode> <path> ...", 2..=MANY),
    syntax: Syntax::DashedOperands,
    effect: Effect::Changes,
    run: |shell, args| Box::pin(chmod(shell, args)),
};

pub const CHOWN: Spec = Spec {
    name: "chown",
    summary: "Change the owner, the group or both.",
    example: "-R ann:analysts /data",
    operands: ("[<owner>][:[<group>]] <path> ...", 2..=MANY),
    syntax: Syntax::FlagsFirst,
    run: |shell, args| {
        let text = args.operands[0].trim();
        let (owner, group) = text.split_once(':').unwrap_or((text, ""));
        Box::pin(chown(shell, args, owner, group))
    },
    ..CHMOD
};

pub const CHGRP: Spec = Spec {
    name: "chgrp",
    summary: "Change the group.",
    example: "-R analysts /data",
    operands: ("<group> <path> ...", 2..=MANY),
    run: |shell, args| Box::pin(chown(shell, args, "", args.operands[0].trim())),
    ..CHOWN
};

pub const SETREP: Spec = Spec {
    name: "setrep",
    summary: "Set how many replicas the files at and below each path should have.",
    example: "-w 2 /data",
    flags: &[
        Flag("-R", "No effect: it always descends."),
        Flag("-w", "Wait until every block has that many."),
    ],
    operands: ("<replicas> <path> ...", 2..=MANY),
    run: |shell, args| Box::pin(setrep(shell, args)),
    ..CHOWN
};

async fn chmod(shell: &Shell, args: &Arguments) -> Outcome {
    let Some(change) = ModeChange::parse(&args.operands[0]) else {
        return usage(format!("mode '{}' does not match the expected pattern", args.operands[0]));
    };
    let new_mode = |status: &FileStatus| Attributes {
        mode: Some(change.applied_to(status)).filter(|mode| *mode != status.mode),
        ..Attributes::default()
    };
    change_all(shell, args, new_mode).await
}

async fn chown(shell: &Shell, args: &Arguments, owner: &str, group: &str) -> Outcome {
    let is_allowed = |next: char| next.is_alphanumeric() || "-_./@".contains(next);
    if !owner.chars().chain(group.chars()).all(is_allowed) || owner.len() + group.len() == 0 {
        return usage(format!("'{}' is not a valid owner or group", args.operands[0]));
    }
    let changed = |new: &str, old: &str| (!new.is_empty() && new != old).then(|| new.into());
    let new_names = |status: &FileStatus| Attributes {
        owner: changed(owner, &status.owner),
        group: changed(group, &status.group),
        ..Attributes::default()
    };
    change_all(shell, args, new_names).await
}

/// As in Hadoop, what needs no change needs no permission either.
async fn change_all(
    shell: &Shell,
    args: &Arguments,
    changes: impl Fn(&FileStatus) -> Attributes,
) -> Outcome {
    let change = async |item: &Item| match changes(&item.status) {
        none if none == Attributes::default() => Ok(()),
        some => item.fs.set_attributes(item.path(), some).await,
    };
    shell.each_reached(args, &args.operands[1..], change, Ok).await
}

async fn setrep(shell: &Shell, args: &Arguments) -> Outcome {
    let replicas: u32 = number(&args.operands[0], "the replication")?;
    if !(1..=limits::REPLICATION).contains(&replicas) {
        return usage(format!("replication must be from 1 to {}", limits::REPLICATION));
    }
    let announce = |line: String| {
        shell.console.announce(line);
        Ok(())
    };
    let set = async |item: &Item| {
        if item.status.is_directory {
            return Ok(String::new());
        }
        item.distributed()?.set_replication(item.path(), replicas).await?;
        Ok(format!("Replication {replicas} set: {}\n", item.shown))
    };
    let wait = async |item: &Item| {
        if item.status.is_directory || item.status.replication != replicas {
            return Ok(String::new());
        }
        wait_for_replicas(item, replicas as usize).await?;
        Ok(format!("Waiting for {} ... done\n", item.shown))
    };
    let tops = shell.expand_all(&args.operands[1..]).await?;
    for top in &tops {
        shell.each_below(top, &set, announce).await?;
    }
    for top in tops.iter().filter(|_| args.has("-w")) {
        if let Some(now) = shell.survive(top.fs.stat(top.path()).await)? {
            shell.each_below(&top.below(now), &wait, announce).await?;
        }
    }
    Ok(())
}

async fn wait_for_replicas(file: &Item, wanted: usize) -> Result<()> {
    let fs = file.distributed()?;
    let (mut nearest, mut since) = (usize::MAX, Instant::now());
    loop {
        let counts = fs.replica_counts(file.path()).await?;
        let distance = counts.iter().map(|count| count.abs_diff(wanted)).sum();
        if distance == 0 {
            return Ok(());
        } else if distance < nearest {
            (nearest, since) = (distance, Instant::now());
        }
        let live = match fs.cluster() {
            Some(client) => client.datanodes().await?.iter().filter(|node| node.live).count(),
            None => wanted,
        };
        if live < wanted {
            let cause = format!("Cannot reach {wanted} replicas on {live} live datanodes");
            return Err(Error::unavailable(&file.shown, cause));
        } else if since.elapsed() > REPLICA_PATIENCE {
            return Err(Error::unavailable(&file.shown, "Its replicas have stopped changing"));
        }
        tokio::time::sleep(REPLICA_POLL).await;
    }
}
