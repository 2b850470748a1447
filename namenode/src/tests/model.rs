//! Random operations by several users must do to the namenode what they do to a plain map of paths.

use std::collections::BTreeMap;

use dfs_protocol::wire::{self, RenameMode};
use dfs_protocol::{EXECUTE, READ, STICKY, WRITE};
use fastrand::Rng;

use super::harness::*;

/// Each with its one group.
const USERS: [(&str, &str); 4] =
    [("root", "supergroup"), ("ann", "red"), ("bob", "red"), ("cy", "blue")];
const MODES: [u32; 8] = [0o777, 0o777, 0o777, 0o1777, 0o775, 0o755, 0o730, 0o600];

#[derive(Clone, Debug, Default, PartialEq)]
struct Item {
    is_directory: bool,
    owner: String,
    group: String,
    mode: u32,
    length: u64,
    replication: u32,
    quotas: [Option<u64>; 2],
}

#[derive(Clone, Debug)]
enum Action {
    Mkdir(u32),
    Write { mode: u32, length: u64, overwrite: bool },
    Delete,
    Rename(String, RenameMode),
    Concat(String),
    Chmod(u32),
    Chgrp(&'static str),
    SetReplication(u32),
    SetQuotas([Option<u64>; 2]),
    List,
    Open,
    Summarize,
}

/// The tree at `/t`. `None` from a method is a refusal.
#[derive(Clone)]
struct Model {
    items: BTreeMap<String, Item>,
    user: (&'static str, &'static str),
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').unwrap().0
}

fn is_within(path: &str, top: &str) -> bool {
    format!("{path}/").starts_with(&format!("{top}/"))
}

fn need(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Model {
    fn owns(&self, item: &Item) -> bool {
        self.user.0 == "root" || item.owner == self.user.0
    }

    fn may(&self, item: &Item, wanted: u32) -> bool {
        let shift = if self.owns(item) {
            6
        } else if item.group == self.user.1 {
            3
        } else {
            0
        };
        self.user.0 == "root" || (item.mode >> shift) & wanted == wanted
    }

    fn get(&self, path: &str, wanted: u32) -> Option<&Item> {
        if path != "/t" {
            need(self.get(parent(path), EXECUTE)?.is_directory)?;
        }
        self.items.get(path).filter(|item| self.may(item, wanted))
    }

    fn tree<'a>(&'a self, top: &'a str) -> impl Iterator<Item = (&'a String, &'a Item)> {
        self.items.iter().filter(move |(path, _)| is_within(path, top))
    }

    /// Names and space.
    fn usage(&self, top: &str) -> [u64; 2] {
        [
            self.tree(top).count() as u64,
            self.tree(top).map(|(_, it)| it.length * u64::from(it.replication)).sum(),
        ]
    }

    fn may_remove(&self, path: &str) -> bool {
        self.get(parent(path), WRITE | EXECUTE).zip(self.items.get(path)).is_some_and(
            |(directory, item)| {
                directory.mode & STICKY == 0 || self.owns(directory) || self.owns(item)
            },
        )
    }

    /// Takes a tree out, with its paths made relative.
    fn take(&mut self, top: &str) -> Option<Vec<(String, Item)>> {
        need(self.may_remove(top))?;
        let taken = self.items.extract_if(.., |path, _| is_within(path, top));
        Some(taken.map(|(path, item)| (path[top.len()..].into(), item)).collect())
    }

    fn put(&mut self, top: &str, tree: Vec<(String, Item)>) -> Option<()> {
        need(
            self.get(parent(top), WRITE | EXECUTE)?.is_directory && !self.items.contains_key(top),
        )?;
        self.items.extend(tree.into_iter().map(|(path, item)| (format!("{top}{path}"), item)));
        Some(())
    }

    fn make(&mut self, path: &str, item: Item) -> Option<()> {
        let (owner, group) = (self.user.0.into(), self.items.get(parent(path))?.group.clone());
        self.put(path, vec![(String::new(), Item { owner, group, ..item })])
    }

    fn act(&mut self, path: &str, action: &Action) -> Option<()> {
        match *action {
            Action::Mkdir(mode) => {
                self.make(path, Item { is_directory: true, mode, ..Item::default() })?
            }
            Action::Write { mode, length, overwrite } => {
                if let Some(old) = self.items.get(path) {
                    need(
                        overwrite && !old.is_directory && (self.owns(old) || self.may(old, WRITE)),
                    )?;
                    self.take(path)?;
                }
                self.make(path, Item { mode, length, replication: 1, ..Item::default() })?;
            }
            Action::Delete => {
                let mut inside = self.tree(path).filter(|(it, _)| *it != path);
                need(inside.all(|(it, _)| {
                    self.may_remove(it) && self.may(&self.items[parent(it)], READ)
                }))?;
                drop(inside);
                self.take(path)?;
            }
            Action::Rename(ref to, mode) => {
                need(!is_within(to, path) && !is_within(path, to))?;
                let moved = self.take(path)?;
                if mode == RenameMode::Exchange {
                    let other = self.take(to)?;
                    self.put(path, other)?;
                } else if mode == RenameMode::Replace && self.items.contains_key(to) {
                    let replaced = self.take(to)?;
                    need(
                        replaced.len() == 1
                            && replaced[0].1.is_directory == moved[0].1.is_directory,
                    )?;
                }
                self.put(to, moved)?;
            }
            Action::Concat(ref source) => {
                need(
                    source != path
                        && !self.get(path, WRITE)?.is_directory
                        && !self.get(source, READ)?.is_directory,
                )?;
                self.items.get_mut(path).unwrap().length += self.take(source)?[0].1.length;
            }
            Action::Chmod(mode) => {
                need(self.owns(self.get(path, 0)?))?;
                self.items.get_mut(path)?.mode = mode;
            }
            Action::Chgrp(group) => {
                let item = self.get(path, 0)?;
                need(
                    self.owns(item)
                        && (self.user.0 == "root" || [self.user.1, &item.group].contains(&group)),
                )?;
                self.items.get_mut(path)?.group = group.into();
            }
            Action::SetReplication(replication) => {
                need(!self.get(path, WRITE)?.is_directory)?;
                self.items.get_mut(path)?.replication = replication;
            }
            Action::SetQuotas(quotas) => {
                need(self.user.0 == "root" && self.get(path, 0)?.is_directory)?;
                self.items.get_mut(path)?.quotas = quotas;
            }
            Action::List => need(self.get(path, READ | EXECUTE)?.is_directory)?,
            Action::Open => need(!self.get(path, READ)?.is_directory)?,
            Action::Summarize => {
                self.get(path, 0)?;
                need(
                    self.tree(path).all(|(_, it)| !it.is_directory || self.may(it, READ | EXECUTE)),
                )?;
            }
        }
        Some(())
    }

    /// The model after an action, unless that is refused or pushes a directory past a quota.
    fn after(&self, path: &str, action: &Action) -> Option<Self> {
        let mut next = self.clone();
        next.act(path, action)?;
        let to = if let Action::Rename(to, _) = action { to } else { path };
        for (top, item) in
            next.items.iter().filter(|(top, _)| !is_within(top, path) && !is_within(top, to))
        {
            let (before, after) = (self.usage(top), next.usage(top));
            need((0..2).all(|it| {
                after[it] <= before[it] || item.quotas[it].is_none_or(|quota| after[it] <= quota)
            }))?;
        }
        Some(next)
    }

    /// A file is written beside the one that it replaces, so in a directory that is already over
    /// its quota the write may be refused even though it would not make that worse.
    fn is_over_quota(&self, path: &str) -> bool {
        let mut above = self.items.iter().filter(|(top, _)| is_within(path, top));
        above.any(|(top, item)| {
            (0..2).any(|it| item.quotas[it].is_some_and(|quota| self.usage(top)[it] > quota))
        })
    }
}

fn random_path(random: &mut Rng, model: &Model) -> String {
    let known = random.choice(model.items.keys()).unwrap();
    if known != "/t" && random.bool() {
        known.clone()
    } else {
        format!("{known}/{}", random.char('a'..='c'))
    }
}

fn random_action(random: &mut Rng, model: &Model) -> Action {
    let mode = random.choice(MODES).unwrap();
    match random.u8(0..24) {
        0..5 => Action::Mkdir(mode),
        5..9 => {
            Action::Write { mode, length: random.u64(0..4) * BLOCK / 2, overwrite: random.bool() }
        }
        9 => Action::Delete,
        10..15 => Action::Rename(random_path(random, model), random.i32(0..3).try_into().unwrap()),
        15 | 16 => Action::Concat(random_path(random, model)),
        17 => Action::Chmod(mode),
        18 => Action::Chgrp(random.choice(USERS).unwrap().1),
        19 => Action::SetReplication(random.u32(1..4)),
        20 | 21 => Action::SetQuotas(
            [random.u64(1..6), random.u64(0..4 * BLOCK)].map(|it| random.bool().then_some(it)),
        ),
        _ => random.choice([Action::List, Action::Open, Action::Summarize]).unwrap(),
    }
}

async fn perform(caller: &Caller, at: &str, action: Action) -> dfs_protocol::Result<()> {
    let (path, exact) = (at.to_owned(), |mode| Some(wire::NewMode { mode, umask: 0 }));
    match action {
        Action::Mkdir(mode) => {
            caller.call(wire::Mkdir { path, mode: exact(mode), parents: false }).await.map(drop)
        }
        Action::Write { mode, length, overwrite } => {
            caller
                .write(wire::Create { mode: exact(mode), overwrite, ..create(at, 1) }, length)
                .await
        }
        Action::Delete => caller.call(delete(at)).await.map(drop),
        Action::Rename(to, mode) => {
            caller.call(wire::Rename { mode: mode.into(), ..rename(at, &to) }).await.map(drop)
        }
        Action::Concat(source) => {
            caller.call(wire::Concat { path, sources: vec![source] }).await.map(drop)
        }
        Action::Chmod(mode) => caller.call(chmod(at, mode)).await.map(drop),
        Action::Chgrp(group) => {
            let attributes =
                Some(wire::Attributes { group: Some(group.into()), ..Default::default() });
            caller.call(wire::SetAttributes { path, attributes }).await.map(drop)
        }
        Action::SetReplication(replication) => {
            caller.call(wire::SetReplication { path, replication }).await.map(drop)
        }
        Action::SetQuotas(quotas) => {
            let [names, space] = quotas.map(|value| Some(wire::Limit { value }));
            caller.call(wire::SetQuota { path, names, space }).await.map(drop)
        }
        Action::List => {
            caller.call(wire::List { path, start_after: String::new() }).await.map(drop)
        }
        Action::Open => caller.call(wire::Open { path, offset: 0 }).await.map(drop),
        Action::Summarize => caller.call(wire::Summarize { path }).await.map(drop),
    }
}

async fn compare(root: &Caller, model: &Model, context: &str) {
    for (path, item) in &model.items {
        let (status, summary) =
            (root.ok(stat(path)).await, root.ok(wire::Summarize { path: path.clone() }).await);
        let wire::Status { is_directory, mode, length, replication, .. } = status;
        let [owner, group] =
            [&status.owner, &status.group].map(|it| String::from_utf8_lossy(it).into());
        let quotas = [summary.name_quota, summary.space_quota];
        assert_eq!(
            Item { is_directory, owner, group, mode, length, replication, quotas },
            *item,
            "{context}: {path}"
        );
        assert_eq!(
            [summary.directories + summary.files, summary.space],
            model.usage(path),
            "{context}: {path}"
        );
        if is_directory {
            let names: Vec<_> = model
                .items
                .keys()
                .filter(|it| parent(it) == path)
                .map(|it| &it[path.len() + 1..])
                .collect();
            assert_eq!(root.names(path).await, names, "{context}: {path}");
            assert_eq!(status.children, names.len() as u64, "{context}: {path}");
        } else {
            let end = root.blocks(path).await.into_iter().try_fold(0, |end, it| {
                (it.offset == end).then(|| end + it.content.unwrap().length)
            });
            assert_eq!(end, Some(length), "{context}: {path}");
        }
    }
}

async fn run(seed: u64) {
    let settings = ["dfs.namenode.checkpoint.size=16k", "dfs.namenode.delete.grace=0"];
    let mut fixture = Fixture::start(&settings).await;
    let ([node], root) = (fixture.datanodes().await, fixture.root.clone());
    let mut callers = vec![root.clone()];
    for (user, group) in &USERS[1..] {
        callers.push(fixture.user(user).await);
        root.ok(wire::SetGroups { user: (*user).into(), groups: vec![(*group).into()] }).await;
    }
    perform(&root, "/t", Action::Mkdir(0o777)).await.unwrap();
    let top = Item {
        is_directory: true,
        owner: "root".into(),
        group: "supergroup".into(),
        mode: 0o777,
        ..Item::default()
    };
    let mut model = Model { items: [("/t".into(), top)].into(), user: USERS[0] };
    let (mut random, mut accepted) = (Rng::with_seed(seed), 0);
    for step in 1..=800 {
        let user = random.usize(..USERS.len());
        model.user = USERS[user];
        let (path, action) = (random_path(&mut random, &model), random_action(&mut random, &model));
        if matches!(action, Action::Write { .. }) && model.is_over_quota(&path) {
            continue;
        }
        let context =
            format!("seed {seed}, step {step}: {} does {action:?} at {path}", model.user.0);
        let (outcome, expected) =
            (perform(&callers[user], &path, action.clone()).await, model.after(&path, &action));
        assert_eq!(outcome.is_ok(), expected.is_some(), "{context}: {outcome:?}");
        accepted += u32::from(outcome.is_ok());
        model = expected.unwrap_or(model);
        if random.u8(..) < 2 {
            if random.bool() {
                fixture.crash().await
            } else {
                fixture.stop().await
            }
            fixture.resume().await.unwrap();
            node.register().await;
        }
        if step % 100 == 0 {
            compare(&root, &model, &context).await;
        }
    }
    assert!(accepted > 50, "seed {seed} tested little");
    for path in ["/t", "/user"] {
        root.ok(delete(path)).await;
    }
    fixture.until_only_roots_remain().await;
}

#[tokio::test]
async fn random_operations_by_several_users_match_the_model() {
    let seeds = std::env::var("MODEL_SEEDS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        run(seed).await;
    }
}
