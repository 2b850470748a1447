//! How the processes of a cluster talk: TLS identities, an RPC channel to namenodes, and QUIC
//! streams to datanodes.
//!
//! Peers are trusted by certificate alone. A client pins the fingerprint of the cluster's root,
//! and a node's certificate says its role and id, so no host name is ever checked. The name that a
//! caller asks for starts with its version, which is how a node knows that before any message.

mod authority;
mod calm;
mod credentials;
pub mod gate;
mod link;
pub mod local;
mod namenodes;
mod provider;
pub mod quic;
mod refusals;
pub mod relay;
mod renewal;
pub mod rpc;
pub mod shares;
mod spell;
mod tls;
mod validity;
pub mod web;

pub use authority::{Authority, NodeIdentity};
pub use credentials::{Credentials, JoinSecret};
pub use link::NamenodeLink;
pub use refusals::log_refusal;
pub use spell::Spell;
pub use tls::Trust;
pub use validity::Validity;

use dfs_protocol::{Error, ErrorKind};

/// Says why a server could not listen, and what to do about it.
pub fn listen_error(address: impl std::fmt::Display, error: std::io::Error) -> Error {
    if error.kind() == std::io::ErrorKind::AddrInUse {
        let cause = "the port is taken; stop what is using it, or listen on another";
        return Error::new(ErrorKind::Busy, address, cause);
    }
    let error = Error::from(error);
    let cause = format!("cannot listen ({error}); choose an address of this host and a free port");
    Error::new(error.kind(), address, cause)
}
