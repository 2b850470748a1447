//! The audit log: one line of JSON for each change and each refusal.
//!
//! A thread of its own formats and writes the lines, a moment after the caller has been answered.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::IpAddr;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use dfs_protocol::wire::request::Operation;
use dfs_protocol::{Error, Result, wire};
use dfs_transport::Spell;
use prost::Message;
use serde::Serialize;

use crate::layout::Layout;
use crate::raft::Commands;
use crate::state::Command;

const QUEUED_EVENTS: usize = 1024;
/// Lines gather this long, so that callers seldom have to wake the thread.
const PAUSE: Duration = Duration::from_millis(10);
const OLD_FILES: usize = 4;
/// Left to the kernel, lines would reach the disk in great writes that hold up the Raft log's syncs.
const BYTES_PER_SYNC: u64 = 4 << 20;
/// Keeps an enormous request from filling the log.
const TEXT_BYTES: usize = dfs_protocol::limits::PATH_BYTES;

/// Where a command came from, if from a caller, and how it ended.
pub type Ending = (Option<IpAddr>, Result<Bytes>);

enum Event {
    Ended(Arc<Commands>, Vec<Ending>),
    Finish,
}

#[derive(Clone)]
pub struct Audit(mpsc::SyncSender<Event>);

pub struct AuditThread(Audit, JoinHandle<()>);

impl Audit {
    pub fn start(layout: Layout, rotate_at: u64) -> Result<(Self, AuditThread)> {
        let (sender, events) = mpsc::sync_channel(QUEUED_EVENTS);
        let write = move || write_events(&events, &layout, rotate_at);
        let thread = std::thread::Builder::new().name("audit".into()).spawn(write)?;
        Ok((Self(sender.clone()), AuditThread(Self(sender), thread)))
    }

    /// Blocks if the thread is far behind: no line is dropped.
    pub fn record(&self, commands: Arc<Commands>, endings: Vec<Ending>) {
        self.0.send(Event::Ended(commands, endings)).ok();
    }

    /// Records a call that did its work through chores.
    pub fn success(&self, command: Command, from: IpAddr) {
        self.record(
            Arc::new(Commands { list: vec![command] }),
            vec![(Some(from), Ok(Bytes::new()))],
        );
    }

    /// Records a call that was refused before it reached the log.
    pub fn refusal(&self, command: Command, from: IpAddr, error: Error) {
        self.record(Arc::new(Commands { list: vec![command] }), vec![(Some(from), Err(error))]);
    }
}

impl AuditThread {
    /// Blocks until every line so far is written.
    pub fn finish(self) {
        self.0.0.send(Event::Finish).ok();
        self.1.join().ok();
    }
}

fn write_events(events: &mpsc::Receiver<Event>, layout: &Layout, rotate_at: u64) {
    let failing = Spell::new("cannot write the audit log", "the audit log is written again");
    while let Ok(first) = events.recv() {
        let (mut text, mut is_last, mut count) = (Vec::new(), false, 0);
        for event in std::iter::once(first).chain(events.try_iter()).take(QUEUED_EVENTS) {
            count += 1;
            let Event::Ended(commands, endings) = event else {
                is_last = true;
                break;
            };
            for line in
                commands.list.iter().zip(&endings).filter_map(|(it, end)| Line::new(it, end))
            {
                serde_json::to_writer(&mut text, &line).ok();
                text.push(b'\n');
            }
        }
        failing.note(&append(layout, &text, rotate_at));
        if is_last {
            return;
        }
        if count < QUEUED_EVENTS / 2 {
            std::thread::sleep(PAUSE);
        }
    }
}

/// Opens the file each time, so that an administrator may move it away.
fn append(layout: &Layout, text: &[u8], rotate_at: u64) -> io::Result<()> {
    let mut file = File::options().create(true).append(true).open(layout.audit_log(0))?;
    file.write_all(text)?;
    let length = file.metadata()?.len();
    if length % BYTES_PER_SYNC < text.len() as u64 {
        file.sync_data()?;
    }
    if !text.is_empty() && length >= rotate_at {
        for age in (0..OLD_FILES).rev().filter(|age| layout.audit_log(*age).exists()) {
            fs::rename(layout.audit_log(age), layout.audit_log(age + 1))?;
        }
    }
    Ok(())
}

/// Fields are picked one by one, so that no secret or attribute value can reach a line.
#[derive(Default, Serialize)]
struct Line<'a> {
    time_ms: u64,
    user: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    proxy_user: Option<&'a str>,
    from: Option<IpAddr>,
    operation: &'static str,
    /// The paths, users or ids concerned.
    on: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inode: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'a str>,
}

