//! A real namenode in this process, callers that speak its protocol, and pretend datanodes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use dfs_protocol::wire::{self, BlockContent, Request, Role, WritableBlock, WrittenBlock};
use dfs_protocol::{Error, ErrorKind, Operation, Result, Settings};
use dfs_transport::{Credentials, NamenodeLink, Trust};
use tokio::net::TcpListener;

use crate::state::State;
use crate::storage::table::Key;
use crate::{InitOptions, Initialized, Namenode, init};

pub const BLOCK: u64 = 64 << 10;
pub const CAPACITY: u64 = 100 * BLOCK + (1 << 20);
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Fixture {
    pub dir: tempfile::TempDir,
    pub settings: Settings,
    pub initialized: Initialized,
    pub root: Caller,
    /// Kept open across restarts, so that the port stays ours.
    listener: std::net::TcpListener,
    namenode: Option<Namenode>,
}

impl Fixture {
    pub async fn start(definitions: &[&str]) -> Self {
        let mut settings = Settings::default();
        let patient = ["dfs.namenode.session.term=1h", "dfs.namenode.stale.datanode.interval=1h"];
        patient.iter().chain(definitions).for_each(|it| settings.define(it).unwrap());
        let dir = tempfile::tempdir().unwrap();
        let initialized =
            init(dir.path(), InitOptions { superuser: "root".into(), token: None }).unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let root =
            Caller::new(&listener, &Trust::client(initialized.fingerprint), &initialized.token);
        let mut fixture = Self { dir, settings, initialized, root, listener, namenode: None };
        fixture.resume().await.unwrap();
        fixture.root.open_session().await;
        fixture
    }

    pub async fn stop(&mut self) {
        self.namenode.take().unwrap().stop().await.unwrap();
    }

    /// Leaves what a kill would: no word of a clean stop.
    pub async fn crash(&mut self) {
        self.stop().await;
        std::fs::remove_file(self.dir.path().join("clean-stop")).unwrap();
    }

    /// Makes a read that must fail, and returns what the namenode then stops with.
    pub async fn fail(&mut self, read: impl FnOnce(&State) -> Result<Vec<Key>>) -> Error {
        let namenode = self.namenode.take().unwrap();
        read(&namenode.storage().read()).unwrap_err();
        namenode.stop().await.unwrap_err()
    }

    pub async fn resume(&mut self) -> Result<()> {
        let listener = TcpListener::from_std(self.listener.try_clone()?)?;
        self.namenode = Some(
            Namenode::start(
                self.dir.path(),
                listener,
                Default::default(),
                &self.settings,
                &Default::default(),
            )
            .await?,
        );
        Ok(())
    }

    /// A caller with no session yet.
    pub fn with_token(&self, token: &str) -> Caller {
        Caller::new(&self.listener, &Trust::client(self.initialized.fingerprint), token)
    }

    pub async fn user(&self, user: &str) -> Caller {
        let token = self.root.ok(wire::CreateToken { user: user.into(), lifetime_ms: None }).await;
        let mut caller = self.with_token(&token.token);
        caller.open_session().await;
        caller
    }

    pub async fn join(&self, role: Role) -> Caller {
        let (dir, address) = (tempfile::tempdir().unwrap(), addresses(&self.listener));
        let secret = Some(&self.initialized.join_secret);
        let own =
            Credentials::load_or_join(dir.path(), role, &address, secret, PATIENCE).await.unwrap();
        Caller { node: own.identity().id.0, ..Caller::new(&self.listener, &Trust::node(&own), "") }
    }

    pub async fn datanodes<const N: usize>(&self) -> [Caller; N] {
        let mut nodes = Vec::new();
        for _ in 0..N {
            let mut node = self.join(Role::Datanode).await;
            node.register().await;
            node.open_session().await;
            nodes.push(node);
        }
        nodes.try_into().ok().unwrap()
    }

    /// Waits until the state has no trace of any file, block or directory but the two roots.
    pub async fn until_only_roots_remain(&self) {
        until(async || {
            let state = self.namenode.as_ref().unwrap().storage().read();
            let letters =
                state.table.scan(Default::default()).unwrap().keys().map(|key| key.unwrap()[0]);
            letters.filter(|letter| !b"CcghHJDSRUTv".contains(letter)).eq(*b"EEII")
        })
        .await;
        let nodes = self.root.ok(wire::ListNodes {}).await.nodes;
        assert!(nodes.iter().all(|node| node.used == 0 && node.replicas == 0), "{nodes:?}");
    }
}

fn addresses(listener: &std::net::TcpListener) -> [String; 1] {
    [listener.local_addr().unwrap().to_string()]
}

#[derive(Clone)]
pub struct Caller {
    pub link: Arc<NamenodeLink>,
    pub request: Request,
    pub session: Bytes,
    pub node: u64,
    /// What a datanode says of itself.
    pub rack: &'static str,
    pub used: u64,
    pub failed_directories: Vec<String>,
    pub sequence: Arc<AtomicU64>,
}

