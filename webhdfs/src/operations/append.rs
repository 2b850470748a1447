//! `APPEND` and `TRUNCATE`. Appends to one file take turns, and each is published at its end.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dfs_client::{DfsPath, Error, ErrorKind, FileWriter};
use dfs_protocol::WRITE;
use parking_lot::Mutex;

use super::upload::{self, STRETCH_BYTES};
use crate::body::RequestBody;
use crate::call::Call;
use crate::exception::{Class, Exception, Result};
use crate::parameters::missing;
use crate::reply::{self, Reply};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// A queue for each file that is being appended to.
#[derive(Default)]
pub(super) struct Queues(Mutex<HashMap<DfsPath, Arc<tokio::sync::Mutex<()>>>>);

/// A place in a queue. The last to leave removes the queue.
struct Place<'a> {
    all: &'a Queues,
    path: &'a DfsPath,
    /// Absent only while this is dropped.
    queue: Option<Arc<tokio::sync::Mutex<()>>>,
}

impl Queues {
    fn join<'a>(&'a self, path: &'a DfsPath) -> Place<'a> {
        let queue = self.0.lock().entry(path.clone()).or_default().clone();
        Place { all: self, path, queue: Some(queue) }
    }
}

impl Place<'_> {
    async fn turn(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        Some(self.queue.as_ref()?.lock().await)
    }

    fn is_shared(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| Arc::strong_count(queue) > 2)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut all = self.all.0.lock();
        if !self.is_shared() {
            all.remove(self.path);
        }
        self.queue = None;
    }
}

/// Both steps check first, so that nothing is kept for a caller who will be refused.
pub(super) async fn append(
    call: &Call<'_>,
    body: &mut RequestBody,
    queues: &Queues,
) -> Result<Reply> {
    let first_step = call.first_step()?;
    let (status, access) = tokio::join!(call.stat(), call.dfs.check_access(&call.path, WRITE));
    if status?.is_directory {
        return Err(is_a_directory(&call.path));
    }
    access?;
    if let Some(reply) = first_step {
        return Ok(reply);
    }
    // A short append is here whole before it takes the file, so its sender can hold up nobody.
    let (start, _room) = body.read_ahead(STRETCH_BYTES).await?;
    let deadline = Instant::now() + body.timeouts.idle;
    let place = queues.join(&call.path);
    let _turn = body.queue_for(place.turn()).await;
    let mut writer = body.queue_for(open(call, deadline)).await?;
    writer.write_bytes(start).await?;
    match upload::receive(body, &mut writer, &|| place.is_shared()).await {
        Ok(()) => Ok(writer.close().await.map(|()| reply::empty())?),
        Err(exception) => {
            writer.abort().await;
            Err(exception)
        }
    }
}

/// Waits for a writer that is not in the queue: one at another gateway, or one that was just cut
/// off. However long the queue took, it gives that one a moment.
async fn open(call: &Call<'_>, deadline: Instant) -> Result<FileWriter> {
    let (deadline, mut pause) = (deadline.max(Instant::now() + 10 * LONGEST_PAUSE), FIRST_PAUSE);
    loop {
        match call.dfs.append(&call.path).await {
            Err(error) if error.kind() == ErrorKind::Busy && Instant::now() < deadline => {}
            Err(error) if error.kind() == ErrorKind::IsADirectory => {
                return Err(is_a_directory(&call.path));
            }
            outcome => return Ok(outcome?),
        }
        // Looking costs the namenode far less than asking, which it has to log.
        loop {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            if !call.stat().await?.has_writer || Instant::now() >= deadline {
                break;
            }
        }
    }
}

fn is_a_directory(path: &DfsPath) -> Exception {
    Class::EXISTS
        .because(format!("Cannot append to directory {path}; already exists as a directory."))
}

/// Always true: unlike in HDFS, a cut inside a block is done by the time of the reply.
pub(super) async fn truncate(call: &Call<'_>) -> Result<Reply> {
    let length = call.parameters.unsigned("newlength")?.ok_or_else(|| missing("newlength"))?;
    let refusal = |error: Error| match error.kind() {
        ErrorKind::InvalidInput => Class::HADOOP_ILLEGAL_ARGUMENT.because(error),
        _ => Exception::of_lookup(error, &call.path),
    };
    call.dfs.truncate(&call.path, length).await.map_err(refusal)?;
    Ok(reply::boolean(true))
}