impl<'a> Line<'a> {
    /// `None` for the namenode's own chores, and for the steps between opening and closing a file.
    fn new(command: &'a Command, (from, outcome): &'a Ending) -> Option<Self> {
        use Operation as O;
        let operation = command.request.operation.as_ref()?;
        let mut line = Self {
            time_ms: command.time_ms,
            user: cut(&command.user),
            proxy_user: command.proxy_user.as_deref(),
            from: *from,
            operation: operation.name(),
            on: subjects(operation).into_iter().map(cut).collect(),
            outcome: outcome.as_ref().map_or_else(|error| error.kind().as_str_name(), |_| "OK"),
            cause: outcome.as_ref().err().map(|error| cut(error.cause())),
            ..Self::default()
        };
        match (operation, outcome) {
            (
                O::AddBlock(_) | O::ReopenBlock(_) | O::Publish(wire::Publish { close: false, .. }),
                Ok(_),
            ) => return None,
            (O::Publish(wire::Publish { inode, .. }) | O::Abandon(wire::Abandon { inode }), _) => {
                line.inode = Some(*inode)
            }
            (O::Create(_) | O::Append(_), Ok(reply)) => {
                line.inode = wire::Writer::decode(reply.clone()).ok().map(|it| it.inode);
                line.detail = detail(operation);
            }
            (O::CreateToken(_) | O::CreateDelegation(_) | O::DrawToken(_), Ok(reply)) => {
                let info = wire::NewToken::decode(reply.clone()).ok().and_then(|it| it.info);
                line.detail = info.map(|info| format!("token {} of {}", info.id, info.user));
            }
            _ => line.detail = detail(operation).map(|text| cut(&text).into()),
        }
        Some(line)
    }
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES)]
}

fn subjects(operation: &Operation) -> Vec<&str> {
    use Operation as O;
    macro_rules! paths {
        ($($name:ident)*) => {
            match operation {
                $(O::$name(it) => vec![&it.path],)*
                O::Rename(it) => vec![&it.from, &it.to],
                O::Commit(it) => it.moves.iter().flat_map(|it| [&it.from[..], &it.to]).collect(),
                O::Concat(it) => [&it.path].into_iter().chain(&it.sources).map(|it| &it[..]).collect(),
                O::CreateToken(it) => vec![&it.user],
                O::SetGroups(it) => vec![&it.user],
                // Someone may give a token in place of its id.
                O::RevokeToken(it) if it.id.len() == crate::state::TOKEN_ID_CHARS => vec![&it.id],
                O::AcquireLock(it) => vec![&it.name],
                _ => vec![],
            }
        };
    }
    paths!(Stat List Open Mkdir Create Append Truncate Delete SetReplication SetAttributes EditAcl
        GetAcl SetXattr RemoveXattr GetXattrs SetQuota SetTypeQuota Summarize CheckAccess)
}

/// What a change of rights or limits asked for.
fn detail(operation: &Operation) -> Option<String> {
    let listed = |entries: &[wire::AclEntry]| {
        entries.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
    };
    let given =
        |parts: &[Option<String>]| parts.iter().flatten().cloned().collect::<Vec<_>>().join(" ");
    let limit = |name, limit: wire::Limit| {
        format!("{name}={}", limit.value.map_or("none".into(), |it| it.to_string()))
    };
    Some(match operation {
        Operation::SetAttributes(wire::SetAttributes { attributes: Some(it), .. }) => given(&[
            it.owner.as_ref().map(|owner| format!("owner={owner}")),
            it.group.as_ref().map(|group| format!("group={group}")),
            it.mode.map(|mode| format!("mode={mode:o}")),
            (!it.acl.is_empty()).then(|| format!("acl={}", listed(&it.acl))),
        ]),
        Operation::SetQuota(it) => {
            given(&[it.names.map(|it| limit("names", it)), it.space.map(|it| limit("space", it))])
        }
        Operation::EditAcl(it) => format!("{} {}", it.edit().as_str_name(), listed(&it.entries)),
        Operation::Create(it) if it.close => "closed".into(),
        Operation::SetGroups(it) => it.groups.join(","),
        Operation::SetXattr(it) => it.xattr.as_ref()?.name.clone(),
        Operation::RemoveXattr(it) => it.name.clone(),
        Operation::SetReplication(it) => format!("replication={}", it.replication),
        Operation::RemoveNamenode(it) => format!("node={}", it.id),
        Operation::RemoveNode(it) => format!("node={} accept_loss={}", it.id, it.accept_loss),
        Operation::SetDuty(it) => format!("node={} duty={}", it.node, it.duty().as_str_name()),
        Operation::GetJoinSecret(it) => format!("replace={}", it.replace?),
        Operation::Truncate(it) => format!("length={}", it.length),
        _ => return None,
    })
}
