//! Starts, stops and faults a dfs cluster on this host, one process per node, given a `dfs`
//! binary. `dfs cluster` is built on it, and so can your tests be:
//!
//! ```no_run
//! use dfs_cluster::{Options, Throwaway};
//!
//! # fn example() -> dfs_client::Result<()> {
//! let cluster = Throwaway::start("dfs", &Options::default().datanodes(4))?;
//! let dfs = dfs_client::blocking::Client::new(&cluster.config()?)?;
//! dfs.write("/greeting", "hello")?;
//!
//! cluster.kill("datanode-1")?;
//! assert_eq!(dfs.read("/greeting")?, "hello");
//! # Ok(()) } // The nodes and their directory are gone here, or when this process dies.
//! ```
//!
//! Every function blocks, and may be called from async code. Changes to one cluster take turns,
//! across processes too.

#![warn(missing_docs)]

mod cluster;
mod corrupt;
mod directory;
mod group;
mod launch;
mod options;
mod process;
mod start;
mod state;
mod status;
pub mod supervised;
mod throwaway;
mod undo;

pub use cluster::Cluster;
pub use corrupt::Damage;
pub use directory::JOIN_SECRET_FILE;
pub use options::Options;
pub use status::{NodeStatus, Role, Status};
pub use throwaway::Throwaway;
#[doc(hidden)]
pub use undo::Undo;