impl Caller {
    fn new(listener: &std::net::TcpListener, trust: &Trust, token: &str) -> Self {
        let link = NamenodeLink::new(&addresses(listener), trust, PATIENCE).unwrap().into();
        let request = Request { token: token.to_owned().into(), ..Request::default() };
        Self {
            link,
            request,
            session: Bytes::new(),
            node: 0,
            rack: "",
            used: 0,
            failed_directories: vec![],
            sequence: Arc::default(),
        }
    }

    pub async fn open_session(&mut self) {
        self.session = self.ok(wire::OpenSession {}).await.id;
    }

    /// The envelope of the next change.
    pub fn turn(&self) -> Request {
        let sequence = self.sequence.fetch_add(1, Ordering::Relaxed) + 1;
        let turn = wire::Turn { session: self.session.clone(), sequence, settled_below: sequence };
        Request { turn: Some(turn), ..self.request.clone() }
    }

    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Reply> {
        let operation = operation.into();
        let request = if operation.takes_turn() { self.turn() } else { self.request.clone() };
        self.link
            .send(&wire::Request { operation: Some(operation), ..request })
            .await?
            .decode_reply()
    }

    pub async fn ok<O: Operation>(&self, operation: O) -> O::Reply {
        self.call(operation).await.unwrap()
    }

    pub async fn refused<O: Operation>(&self, operation: O) -> ErrorKind {
        self.call(operation).await.err().expect("it was not refused").kind()
    }

    pub async fn names(&self, path: &str) -> Vec<String> {
        let listing = self.ok(wire::List { path: path.into(), start_after: String::new() }).await;
        listing.entries.iter().map(|it| String::from_utf8_lossy(&it.name).into()).collect()
    }

    pub async fn blocks(&self, path: &str) -> Vec<wire::LocatedBlock> {
        self.ok(wire::Open { path: path.into(), offset: 0 }).await.blocks
    }

    /// Goes through the motions of writing a file of `length` bytes.
    pub async fn write(&self, create: wire::Create, length: u64) -> Result<()> {
        if length == 0 && create.overwrite {
            return self.call(wire::Create { close: true, ..create }).await.map(drop);
        }
        let inode = self.call(create).await?.inode;
        let closed = async {
            let mut blocks = Vec::new();
            for offset in (0..length).step_by(BLOCK as usize) {
                let block = self.call(wire::AddBlock { inode, ..Default::default() }).await?;
                blocks.push(written(&block, BLOCK.min(length - offset)));
            }
            self.call(close(inode, blocks, length)).await
        };
        let closed = closed.await;
        if closed.is_err() {
            self.ok(wire::Abandon { inode }).await;
        }
        closed.map(drop)
    }

    pub fn registration(&self) -> wire::Register {
        let (address, rack) = (format!("0.0.0.0:{}", self.node), self.rack.into());
        wire::Register { address, usage: Some(self.usage()), rack, ..Default::default() }
    }

    pub async fn register(&self) {
        self.ok(self.registration()).await;
    }

    fn usage(&self) -> wire::Usage {
        wire::Usage {
            capacity: CAPACITY,
            available: CAPACITY - self.used,
            failed_directories: self.failed_directories.clone(),
            ..Default::default()
        }
    }

    pub async fn beat(&self, results: Vec<wire::OrderResult>) -> Vec<wire::Order> {
        let wire::Register { address, usage, .. } = self.registration();
        let heard =
            self.call(wire::Heartbeat { usage, results, address, ..Default::default() }).await;
        if heard.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            self.register().await;
            return vec![];
        }
        heard.unwrap().orders
    }
}

pub fn mkdir(path: &str) -> wire::Mkdir {
    wire::Mkdir { path: path.into(), mode: None, parents: true }
}

pub fn stat(path: &str) -> wire::Stat {
    wire::Stat { path: path.into() }
}

pub fn delete(path: &str) -> wire::Delete {
    wire::Delete { path: path.into(), scope: wire::DeleteScope::Tree.into() }
}

pub fn rename(from: &str, to: &str) -> wire::Rename {
    wire::Rename { from: from.into(), to: to.into(), ..Default::default() }
}

pub fn chmod(path: &str, mode: u32) -> wire::SetAttributes {
    let attributes = Some(wire::Attributes { mode: Some(mode), ..Default::default() });
    wire::SetAttributes { path: path.into(), attributes }
}

pub fn create(path: &str, replication: u32) -> wire::Create {
    wire::Create { path: path.into(), replication, block_size: BLOCK, ..Default::default() }
}

pub fn close(inode: u64, blocks: Vec<WrittenBlock>, length: u64) -> wire::Publish {
    wire::Publish { inode, blocks, length, close: true, attributes: None }
}

/// Says that the whole chain stored `length` bytes.
pub fn written(block: &WritableBlock, length: u64) -> WrittenBlock {
    let hash = Bytes::from_static(&[7; 32]);
    let root_hash = if block.hash_offset == 0 { hash.clone() } else { Bytes::new() };
    let content = Some(BlockContent { length, hash_offset: block.hash_offset, hash, root_hash });
    let nodes = block.nodes.iter().map(|node| node.id).collect();
    WrittenBlock { id: block.id, generation: block.generation, content, nodes }
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !condition().await {
        assert!(started.elapsed() < PATIENCE, "the condition never came true");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
