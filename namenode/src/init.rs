//! Making a new cluster in a namenode's directory.

use std::fs;
use std::path::Path;

use bytes::Bytes;
use dfs_disk::{DataDir, create_dir_durably, sync_dir};
use dfs_protocol::wire::Role;
use dfs_protocol::{Context, Error, ErrorKind, Fingerprint, Result, now_ms, random_bytes};
use dfs_transport::{Authority, Credentials, JoinSecret, NodeIdentity};

use crate::layout::Layout;
use crate::raft::{Log, Progress};
use crate::state::{Cluster, FOUNDER, State, check_name, token_text};
use crate::storage::Checkpoint;

pub struct InitOptions {
    pub superuser: String,
    /// A fixed token for the superuser, for test clusters.
    pub token: Option<String>,
}

/// What the administrator needs. The cluster keeps only a hash of the token.
pub struct Initialized {
    pub fingerprint: Fingerprint,
    /// The superuser's.
    pub token: String,
    pub join_secret: JoinSecret,
}

pub fn is_initialized(dir: &Path) -> bool {
    Layout::new(dir).truth().exists()
}

/// Makes a cluster whose namespace is empty. If it fails or is killed, it can be run again. Blocks.
pub fn init(dir: &Path, options: InitOptions) -> Result<Initialized> {
    check_name(&options.superuser)?;
    let token = options.token.unwrap_or_else(|| token_text(&random_bytes()));
    if token.is_empty() {
        return Err(Error::invalid("", "a token cannot be empty"));
    }
    check_unused(dir)?;
    let _lock = DataDir::lock(dir)?;
    check_unused(dir)?;

    let authority = Authority::generate()?;
    let fingerprint = authority.fingerprint();
    let cluster = Cluster {
        superuser: options.superuser,
        root_certificate: authority.certificate.clone(),
        root_key: authority.key.clone(),
        seed: Bytes::copy_from_slice(&random_bytes::<32>()),
        namenodes: vec![FOUNDER.0],
        ..Cluster::default()
    };
    let join_secret = JoinSecret { fingerprint, secret: cluster.join_secret().to_string() };
    let unfinished = begin_truth(dir)?;
    Log::create(&unfinished.log(), FOUNDER)?;
    let rows = State::genesis(&cluster, token.as_bytes(), now_ms());
    Checkpoint::write(&unfinished.checkpoints(), Progress::default(), rows.into_iter().map(Ok))?;
    authority.credentials_for(NodeIdentity { role: Role::Namenode, id: FOUNDER })?.store(dir)?;
    finish_truth(dir)?;
    Ok(Initialized { fingerprint, token, join_secret })
}

/// Makes a place for a log and a checkpoint, without what an interrupted attempt left.
pub(crate) fn begin_truth(dir: &Path) -> Result<Layout> {
    let unfinished = Layout::unfinished(dir);
    for part in [unfinished.log(), unfinished.checkpoints()].iter().filter(|part| part.exists()) {
        fs::remove_dir_all(part).about(part.display())?;
    }
    create_dir_durably(&unfinished.checkpoints()).map(|()| unfinished)
}

/// The step that makes `dir` a namenode's.
pub(crate) fn finish_truth(dir: &Path) -> Result<()> {
    fs::rename(Layout::unfinished(dir).truth(), Layout::new(dir).truth()).about(dir.display())?;
    sync_dir(dir)
}

pub(crate) fn check_unused(dir: &Path) -> Result<()> {
    let was_interrupted = Layout::unfinished(dir).truth().exists();
    let cause = if is_initialized(dir) {
        "this directory already holds a cluster; start its namenode, or choose another".into()
    } else if dir.is_dir()
        && !was_interrupted
        && let Some(own) = Credentials::load(dir)?
    {
        format!("this is the directory of {}; choose another", own.identity())
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::AlreadyExists, dir.display(), cause))
}
