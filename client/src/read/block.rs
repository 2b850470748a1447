//! Reads one block from the best replica, turning to the others when it fails or is slow.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Instant;

use bytes::Bytes;
use dfs_protocol::checksum::{self, CHUNK_BYTES, Sum};
use dfs_protocol::wire::{self, BlockContent, LocatedBlock};
use dfs_protocol::{BlockId, Error, ErrorKind, Result, pieces};
use futures_util::FutureExt;

use super::replica::{Expected, Replica};
use crate::Client;

pub(crate) struct BlockReader {
    id: BlockId,
    /// Where it starts in its file.
    pub offset: u64,
    expected: Arc<Expected>,
    /// Each with whether it has been found missing or damaged.
    replicas: Vec<(Replica, AtomicBool)>,
}

impl BlockReader {
    pub fn new(block: LocatedBlock) -> Result<Self> {
        let id = block.id.unwrap_or_default();
        let content = block.content.filter(BlockContent::is_well_formed);
        let content = content.ok_or_else(|| Error::corrupt(id, "its record is malformed"))?;
        let expected = Arc::new(Expected { content, ticket: block.ticket, sums: OnceLock::new() });
        let replica = |node| (Replica::new(node, expected.clone()), AtomicBool::new(false));
        let replicas = block.nodes.into_iter().map(replica).collect();
        Ok(Self { id, offset: block.offset, expected, replicas })
    }

    pub fn length(&self) -> u64 {
        self.expected.content.length
    }

    /// The bytes of its file that it holds.
    pub fn span(&self) -> Range<u64> {
        self.offset..self.offset + self.length()
    }

    /// The hashes of its full chunks, and the bytes after them: what a writer needs to go on.
    pub async fn read_end(&self, client: &Client) -> Result<(Vec<Sum>, Bytes)> {
        let length = self.length();
        let last_start = checksum::chunk_start(length - 1);
        let last = pieces::join(self.read(client, last_start..length).await?);
        // With no table, the last chunk was the whole block.
        let alone = || checksum::hash_chunks(self.expected.content.hash_offset, &[&last]);
        let mut sums = self.expected.sums.get().cloned().unwrap_or_else(alone);
        sums.truncate(length as usize / CHUNK_BYTES);
        Ok((sums, if last.len() < CHUNK_BYTES { last } else { Bytes::new() }))
    }

    /// Verified bytes. `range` counts from the start of the block, and lies within it.
    pub async fn read(&self, client: &Client, range: Range<u64>) -> Result<Vec<Bytes>> {
        let start = checksum::chunk_start(range.start);
        let end = range.end.next_multiple_of(CHUNK_BYTES as u64).min(self.length());
        let chunks = self.read_chunks(client, start..end).await?;
        if (start..end) == range {
            return Ok(chunks);
        }
        Ok(pieces::slice(&chunks, (range.start - start) as usize..(range.end - start) as usize))
    }

    async fn read_chunks(&self, client: &Client, range: Range<u64>) -> Result<Vec<Bytes>> {
        let datanodes = &client.shared.datanodes;
        let order = self.best_first(client);
        let mut untried = order.iter().copied().enumerate();
        let mut attempts = Vec::new();
        let mut last_error = Error::unavailable("", "no datanode holds it");
        loop {
            if let Some((rank, index)) = untried.next() {
                let (read, started) =
                    (self.replicas[index].0.read(client, range.clone()), Instant::now());
                attempts.push(Box::pin(async move { (rank, read.await, started.elapsed()) }));
            }
            let finished = if untried.len() == 0 {
                Ok(first_of(&mut attempts).await)
            } else {
                tokio::time::timeout(datanodes.hedge_after(), first_of(&mut attempts)).await
            };
            match finished {
                Ok(Some((rank, Ok(pieces), took))) => {
                    datanodes.record_read(took);
                    let overtaken = order[..rank].iter().map(|index| &self.replicas[*index]);
                    for (slow, _) in overtaken.filter(|(_, is_bad)| !is_bad.load(Relaxed)) {
                        datanodes.suspect(slow.id());
                    }
                    return Ok(pieces);
                }
                Ok(Some((rank, Err(error), _))) => {
                    last_error = self.blame(client, order[rank], error).await
                }
                Ok(None) => return Err(self.unreadable(&last_error)),
                Err(_too_slow) => {}
            }
        }
    }

    fn best_first(&self, client: &Client) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.replicas.len()).collect();
        if order.len() > 1 {
            let (datanodes, defaults) = (&client.shared.datanodes, &client.defaults);
            let suspects = datanodes.suspects();
            order.sort_by_key(|index| {
                let (replica, is_bad) = &self.replicas[*index];
                let is_far = !datanodes.is_local(replica.id());
                (
                    is_bad.load(Relaxed),
                    suspects.contains(&replica.node.id),
                    is_far,
                    replica.node.id != defaults.preferred_node,
                )
            });
        }
        order
    }

    async fn blame(&self, client: &Client, index: usize, error: Error) -> Error {
        let (replica, is_bad) = &self.replicas[index];
        match error.kind() {
            ErrorKind::Unavailable => client.shared.datanodes.suspect(replica.id()),
            ErrorKind::Unauthenticated => {}
            _ if is_bad.swap(true, Relaxed) => {}
            // Awaited, so that a short-lived process has said it before it exits.
            _ => {
                let report = wire::ReportReplica {
                    ticket: self.expected.ticket.clone(),
                    node: replica.node.id,
                };
                tokio::time::timeout(client.shared.datanodes.hedge_after(), client.call(report))
                    .await
                    .ok();
            }
        }
        error.about(format!("datanode {} at {}", replica.node.id, replica.node.address))
    }

    fn unreadable(&self, last_error: &Error) -> Error {
        let kind = if last_error.kind() == ErrorKind::Corrupt {
            ErrorKind::Corrupt
        } else {
            ErrorKind::Unavailable
        };
        Error::new(kind, "", format!("no readable replica of {} ({last_error})", self.id))
    }
}

/// Removes the first attempt to finish; `None` if there are none. `FuturesUnordered` wakes its own
/// task after polling all that it holds, which costs every read the waking of a second thread.
async fn first_of<F: Future + Unpin>(attempts: &mut Vec<F>) -> Option<F::Output> {
    std::future::poll_fn(|context| {
        for index in 0..attempts.len() {
            if let Poll::Ready(outcome) = attempts[index].poll_unpin(context) {
                attempts.swap_remove(index);
                return Poll::Ready(Some(outcome));
            }
        }
        if attempts.is_empty() { Poll::Ready(None) } else { Poll::Pending }
    })
    .await
}
