//! Each part of an input is a request to one state, from the user in `as_user` or else the
//! superuser. No request may stop the namenode, or leave a record that refers to a lost one.

use std::path::Path;

use bytes::Bytes;
use dfs_disk::fuzzing::{Target, join, split};
use dfs_protocol::wire::request::Operation as O;
use dfs_protocol::wire::{self, Request};
use dfs_protocol::{ErrorKind, Generation, Result};
use prost::Message;

use super::{genesis, put};
use crate::state::{
    Chore, Command, Placement, Site, State, check_name, hash_secret, session_digest,
};
use crate::storage::table::Table;

pub const TARGET: Target = Target { name: "requests", seeds, run };
const NODES: [u64; 2] = [2, 3];

struct Driver {
    state: State,
    applied: u64,
}

impl Driver {
    fn new() -> Self {
        let mut table = Table::new(Default::default());
        genesis().iter().for_each(|(key, value)| put(&mut table, key, value).unwrap());
        let mut driver = Self { state: State::open(table).unwrap(), applied: 0 };
        driver.chore(Chore::BeginEpoch(1));
        driver.chore(Chore::OpenSession(session_digest(b"")));
        for node in NODES {
            driver.chore(Chore::SetSite(Site { node, ..Site::default() }));
        }
        driver
    }

    fn chore(&mut self, chore: Chore) {
        self.apply(Command { chore: Some(chore), ..Command::default() }).unwrap();
    }

    fn apply(&mut self, command: Command) -> Result<Bytes> {
        self.applied += 1;
        self.state.apply(&command, Generation(self.applied), &mut Vec::new()).unwrap()
    }

    /// Does what `serve` and the leader do before a request reaches the state.
    fn call(&mut self, mut request: Request) -> Result<Bytes> {
        let user = Some(request.as_user.clone()).filter(|it| check_name(it).is_ok());
        let user = user.unwrap_or_else(|| "root".into());
        let Some(operation) = &request.operation else { return Ok(Bytes::new()) };
        if !operation.takes_turn() {
            return self.read(&user, operation).map(|()| Bytes::new());
        }
        let next = wire::Turn { sequence: self.applied, ..Default::default() };
        let turn = request.turn.get_or_insert(next);
        turn.session = session_digest(&turn.session);
        self.apply(Command {
            user,
            request,
            node: NODES[0],
            placement: Some(Placement { nodes: NODES.into(), ..Placement::default() }),
            secret_hash: hash_secret(&self.applied.to_le_bytes()),
            ..Command::default()
        })
    }

    fn read(&self, user: &str, operation: &O) -> Result<()> {
        let (state, caller) = (&self.state, &self.state.caller(user)?);
        match operation {
            O::Stat(it) => state.stat(caller, &it.path).map(drop),
            O::List(it) => state.list(caller, it).map(drop),
            O::Open(it) => {
                let handle = state.open_file(caller, it, 0)?.handle;
                state.locate(caller, &wire::Locate { handle, offset: it.offset }, 0).map(drop)
            }
            O::Locate(it) => state.locate(caller, it, 0).map(drop),
            O::GetAcl(it) => state.acl(caller, &it.path).map(drop),
            O::GetXattrs(it) => state.xattrs(caller, &it.path).map(drop),
            O::CheckAccess(it) => state.check_access(caller, it),
            O::Summarize(it) => state.summarize(caller, &it.path).map(drop),
            O::ListTokens(it) => state.list_tokens(caller, &it.start_after).map(drop),
            O::ListUsers(it) => state.list_users(caller, &it.start_after).map(drop),
            O::GetLockNote(it) => state.lock_note(&it.name).map(drop),
            _ => Ok(()),
        }
    }
}

fn run(_: &Path, input: &[u8]) -> bool {
    let (mut driver, mut is_accepted) = (Driver::new(), true);
    for request in split(input).filter_map(|part| Request::decode(part).ok()) {
        let failure = driver.call(request).err();
        assert!(failure.as_ref().is_none_or(|it| it.kind() != ErrorKind::Corrupt), "{failure:?}");
        is_accepted &= failure.is_none();
    }
    driver.chore(Chore::EndSession(session_digest(b"")));
    driver.chore(Chore::Reclaim(u64::MAX));
    is_accepted
}

/// A seed that is made by running it, since later requests use what earlier ones were told.
#[derive(Default)]
struct Script(Vec<Request>);

impl Script {
    fn add<T: dfs_protocol::Operation>(&mut self, operation: T) -> T::Reply {
        self.0.push(Request { operation: Some(operation.into()), ..Request::default() });
        let mut driver = Driver::new();
        let replies: Vec<_> = self.0.iter().map(|it| driver.call(it.clone()).unwrap()).collect();
        Message::decode(replies[replies.len() - 1].clone()).unwrap()
    }

    fn create(&mut self, path: &str) -> (u64, wire::WritableBlock) {
        let writer = self.add(wire::Create {
            path: path.into(),
            parents: true,
            replication: 2,
            block_size: 64 << 10,
            with_block: true,
            ..Default::default()
        });
        (writer.inode, writer.block.unwrap())
    }

