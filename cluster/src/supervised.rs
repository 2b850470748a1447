//! The side of the `dfs` binary: how a process that this library started reports to it.
//!
//! A node's standard input is a socket to its starter. The node says where it listens, then that
//! it is ready or why it is not. It exits if the socket closes before the starter has recorded it
//! and let it go, so no node ever runs unrecorded.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use dfs_protocol::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::directory::Directory;

/// One line of JSON.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// Before `Listening`, if the node serves metrics.
    Monitoring(SocketAddr),
    Listening(SocketAddr),
    Ready,
    Failed {
        kind: i32,
        subject: String,
        cause: String,
    },
}

/// A node's link to the process that started it.
pub struct Starter(UnixStream);

impl Starter {
    /// Takes over standard input, and leaves the caller's session.
    ///
    /// # Safety
    /// It closes every descriptor above standard error, so nothing may own one yet.
    #[allow(unsafe_code)]
    pub unsafe fn attach() -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { detach() };
        let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        std::thread::Builder::new().spawn(|| {
            if std::io::stdin().read_exact(&mut [0]).is_err() {
                std::process::exit(1);
            }
        })?;
        Ok(Self(socket))
    }

    /// The node has a port for its metrics.
    pub fn monitoring(&self, address: SocketAddr) {
        self.send(&Report::Monitoring(address));
    }

    /// The node has its port.
    pub fn listening(&self, address: SocketAddr) {
        self.send(&Report::Listening(address));
    }

    /// The node serves.
    pub fn ready(&self) {
        self.send(&Report::Ready);
    }

    /// The node is about to exit.
    pub fn failed(&self, error: &Error) {
        let (subject, cause) = (error.subject().into(), error.cause().into());
        self.send(&Report::Failed { kind: error.kind().into(), subject, cause });
    }

    fn send(&self, report: &Report) {
        if let Ok(line) = serde_json::to_string(report) {
            // A starter that has gone needs no report.
            (&self.0).write_all(format!("{line}\n").as_bytes()).ok();
        }
    }
}

/// Waits until standard input closes, which it does however the owner of a
/// [`Throwaway`](crate::Throwaway) dies, then kills that cluster and removes `dir`.
///
/// # Safety
/// As [`Starter::attach`].
#[allow(unsafe_code)]
pub unsafe fn sweep_after_owner(dir: &Path) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { detach() };
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    crate::throwaway::destroy(&Directory(dir.into()))
}

/// Gets out of reach of the terminal's signals, and lets go of any pipe or lock that the starter
/// inherited, whose other users would wait for this process to end.
#[allow(unsafe_code)]
unsafe fn detach() {
    rustix::process::setsid().ok();
    // SAFETY: nothing in this process owns these descriptors, as our callers promise.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}
