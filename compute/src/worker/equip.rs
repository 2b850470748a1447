//! Gives an attempt's directory what its job has brought, and decides how the task is started.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use dfs_client::Config;
use dfs_mapreduce::task::ARGUMENT;
use dfs_protocol::wire::jobs::Assignment;
use dfs_protocol::wire::jobs::job_spec::Program;
use dfs_protocol::wire::side::SideFile;
use dfs_protocol::{Context, Error, Result, Settings, settings};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::cache::Held;
use super::{Shared, blocking};
use crate::sandbox::OWN_BINARY;

/// The one built-in job that runs its users' programs.
const STREAMING: &str = "streaming";
const FETCHES_AT_ONCE: usize = 8;

pub(super) struct Equipment {
    pub command: Command,
    /// To be kept until the task has ended.
    pub side_files: Vec<Held>,
}

impl Shared {
    pub(super) async fn equip(
        &self,
        assignment: &Assignment,
        job_settings: &Settings,
        dir: &Path,
    ) -> Result<Equipment> {
        let spec = assignment.spec.as_ref();
        let wanted = spec.map_or(&[][..], |spec| &spec.side_files);
        let side_files = self.link_side_files(wanted, &assignment.token, dir).await?;
        let (program, runs_others) = match spec.and_then(|spec| spec.program.as_ref()) {
            Some(Program::Binary(name)) => (path_of_binary(name)?, true),
            Some(Program::BuiltIn(name)) => (OWN_BINARY.into(), name == STREAMING),
            None => (OWN_BINARY.into(), false),
        };
        let mut sandbox = &self.sandbox;
        if runs_others {
            sandbox = self.sandbox_with_python.get_or_init(|| sandbox.clone().with_python()).await;
            let text = self.config_for(&assignment.token, job_settings)?.to_text()?;
            let (sandbox, dir) = (sandbox.clone(), dir.to_owned());
            blocking(move || sandbox.give_config(&dir, &text).about(dir.display())).await?;
        }
        let mut command = sandbox.command(dir, &program);
        command.arg(ARGUMENT);
        Ok(Equipment { command, side_files })
    }

    async fn link_side_files(
        &self,
        all: &[SideFile],
        token: &str,
        dir: &Path,
    ) -> Result<Vec<Held>> {
        if all.is_empty() {
            return Ok(Vec::new());
        }
        SideFile::check_all(all)?;
        let owner = self.client.with_token(token);
        let user = owner.whoami().await?.user;
        let link = async |side: &SideFile| {
            let held = self.cache.get(&owner, &user, side).await?;
            symlink(&held.path, dir.join(&side.name)).about(&side.name).map(|()| held)
        };
        let links: Vec<_> = all.iter().map(link).collect();
        stream::iter(links).buffer_unordered(FETCHES_AT_ONCE).try_collect().await
    }

    /// For `dfs` inside a task. It has the job's settings for files, but not those that would
    /// shape another job.
    fn config_for(&self, token: &str, job_settings: &Settings) -> Result<Config> {
        let mut settings = Settings::default();
        let is_for_files = |key: &str| {
            key.starts_with("fs.") || key.starts_with("dfs.") && !key.starts_with("dfs.job.")
        };
        for (key, text, _) in job_settings.given().filter(|(key, ..)| is_for_files(key)) {
            settings.set(key, text)?;
        }
        settings.set(settings::PREFERRED_NODE.key, &self.node.id.to_string())?;
        Ok(Config {
            namenodes: self.client.namenode_addresses(),
            namenodes_file: None,
            fingerprint: self.client.fingerprint(),
            token: token.into(),
            settings,
        })
    }
}

/// The sandbox lets a task read and run its program, so that must be in the task's directory.
fn path_of_binary(name: &str) -> Result<String> {
    if name.contains('/') {
        return Err(Error::invalid(name, "a job's program is the name of one of its side files"));
    }
    Ok(format!("./{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_outside_the_tasks_directory_is_refused() {
        assert_eq!(path_of_binary("count").unwrap(), "./count");
        assert!(path_of_binary("../other/count").is_err());
    }
}
