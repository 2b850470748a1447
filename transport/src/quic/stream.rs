//! The two halves of a stream: length-prefixed messages, with raw bytes between them.

use std::fmt::Display;
use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use dfs_protocol::wire::{Ack, Answer};
use dfs_protocol::{Error, Result, limits, pieces};
use futures_util::FutureExt;
use prost::Message;

use super::visitor::Visitor;

/// What a stranger is charged for each piece that it sends, besides its bytes.
const PIECE_BYTES: usize = 128;

/// A failed write, and the node whose fault it is.
pub type Fault = (u64, Error);

pub struct Stream {
    pub sender: Sender,
    pub receiver: Receiver,
}

impl Stream {
    /// `opening` goes out with the first message.
    pub(super) fn new(
        (send, recv): (quinn::SendStream, quinn::RecvStream),
        opening: Option<u8>,
    ) -> Self {
        let receiver = Receiver { inner: recv, visitor: None };
        let staged = opening.into_iter().collect();
        Self { sender: Sender { inner: send, staged, finished: false }, receiver }
    }

    pub(super) fn accepted(
        halves: (quinn::SendStream, quinn::RecvStream),
        visitor: &Arc<Visitor>,
    ) -> Self {
        let mut stream = Self::new(halves, None);
        stream.receiver.visitor = (!visitor.pass.is_proven()).then(|| visitor.clone());
        stream
    }

    /// Sends the only request of this stream, and reads the first answer.
    pub async fn request<R: Message + Default>(&mut self, request: &impl Message) -> Result<R> {
        self.sender.message(request).await?;
        self.sender.finish();
        self.receiver.answer().await
    }
}

/// Dropping it without [`finish`](Self::finish) resets the stream, so that an abandoned transfer
/// never looks complete. No method is cancel safe.
pub struct Sender {
    inner: quinn::SendStream,
    /// Goes out with the next message.
    staged: BytesMut,
    finished: bool,
}

impl Sender {
    /// Holds a message back until the next one is sent, so that the two share a packet.
    pub fn stage(&mut self, message: &impl Message) {
        let length = message.encoded_len();
        self.staged.reserve(4 + length);
        self.staged.put_u32_le(length as u32);
        message.encode_raw(&mut self.staged);
    }

    pub async fn message(&mut self, message: &impl Message) -> Result<()> {
        self.message_and_bytes(message, &[]).await
    }

    /// A message and the bytes after it, in as few packets as they fit.
    pub async fn message_and_bytes(
        &mut self,
        message: &impl Message,
        pieces: &[Bytes],
    ) -> Result<()> {
        self.stage(message);
        let frames = std::mem::take(&mut self.staged).freeze();
        let mut all: Vec<_> = std::iter::once(frames).chain(pieces.iter().cloned()).collect();
        self.inner.write_all_chunks(&mut all).await.map_err(broken)
    }

    /// A reply or a failure, for [`Receiver::answer`].
    pub async fn answer(&mut self, outcome: Result<impl Message>) -> Result<()> {
        self.message(&Answer::new(0, outcome.map(|reply| reply.encode_to_vec().into()))).await
    }

    pub async fn bytes(&mut self, bytes: Bytes) -> Result<()> {
        self.inner.write_chunk(bytes).await.map_err(broken)
    }

    /// Ends the stream. What was sent is still delivered after a drop.
    pub fn finish(&mut self) {
        self.finished = true;
        self.inner.finish().ok();
    }

    /// Waits until the peer has everything after a finish, has stopped reading, or is gone.
    pub async fn closed(&mut self) {
        self.inner.stopped().await.ok();
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if !self.finished {
            self.inner.reset(0u32.into()).ok();
        }
    }
}

/// A stream that ends early is an error. Only [`piece`](Self::piece) is cancel safe.
pub struct Receiver {
    inner: quinn::RecvStream,
    /// Present if the peer had not proved itself when it opened the stream.
    visitor: Option<Arc<Visitor>>,
}

impl Receiver {
    fn stranger(&self) -> Option<&Visitor> {
        self.visitor.as_deref().filter(|visitor| !visitor.pass.is_proven())
    }

    pub async fn message<M: Message + Default>(&mut self) -> Result<M> {
        let mut length = [0; 4];
        self.fill(&mut length).await?;
        let length = u32::from_le_bytes(length) as usize;
        if length > limits::MESSAGE_BYTES {
            return Err(Error::corrupt("", format!("the peer sent a message of {length} bytes")));
        }
        let encoded = self.bytes(length).await?;
        if let Some(stranger) = self.stranger() {
            stranger.look_for_ticket(encoded.clone());
        }
        Ok(M::decode(encoded)?)
    }

    /// The reply or the failure that [`Sender::answer`] sent.
    pub async fn answer<M: Message + Default>(&mut self) -> Result<M> {
        self.message::<Answer>().await?.decode_reply()
    }

    /// How much of a block has been synced by the chain that starts at `peer`.
    pub async fn ack(&mut self, peer: u64) -> Result<u64, Fault> {
        let ack: Ack = self.message().await.map_err(|error| (peer, error))?;
        ack.failure.map_or(Ok(ack.synced), |failure| Err((ack.failed_node, failure.into())))
    }

    /// The next bytes, up to `limit`, without a copy.
    pub async fn piece(&mut self, limit: usize) -> Result<Bytes> {
        let piece = self.inner.read_chunk(limit, true).await.map_err(broken)?;
        let piece = piece.ok_or_else(|| lost("the stream ended early"))?.bytes;
        let Some(stranger) = self.stranger() else { return Ok(piece) };
        stranger.pass.charge(piece.len() + PIECE_BYTES);
        // One byte would otherwise keep its whole datagram in memory.
        Ok(Bytes::copy_from_slice(&piece))
    }

    /// Exactly `length` bytes as they arrived, without a copy.
    pub async fn pieces(&mut self, mut length: usize) -> Result<Vec<Bytes>> {
        let mut pieces = Vec::new();
        while length > 0 {
            let piece = self.piece(length).await?;
            length -= piece.len();
            pieces.push(piece);
        }
        Ok(pieces)
    }

    /// Exactly `length` bytes. Memory is taken only as they arrive.
    pub async fn bytes(&mut self, length: usize) -> Result<Bytes> {
        self.pieces(length).await.map(pieces::join)
    }

    pub async fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.inner.read_exact(buffer).await.map_err(|error| match error {
            quinn::ReadExactError::ReadError(error) => broken(error),
            early => lost(early),
        })
    }

    /// Waits for the peer's finish. Dropping a receiver before it costs the peer a packet.
    pub async fn end(&mut self) -> Result<()> {
        match self.inner.read_chunk(1, true).await.map_err(broken)? {
            None => Ok(()),
            Some(_) => Err(Error::corrupt("", "the peer sent more than expected")),
        }
    }
}

impl Drop for Receiver {
    /// Unless it has read the finish, quinn sends a packet to stop the stream.
    fn drop(&mut self) {
        self.inner.read_chunk(1, true).now_or_never();
    }
}

pub(super) fn lost(cause: impl Display) -> Error {
    Error::unavailable("", cause)
}

/// quinn keeps the reason that a peer gave for closing among the error's sources.
fn broken(error: impl std::error::Error) -> Error {
    let root = std::iter::successors(error.source(), |cause| cause.source()).last();
    root.map_or_else(|| lost(&error), |root| lost(format_args!("{error}: {root}")))
}
