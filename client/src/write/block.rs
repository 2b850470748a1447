//! One block of a file that is being written.

use std::sync::Arc;

use bytes::Bytes;
use dfs_protocol::checksum::{self, Sum};
use dfs_protocol::wire::{WritableBlock, WrittenBlock};
use dfs_protocol::{Error, ErrorKind, Result};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::chain::{Chain, Source};
use super::cutter::{Cutter, Piece, Then};
use super::lease::Lease;

/// The file's handle on the task that writes one block.
pub(super) struct BlockWriter {
    pub length: u64,
    /// How much had been given to a publish, or was there before.
    pub published_length: u64,
    last_asked: Then,
    pieces: mpsc::Sender<Piece>,
    reports: mpsc::UnboundedReceiver<Result<WrittenBlock>>,
    _task: AbortOnDropHandle<()>,
}

impl BlockWriter {
    /// `sums` and `partial` describe what the block already holds.
    pub fn start(
        lease: Arc<Lease>,
        block: WritableBlock,
        capacity: u64,
        sums: Vec<Sum>,
        partial: Bytes,
    ) -> Result<Self> {
        if !checksum::is_hashable(block.hash_offset, capacity) {
            return Err(Error::corrupt(&lease.path, "the namenode gave a misaligned block"));
        }
        let cutter = Cutter::new(block.hash_offset, sums, partial);
        let length = cutter.length;
        let (pieces, incoming) = mpsc::channel(2);
        let (reporter, reports) = mpsc::unbounded_channel();
        let chain = Chain::new(lease, block, length, reporter);
        let task = AbortOnDropHandle::new(tokio::spawn(chain.run(Source { incoming, cutter })));
        Ok(Self {
            length,
            published_length: length,
            last_asked: Then::Continue,
            pieces,
            reports,
            _task: task,
        })
    }

    pub async fn send(&mut self, piece: Piece) -> Result<()> {
        self.length += piece.bytes.len() as u64;
        self.last_asked = piece.then;
        match self.pieces.send(piece).await {
            Ok(()) => Ok(()),
            Err(_task_ended) => self.report().await.map(drop),
        }
    }

    pub async fn ask_for_ack(&mut self, then: Then) -> Result<()> {
        self.send(Piece { bytes: Bytes::new(), then, wants_ack: true, budget: None }).await
    }

    /// Syncs what was sent, and describes it for a publish; `None` if nothing is new.
    pub async fn written(&mut self, then: Then) -> Result<Option<WrittenBlock>> {
        if self.length == self.published_length {
            return Ok(None);
        }
        if self.last_asked == Then::Continue {
            self.ask_for_ack(then).await?;
        }
        let written = self.report().await?;
        self.published_length = self.length;
        Ok(Some(written))
    }

    async fn report(&mut self) -> Result<WrittenBlock> {
        self.reports
            .recv()
            .await
            .unwrap_or_else(|| Err(Error::new(ErrorKind::Other, "", "the runtime is stopping")))
    }
}
