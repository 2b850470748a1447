//! Emptying the trash. It is made of ordinary deletes and renames, with their usual checks.
//!
//! A trash holds `Current`, and checkpoints that are named after the time when they stopped being
//! `Current`, in UTC.

use std::net::IpAddr;
use std::sync::Arc;

use dfs_protocol::wire::request::Operation;
use dfs_protocol::wire::{Caller, Delete, DeleteScope, Expunge, List, Listing, Rename, Request};
use dfs_protocol::{DfsPath, Error, ErrorKind, Result, now_ms};
use jiff::Timestamp;
use jiff::tz::Offset;
use prost::Message;

use super::Leader;
use crate::state::Command;

const CURRENT: &str = "Current";
const NAME_FORMAT: &str = "%y%m%d%H%M%S";
/// Checkpoints made within one second get `-1`, `-2` and so on.
const SUFFIXES: u32 = 1000;

/// Who is emptying a trash.
struct Emptier<'a> {
    leader: &'a Arc<Leader>,
    caller: &'a Caller,
    from: Option<IpAddr>,
}

impl Leader {
    pub async fn expunge(
        self: &Arc<Self>,
        caller: &Caller,
        from: IpAddr,
        request: Expunge,
    ) -> Result<()> {
        Emptier { leader: self, caller, from: Some(from) }.expunge(&caller.user, request).await
    }

    pub(super) async fn keep_emptying_trash(self: &Arc<Self>) -> Result<()> {
        let interval = self.parts.config.trash_interval.as_millis() as u64;
        if interval == 0 {
            return Ok(());
        }
        let user = self.parts.storage.read().cluster.superuser.clone();
        let emptier = Emptier {
            leader: self,
            caller: &Caller { user, groups: vec![], superuser: true },
            from: None,
        };
        loop {
            // On the clock, so that restarts do not put it off for ever.
            tokio::time::sleep(std::time::Duration::from_millis(interval - now_ms() % interval))
                .await;
            let mut after = String::new();
            while let Some(users) = emptier.page("/user", &mut after)? {
                for user in users {
                    if let Err(error) = emptier
                        .expunge(&user, Expunge { keep_ms: interval, everything: false })
                        .await
                    {
                        tracing::warn!(%error, user, "cannot empty a trash");
                    }
                }
                tokio::task::yield_now().await;
            }
        }
    }
}

impl Emptier<'_> {
    async fn expunge(&self, user: &str, request: Expunge) -> Result<()> {
        let (trash, now) = (DfsPath::trash(user)?, now_ms());
        let (mut after, mut has_current, mut outcome) = (String::new(), false, Ok(()));
        while let Some(names) = self.page(trash.as_str(), &mut after)? {
            for name in names {
                let is_due = match checkpoint_time(&name) {
                    Some(made) => request.everything || made.saturating_add(request.keep_ms) <= now,
                    None => request.everything && name == CURRENT,
                };
                has_current |= name == CURRENT && !is_due;
                if is_due {
                    // One that cannot be deleted does not keep the others.
                    let path = trash.join(&name)?.into();
                    outcome = outcome
                        .and(self.change(Delete { path, scope: DeleteScope::Tree.into() }).await);
                }
            }
        }
        if has_current {
            self.make_checkpoint(&trash, now).await?;
        }
        outcome
    }

    async fn make_checkpoint(&self, trash: &DfsPath, now_ms: u64) -> Result<()> {
        let time = Timestamp::from_millisecond(now_ms as i64)
            .map_err(|error| Error::invalid("the clock", error))?;
        let stem = time.strftime(NAME_FORMAT).to_string();
        for suffix in 0..SUFFIXES {
            let name = if suffix == 0 { stem.clone() } else { format!("{stem}-{suffix}") };
            let (from, to) = (trash.join(CURRENT)?.into(), trash.join(&name)?.into());
            match self.change(Rename { from, to, ..Rename::default() }).await {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                outcome => return outcome,
            }
        }
        Err(Error::new(ErrorKind::LimitExceeded, trash, "too many checkpoints in one second"))
    }

    /// Succeeds if someone else got there first.
    async fn change(&self, operation: impl Into<Operation>) -> Result<()> {
        let request = Request { operation: Some(operation.into()), ..Request::default() };
        let mut command = Command {
            time_ms: now_ms(),
            user: self.caller.user.clone(),
            request,
            ..Command::default()
        };
        let obstacle = self.leader.prepare(
            &self.leader.parts.storage.read(),
            &mut command,
            self.caller,
            None,
        )?;
        if let Some(obstacle) = obstacle {
            self.leader.overcome(obstacle, &mut command, self.caller, None).await?;
        }
        match self.leader.commit(command, self.from).await {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// The names after `after`, which it moves on. `None` at the end, or if there is no such directory.
    fn page(&self, path: &str, after: &mut String) -> Result<Option<Vec<String>>> {
        let request = List { path: path.into(), start_after: after.clone() };
        let page = match self.leader.parts.storage.read().list(self.caller, &request) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            page => Listing::decode(page?)?,
        };
        let names: Vec<String> =
            page.entries.iter().map(|it| String::from_utf8_lossy(&it.name).into()).collect();
        let Some(last) = names.last() else { return Ok(None) };
        after.clone_from(last);
        Ok(Some(names))
    }
}

/// When the checkpoint of this name was made, if it is one.
fn checkpoint_time(name: &str) -> Option<u64> {
    let (stem, suffix) = name.split_once('-').unwrap_or((name, "0"));
    let time = jiff::civil::DateTime::strptime(NAME_FORMAT, stem)
        .ok()
        .filter(|_| stem.len() == 12 && suffix.parse::<u32>().is_ok())?;
    Some(Offset::UTC.to_timestamp(time).ok()?.as_millisecond().max(0) as u64)
}
