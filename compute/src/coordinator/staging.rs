//! Keeps a job's output out of sight until one rename publishes all of it.
//!
//! The staging directory is hidden in the output's nearest existing ancestor. Each attempt writes
//! to a directory of its own there. The winners' files are gathered in `output`, which gets
//! `_SUCCESS` and is then renamed. Every step here can be repeated after a crash.

use dfs_client::{Client, Move};
use dfs_protocol::wire::jobs::{AttemptId, JobId};
use dfs_protocol::{DfsPath, Error, ErrorKind, InodeId, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

const AT_ONCE: usize = 64;

pub struct Staging {
    pub job: JobId,
    pub dir: String,
    pub output: String,
}

impl Staging {
    /// Refuses an output that exists or that the user cannot make.
    pub async fn choose(user: &Client, job: JobId, output: &str) -> Result<Self> {
        let output = DfsPath::parse(output)?;
        if user.try_stat(&output).await?.is_some() {
            return Err(exists(&output));
        }
        let home = user.home().await?;
        let mut base = output.parent().unwrap_or_else(DfsPath::root);
        // The home directory is made on demand, in a directory that its user cannot write to.
        while base != home {
            match user.try_stat(&base).await? {
                Some(found) if found.is_directory => break,
                Some(_) => return Err(Error::of(ErrorKind::NotADirectory, base)),
                None => base = base.parent().unwrap_or_else(DfsPath::root),
            }
        }
        Ok(Self { job, dir: base.join(&format!(".staging-{job}"))?.into(), output: output.into() })
    }

    pub async fn create(&self, user: &Client) -> Result<()> {
        let about_output = |error: Error| Error::new(error.kind(), &self.output, error.cause());
        user.mkdir(self.gathered()).parents().await.map_err(about_output)
    }

    pub fn attempt_dir(&self, attempt: AttemptId) -> String {
        format!("{}/{}", self.dir, attempt.name(self.job))
    }

    fn gathered(&self) -> String {
        format!("{}/output", self.dir)
    }

    /// Puts the output together, and returns the inode that [`publish`](Self::publish) will rename.
    pub async fn gather(&self, user: &Client, winners: Vec<AttemptId>) -> Result<InodeId> {
        let gathered = self.gathered();
        let move_files = |attempt| {
            let gathered = &gathered;
            async move {
                let files = user.list(self.attempt_dir(attempt)).map_ok(|file| Move {
                    to: format!("{gathered}/{}", file.path.name()),
                    from: file.path.into(),
                    replaces: 0,
                });
                let moves: Vec<_> = files.try_collect().await?;
                if moves.is_empty() { Ok(()) } else { user.commit(moves).await }
            }
        };
        let moves =
            stream::iter(winners).map(move_files).buffer_unordered(AT_ONCE).try_collect::<()>();
        let success = user.write(format!("{gathered}/_SUCCESS"), "");
        let (_, _, status) = tokio::try_join!(moves, success, user.stat(&gathered))?;
        Ok(status.inode)
    }

    pub async fn publish(&self, user: &Client) -> Result<()> {
        if let Some(parent) = DfsPath::parse(&self.output)?.parent()
            && user.try_stat(&parent).await?.is_none()
        {
            user.mkdir(parent).parents().await?;
        }
        let moves = vec![Move { from: self.gathered(), to: self.output.clone(), replaces: 0 }];
        user.commit(moves).await.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => exists(&self.output),
            _ => error,
        })
    }

    /// Whether `inode` was published, even if it has moved on since.
    pub async fn was_published(&self, user: &Client, inode: InodeId) -> Result<bool> {
        Ok(user.try_stat(&self.output).await?.is_some_and(|output| output.inode == inode)
            || (user.try_stat(&self.dir).await?.is_some()
                && user.try_stat(self.gathered()).await?.is_none()))
    }

    pub async fn sweep(&self, user: &Client) -> Result<()> {
        match user.remove_all(&self.dir).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }
}

fn exists(output: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::AlreadyExists,
        output,
        "the output already exists; remove it or choose another",
    )
}
