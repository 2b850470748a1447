//! `ls`. It streams, unless a flag asks for another order than by name.

use std::cmp::Reverse;

use dfs_client::{FileStatus, InodeId};
use futures_util::StreamExt;
use jiff::tz::TimeZone;

use crate::files::paths::Item;
use crate::files::spec::{Effect, Flag, JSON, MANY, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell};
use crate::format::{mode_text, status_json, time_text};

/// Entries that are read before any is printed, so that their columns line up.
const GROUP_ENTRIES: usize = 10_000;
/// The same with `-R`, where each level holds a group. It is Hadoop's number.
const RECURSIVE_GROUP_ENTRIES: usize = 100;

pub const LS: Spec = Spec {
    name: "ls",
    summary: "List files and directories, or the home directory.\n\
              The columns are mode, replicas, owner, group, size, time and path.",
    example: "-h /data",
    flags: &[
        Flag("-C", "Print only the paths."),
        Flag("-d", "Show a directory itself, not its entries."),
        Flag("-h", "Abbreviate sizes."),
        Flag("-q", "Print ? for each character that cannot be shown."),
        Flag("-R", "List everything below."),
        Flag("-t", "Sort by time, newest first."),
        Flag("-S", "Sort by size, largest first."),
        Flag("-r", "Reverse the order."),
        Flag("-u", "Show and sort by the time of access."),
        Flag("-e", "Add the erasure coding policy, which for every file is Replicated."),
        JSON,
    ],
    operands: ("[<path> ...]", 0..=MANY),
    syntax: Syntax::FlagsFirst,
    effect: Effect::Reads,
    run: |shell, args| Box::pin(ls(shell, args)),
};

async fn ls(shell: &Shell, args: &Arguments) -> Outcome {
    let widths = Widths { owner: 0, group: 0, length: 10 };
    let mut listing = Listing { shell, args, widths, zone: None, ancestors: Vec::new() };
    let list = async |item: Item| {
        if item.status.is_directory && !args.has("-d") {
            return listing.directory(&item).await;
        }
        listing.widths.fit(&item.status);
        listing.line(&item)
    };
    shell.each(&args.operands_or("."), list).await
}

struct Listing<'a> {
    shell: &'a Shell,
    args: &'a Arguments,
    widths: Widths,
    /// Loaded at first need.
    zone: Option<TimeZone>,
    ancestors: Vec<InodeId>,
}

/// They only grow, from one argument to the next too.
struct Widths {
    owner: usize,
    group: usize,
    length: usize,
}

impl Widths {
    fn fit(&mut self, status: &FileStatus) {
        self.owner = self.owner.max(status.owner.chars().count());
        self.group = self.group.max(status.group.chars().count());
        self.length = self.length.max(status.length.max(1).ilog10() as usize + 1);
    }
}

impl Listing<'_> {
    async fn directory(&mut self, directory: &Item) -> Outcome {
        directory.status.refuse_loop(&self.ancestors)?;
        self.ancestors.push(directory.status.inode);
        let outcome = self.entries(directory).await;
        self.ancestors.pop();
        outcome
    }

    async fn entries(&mut self, directory: &Item) -> Outcome {
        let (args, is_recursive) = (self.args, self.args.has("-R"));
        let group_entries = match () {
            () if ["-t", "-S", "-r"].iter().any(|flag| args.has(flag)) => usize::MAX,
            () if is_recursive => RECURSIVE_GROUP_ENTRIES,
            // Only a cluster knows a directory's size without reading it.
            () if directory.fs.distributed().is_none() => usize::MAX,
            () => GROUP_ENTRIES,
        };
        let mut entries = directory.fs.entries(&directory.status).fuse();
        let mut needs_count = !(is_recursive || args.has("-C") || args.has("--json"));
        while !entries.is_done() {
            let mut group = Vec::new();
            while group.len() < group_entries
                && let Some(entry) = entries.next().await
            {
                group.extend(self.shell.survive(entry)?);
            }
            if std::mem::take(&mut needs_count) && !group.is_empty() {
                let count =
                    if entries.is_done() { group.len() as u64 } else { directory.status.children };
                self.shell.console.print(format!("Found {count} items\n"))?;
            }
            self.sort(&mut group);
            group.iter().for_each(|entry| self.widths.fit(entry));
            for item in group.into_iter().map(|entry| directory.below(entry)) {
                self.line(&item)?;
                if is_recursive && item.status.is_directory {
                    self.shell.survive(Box::pin(self.directory(&item)).await)?;
                }
            }
        }
        Ok(())
    }

    /// Ties stay in the order of their names, with `-r` too.
    fn sort(&self, group: &mut [FileStatus]) {
        let by_time = self.args.has("-t");
        let key = |entry: &FileStatus| {
            if by_time { self.time(entry).into() } else { i128::from(entry.length) }
        };
        match (by_time || self.args.has("-S"), self.args.has("-r")) {
            (true, false) => group.sort_by_key(|entry| Reverse(key(entry))),
            (true, true) => group.sort_by_key(key),
            (false, true) => group.reverse(),
            (false, false) => {}
        }
    }

    fn time(&self, status: &FileStatus) -> i64 {
        if self.args.has("-u") { status.accessed_ms } else { status.modified_ms }
    }

    fn line(&mut self, Item { shown, status, .. }: &Item) -> Outcome {
        let console = &self.shell.console;
        if self.args.has("--json") {
            return Ok(console.json_row(&status_json(shown, status))?);
        }
        let mut line = if self.args.has("-C") { String::new() } else { self.columns(status) };
        if self.args.has("-q") {
            line.extend(shown.chars().map(|next| if is_printable(next) { next } else { '?' }));
        } else {
            line += shown;
        }
        line.push('\n');
        Ok(console.print(line)?)
    }

    fn columns(&mut self, status: &FileStatus) -> String {
        let time = self.time(status);
        let time =
            time_text(time, self.zone.get_or_insert_with(TimeZone::system), "%Y-%m-%d %H:%M");
        let Widths { owner, group, length } = self.widths;
        let policy = match (self.args.has("-e"), status.is_directory) {
            (false, _) => "",
            (true, false) => "Replicated ",
            (true, true) => "           ",
        };
        format!(
            "{}{}{}{:>3} {:owner$} {:group$} {}{:>length$} {time} ",
            if status.is_directory { 'd' } else { '-' },
            mode_text(status.mode),
            if status.has_acl { '+' } else { ' ' },
            if status.is_directory { "-".into() } else { status.replication.to_string() },
            status.owner,
            status.group,
            policy,
            self.args.sizes().show(status.length),
        )
    }
}

/// Leaves out controls, and the characters that are invisible, reorder text or are for private use.
fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e000}'..='\u{f8ff}' | '\u{e0000}'..)
}