    fn close(&mut self, inode: u64, block: &wire::WritableBlock, length: u64) {
        let blocks = vec![written(block, length - block.hash_offset)];
        self.add(wire::Publish { inode, blocks, length, close: true, attributes: None });
    }
}

fn written(block: &wire::WritableBlock, length: u64) -> wire::WrittenBlock {
    let (hash, hash_offset) = (Bytes::from_static(&[7; 32]), block.hash_offset);
    let root_hash = if hash_offset == 0 { hash.clone() } else { Bytes::new() };
    let content = Some(wire::BlockContent { length, hash_offset, hash, root_hash });
    wire::WrittenBlock { id: block.id, generation: block.generation, content, nodes: NODES.into() }
}

fn seeds(_: &Path) -> Vec<Vec<u8>> {
    const STORIES: [fn(&mut Script); 6] = [blocks, appends, names, attributes, users, reads];
    let tell = |story: fn(&mut Script)| {
        let mut script = Script::default();
        let (inode, block) = script.create("/d/f");
        script.close(inode, &block, 100);
        story(&mut script);
        join(script.0.iter().map(Message::encode_to_vec))
    };
    STORIES.map(tell).into()
}

fn blocks(script: &mut Script) {
    let limit = Some(wire::Limit { value: Some(1 << 20) });
    script.add(wire::SetQuota { path: "/d".into(), names: limit, space: limit });
    let (inode, first) = script.create("/d/g");
    let finished = vec![written(&first, 64 << 10)];
    let block = script.add(wire::AddBlock { inode, finished, avoid_nodes: vec![9] }).id;
    let reopen = wire::ReopenBlock { inode, block, from_start: true, ..Default::default() };
    let second = script.add(reopen);
    script.close(inode, &second, 70_000);
    script.add(wire::Concat { path: "/d/f".into(), sources: vec!["/d/g".into()] });
    script.add(wire::SetReplication { path: "/d/f".into(), replication: 1 });
}

fn appends(script: &mut Script) {
    let writer = script.add(wire::Append { path: "/d/f".into(), preferred_node: 2 });
    script.close(writer.inode, &writer.block.unwrap(), 200);
    let rewrite = script.add(wire::Truncate { path: "/d/f".into(), length: 50 }).rewrite.unwrap();
    script.close(rewrite.inode, &rewrite.block.unwrap(), 50);
    let inode = script.create("/d/g").0;
    script.add(wire::Abandon { inode });
}

fn names(script: &mut Script) {
    let mode = Some(wire::NewMode { mode: 0o777, umask: 0o22 });
    script.add(wire::Mkdir { path: "/e/e".into(), mode, parents: true });
    script.create("/e/e/g");
    let mode = wire::RenameMode::Exchange.into();
    script.add(wire::Rename { from: "/d".into(), to: "/e".into(), mode, into_directory: false });
    let moves = vec![wire::Move { from: "/e/f".into(), to: "/d/f".into(), replaces: 0 }];
    script.add(wire::Commit { moves });
    script.add(wire::Delete { path: "/d".into(), scope: wire::DeleteScope::Tree.into() });
}

fn attributes(script: &mut Script) {
    let path = || "/d".to_string();
    let entry = wire::AclEntry { default: true, kind: 0, name: "ann".into(), permission: 5 };
    script.add(wire::EditAcl { path: path(), edit: 0, entries: vec![entry] });
    let xattr = Some(wire::Xattr { name: "user.a".into(), value: "b".into() });
    script.add(wire::SetXattr { path: path(), xattr, may_create: true, may_replace: true });
    script.add(wire::RemoveXattr { path: path(), name: "user.a".into() });
    let (owner, mode) = (Some("ann".into()), Some(0o1777));
    let attributes = Some(wire::Attributes { owner, mode, ..Default::default() });
    script.add(wire::SetAttributes { path: path(), attributes });
    script.add(wire::Mkdir { path: "/d/e".into(), mode: None, parents: false });
    script.0.last_mut().unwrap().as_user = "ann".into();
}

fn users(script: &mut Script) {
    script.add(wire::CreateToken { user: "ann".into(), lifetime_ms: Some(1000) });
    script.add(wire::SetGroups { user: "ann".into(), groups: vec!["staff".into()] });
    script.add(wire::AcquireLock { name: "lock".into(), note: "note".into() });
    script.add(wire::CreateGrant {});
    script.add(wire::GetLockNote { name: "lock".into() });
    script.add(wire::ListTokens { start_after: "0".into() });
}

fn reads(script: &mut Script) {
    let path = || "/d/f".to_string();
    script.add(wire::Stat { path: path() });
    script.add(wire::List { path: "/d".into(), start_after: "a".into() });
    script.add(wire::Open { path: path(), offset: 1 });
    script.add(wire::GetAcl { path: path() });
    script.add(wire::GetXattrs { path: path() });
    script.add(wire::Summarize { path: "/".into() });
    script.add(wire::CheckAccess { path: path(), permission: 4 });
}

#[test]
fn the_fuzz_target_works() {
    TARGET.check();
}
