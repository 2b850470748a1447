//! Spawns one node, and follows its reports. [`crate::supervised`] is the other end.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::Duration;

use dfs_protocol::{Context, Error, ErrorKind, Result};

use crate::process::ProcessId;
use crate::state::{ANY_PORT, Node};
use crate::supervised::Report;
use crate::{Cluster, JOIN_SECRET_FILE};

/// Long enough for a namenode to rebuild a large namespace after a crash.
const READY_LIMIT: Duration = Duration::from_secs(600);

/// A node that is starting. It is killed if this is dropped before [`release`](Self::release).
pub(crate) struct Launch {
    name: String,
    log: PathBuf,
    child: Option<Child>,
    is_ready: bool,
    socket: BufReader<UnixStream>,
}

impl Launch {
    pub fn spawn(cluster: &Cluster, node: &mut Node, namenode: &str) -> Result<Self> {
        let log = cluster.dir.log(&node.name);
        let errors =
            OpenOptions::new().create(true).append(true).open(&log).about(log.display())?;
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(READY_LIMIT))?;

        let mut command = cluster.command();
        command.arg(node.role.to_string()).arg("--supervised").args(&node.arguments);
        command.arg("--dir").arg(cluster.dir.node(&node.name));
        command.arg("--listen").arg(node.address.to_string());
        let metrics_port = node.metrics.take().map_or(0, |address| address.port());
        command.arg(format!("--metrics-port={metrics_port}"));
        let secrets =
            [cluster.dir.spare_secret(), cluster.dir.node(namenode).join(JOIN_SECRET_FILE)];
        // A node that has joined needs no secret, so it can start while the namenode's disk is away.
        if let Some(secret) = secrets.iter().find(|path| path.exists()) {
            command.arg("--secret-file").arg(secret);
        }
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(errors);
        let child = command.spawn().about(cluster.binary.display())?;

        let process = ProcessId::of(child.id());
        let socket = BufReader::new(socket);
        let launch =
            Self { name: node.name.clone(), log, child: Some(child), is_ready: false, socket };
        node.process = Some(process?);
        Ok(launch)
    }

    /// Waits for the node's address. If its old port is taken, it is spawned again on any other.
    pub fn listening(&mut self, cluster: &Cluster, node: &mut Node, namenode: &str) -> Result<()> {
        let mut address = self.address(node);
        let is_port_taken = |error: &Error| {
            error.kind() == ErrorKind::Busy && error.subject() == node.address.to_string()
        };
        if address.as_ref().is_err_and(is_port_taken) {
            self.kill();
            node.address = ANY_PORT;
            *self = Self::spawn(cluster, node, namenode)?;
            address = self.address(node);
        }
        node.address = address.about(&self.name)?;
        Ok(())
    }

    pub fn ready(&mut self) -> Result<()> {
        if !self.is_ready {
            match self.next_report().about(&self.name)? {
                Report::Ready => self.is_ready = true,
                other => return Err(out_of_turn(&other).about(&self.name)),
            }
        }
        Ok(())
    }

    /// Lets the node outlive this process.
    pub fn release(mut self) -> Result<()> {
        self.socket.get_mut().write_all(b"\n").about(&self.name)?;
        if let Some(mut child) = self.child.take() {
            std::thread::Builder::new().spawn(move || child.wait())?;
        }
        Ok(())
    }

    fn address(&mut self, node: &mut Node) -> Result<SocketAddr> {
        match self.next_report()? {
            Report::Monitoring(address) => {
                node.metrics = Some(address);
                self.address(node)
            }
            Report::Listening(address) => Ok(address),
            other => Err(out_of_turn(&other)),
        }
    }

    fn next_report(&mut self) -> Result<Report> {
        let mut line = String::new();
        match self.socket.read_line(&mut line) {
            Ok(1..) => {}
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {
                let cause = format!("not ready after {} s", READY_LIMIT.as_secs());
                return Err(Error::unavailable("", self.with_last_words(&cause)));
            }
            _ => return Err(Error::unavailable("", self.with_last_words("it exited at start"))),
        }
        match serde_json::from_str(&line).map_err(|error| Error::corrupt("its report", error))? {
            Report::Failed { kind, subject, cause } => {
                Err(Error::new(kind.try_into().unwrap_or_default(), subject, cause))
            }
            report => Ok(report),
        }
    }

    /// The log may not survive a failed start, so its end goes into the error.
    fn with_last_words(&self, cause: &str) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        match log.lines().rfind(|line| !line.is_empty() && !line.starts_with("note:")) {
            Some(last) => format!("{cause}; its log ends: {last}"),
            None => cause.into(),
        }
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and_then(|()| child.wait()).ok();
        }
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        self.kill();
    }
}

fn out_of_turn(report: &Report) -> Error {
    Error::corrupt("", format!("it reported {report:?} out of turn; is it another version of dfs?"))
}
