//! Streams to datanodes. One UDP port serves every [`Service`] of a node.

mod batch;
mod congestion;
mod dialer;
mod kept;
mod listener;
mod paths;
mod probe;
mod relayed;
mod socket;
mod stream;
mod tuning;
mod visitor;

pub use dialer::Dialer;
pub(crate) use dialer::resolve;
pub use listener::{Incoming, Listener};
pub use paths::{Packets, Paths, PathsReport};
pub use socket::buffer_limits;
pub use stream::{Fault, Receiver, Sender, Stream};
pub(crate) use tuning::any_address_for;

/// The same in every release, so that a handshake gets as far as comparing versions.
const PROTOCOL: &[u8] = b"dfs";

/// What a stream is for: its first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Blocks = 1,
    /// A compute worker: tasks to run, and map output to fetch.
    Worker = 2,
    Coordinator = 3,
}
