//! Calls over one long two-way tonic stream, on TLS over TCP. Bodies are opaque here.

mod channel;
mod metered;
mod one_task;
mod server;

pub use channel::{Channel, Connector};
pub use server::{Handler, Observer, Pause, Peer, Responder, serve};

const HTTP2: &[u8] = b"h2";
/// The id of an answer that no call asked for.
const NOTICE_ID: u64 = 0;
/// In the head of the answers, the namenode's version.
const VERSION_HEADER: &str = "dfs-version";
const WINDOW_BYTES: u32 = 4 << 20;
const FRAME_BYTES: u32 = 256 << 10;
