//! The file that tells of a flow's latest run: a `State`, then a `Change` on each line, in JSON.
//!
//! It is also the flow's lock, since a file has one writer and a dead writer's session expires. A
//! run that was frozen or cut off finds that it has lost the flow the next time that it writes.

use std::time::Duration;

use dfs_client::fs::unless_absent;
use dfs_client::{Client, DfsPath, Error, ErrorKind, FileWriter, InodeId, Result};
use dfs_protocol::now_ms;
use dfs_views::flow::{self, Change, Course, State};
use serde::Serialize;
use tokio::sync::Mutex;

use super::outputs::Outputs;
use crate::console::to_stderr;

const LOCK_PAUSE: Duration = Duration::from_millis(200);

/// `None` if no run has begun. It fails if the directory is another flow's.
pub async fn read(client: &Client, outputs: &Outputs, flow: &str) -> Result<Option<State>> {
    match flow::read(client, outputs.root(), u64::MAX).await? {
        Some(State { name, .. }) if name != flow => {
            let cause =
                format!("it is the output of the flow {name:?}; change `output`, or `name`");
            Err(Error::new(ErrorKind::AlreadyExists, outputs.root(), cause))
        }
        state => Ok(state),
    }
}

/// Holds the last run's journal open, so that no other run can.
pub struct Lock {
    path: DfsPath,
    writer: FileWriter,
    pub had_to_wait: bool,
}

/// Waits for any other run to end.
pub async fn lock(client: &Client, outputs: &Outputs, flow: &str) -> Result<Lock> {
    let (path, mut had_to_wait) = (outputs.journal(), false);
    read(client, outputs, flow).await?;
    loop {
        let opened = match unless_absent(client.append(&path).await).transpose() {
            Some(opened) => opened,
            None => client.create_log(&path).parents().await,
        };
        match opened {
            Ok(writer) => return Ok(Lock { path, writer, had_to_wait }),
            Err(error) if matches!(error.kind(), ErrorKind::Busy | ErrorKind::AlreadyExists) => {}
            Err(error) => return Err(error),
        }
        if !std::mem::replace(&mut had_to_wait, true) {
            to_stderr(
                "dfs: waiting for another run of this flow; one that has died lets go within seconds\n",
            );
        }
        tokio::time::sleep(LOCK_PAUSE).await;
    }
}

pub struct Journal {
    client: Client,
    path: DfsPath,
    /// Each run makes a new file, so for as long as this one is there, no other run has begun.
    inode: InodeId,
    open: Mutex<Open>,
}

struct Open {
    /// `None` after a failure.
    writer: Option<FileWriter>,
    state: State,
    unwritten: Vec<u8>,
}

impl Journal {
    pub async fn start(client: &Client, lock: Lock, state: State) -> Result<Self> {
        let Lock { path, writer: old, .. } = lock;
        let writer = client.create_log(&path).overwrite().await?;
        drop(old);
        let state = State { state: Course::Running, started_ms: Some(now_ms()), ..state };
        let (inode, unwritten) = (writer.inode(), line(&state));
        let open = Mutex::new(Open { writer: Some(writer), state, unwritten });
        let journal = Self { client: client.clone(), path, inode, open };
        journal.sync().await.map(|()| journal)
    }

    /// Fails unless this run still has the flow. Changes that come together share a write.
    pub async fn record(&self, change: Change) -> Result<()> {
        let mut open = self.open.lock().await;
        open.unwritten.extend(line(&change));
        open.state.apply(change);
        drop(open);
        self.sync().await
    }

    async fn sync(&self) -> Result<()> {
        let mut open = self.open.lock().await;
        if let Some(writer) = open.writer.take() {
            open.writer = write(writer, &open.unwritten).await.ok();
        }
        // A restart of the cluster costs the writer, but not the flow. A line may be repeated.
        if open.writer.is_none() {
            open.writer = Some(write(self.reopen().await?, &open.unwritten).await?);
        }
        open.unwritten.clear();
        Ok(())
    }

    async fn reopen(&self) -> Result<FileWriter> {
        let is_ours = |inode| inode == self.inode;
        if self.client.try_stat(&self.path).await?.is_some_and(|found| is_ours(found.inode)) {
            match self.client.append(&self.path).await {
                Ok(writer) if is_ours(writer.inode()) => return Ok(writer),
                Err(error) if error.kind() != ErrorKind::Busy => return Err(error),
                _ => {}
            }
        }
        let cause = "another run has taken the flow over, or this was removed";
        Err(Error::new(ErrorKind::WriterLost, &self.path, cause))
    }

    pub async fn finish(self) -> Result<State> {
        self.record(Change::Finished { at_ms: now_ms() }).await?;
        let Open { writer, state, .. } = self.open.into_inner();
        if let Some(writer) = writer {
            writer.close().await?;
        }
        Ok(state)
    }
}

async fn write(mut writer: FileWriter, lines: &[u8]) -> Result<FileWriter> {
    let written = async {
        writer.write_bytes(lines.to_vec().into()).await?;
        writer.sync().await
    };
    match written.await {
        Ok(()) => Ok(writer),
        Err(error) => {
            writer.abort().await;
            Err(error)
        }
    }
}

fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("every key is text");
    line.push(b'\n');
    line
}
