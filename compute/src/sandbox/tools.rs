//! The programs that tasks find by name: those that the datanode itself would, as far as tasks may
//! read them, and its Python in any case.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use super::allow_list::SYSTEM;

const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const ASK_PYTHON: &str =
    "import sys; print(sys.executable, sys.prefix, sys.base_prefix, sep='\\n')";
const PYTHON_LIMIT: Duration = Duration::from_secs(30);
/// What Python needs of its prefix, which may be a home or a project and so is not shown whole.
const PYTHON_PARTS: [&str; 5] = ["bin", "lib", "lib64", "ssl", "pyvenv.cfg"];

/// `fixed` is the administrator's choice, or empty.
pub(super) fn search_path(fixed: &str, readable: &[PathBuf]) -> Vec<PathBuf> {
    if !fixed.is_empty() {
        return env::split_paths(fixed).collect();
    }
    let is_usable =
        |dir: &PathBuf| is_system(dir) || readable.iter().any(|tree| dir.starts_with(tree));
    let mut path = Vec::new();
    for dir in own_path().into_iter().filter(is_usable).chain(env::split_paths(USUAL_PATH)) {
        if !path.contains(&dir) {
            path.push(dir);
        }
    }
    path
}

fn own_path() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).filter(|dir| dir.is_absolute()).collect()
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|tree| path.starts_with(tree))
}

/// A Python outside the system's directories, as from pyenv, conda or a virtual environment.
pub(super) struct Python {
    /// The directory of the interpreter itself. A version manager's shim would not work in a task.
    pub bin: PathBuf,
    pub installed: Vec<PathBuf>,
}

impl Python {
    pub async fn find() -> Option<Self> {
        let found =
            own_path().into_iter().map(|dir| dir.join("python3")).find(|it| it.is_file())?;
        if is_system(&found) && is_system(&found.canonicalize().ok()?) {
            return None;
        }
        let mut ask = tokio::process::Command::new(&found);
        ask.args(["-I", "-c", ASK_PYTHON]).stdin(Stdio::null()).kill_on_drop(true);
        let answer =
            tokio::time::timeout(PYTHON_LIMIT, ask.output()).await.ok().and_then(Result::ok);
        let python = answer.and_then(|answer| Self::parse(str::from_utf8(&answer.stdout).ok()?));
        match &python {
            Some(python) => tracing::info!(path = %python.bin.display(), "tasks may read a Python"),
            None => {
                tracing::warn!(path = %found.display(), "a Python does not run, so tasks will not have it")
            }
        }
        python
    }

    fn parse(answer: &str) -> Option<Self> {
        let mut paths = answer.lines().map(Path::new).filter(|path| path.is_absolute());
        let interpreter = paths.next()?;
        let parts = paths.flat_map(|prefix| PYTHON_PARTS.map(|part| prefix.join(part)));
        let installed = parts.chain([interpreter.into()]).collect();
        Some(Self { bin: interpreter.parent()?.into(), installed })
    }
}
