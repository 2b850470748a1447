//! The WebHDFS gateway: Hadoop's REST protocol, served through the client library.
//!
//! `server` accepts connections and `routes` hands each request on. For WebHDFS, `call` decodes it,
//! `caller` says who makes it and `operations` answers. The gateway checks no token or permission
//! itself; the namenode does. Queries may hold tokens, so they are never logged.
//! Any other path is the business of a [`site::Site`].
//!
//! `relay` carries the native protocol through the same port. `remote` is the other end: the shell's client for any WebHDFS server.

mod body;
mod call;
mod caller;
pub mod checksum;
mod exception;
mod operations;
mod parameters;
mod proxy;
mod relay;
pub mod remote;
mod reply;
mod routes;
mod server;
mod shares;
pub mod site;
pub mod token;

pub use server::{Gateway, GatewayOptions};

/// What the path of every WebHDFS URL starts with.
const PREFIX: &str = "/webhdfs/v1";

/// The host in `HOST:PORT`, without the brackets of an IPv6 address.
fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}
