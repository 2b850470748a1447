//! What a confined process can and cannot do, tried with `sh` on files of the test's own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use dfs_client::Settings;
use dfs_compute::Sandbox;

use crate::harness::{BINARY, Running};

/// A local cluster's directory, below one that tasks may read. Every mode is as open as it can
/// be, so that only the sandbox stands in the way.
struct Site {
    root: tempfile::TempDir,
    sandbox: Sandbox,
    task_dir: PathBuf,
}

impl Site {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        for file in [
            "tools/notes",
            "cluster/client.toml",
            "cluster/node/identity",
            "cluster/node/work/other/spill",
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, "text\n").unwrap();
            for open in path.ancestors().take_while(|path| path.starts_with(root.path())) {
                fs::set_permissions(open, fs::Permissions::from_mode(0o777)).unwrap();
            }
        }
        let (work, mut settings) = (root.path().join("cluster/node/work"), Settings::default());
        settings.set("dfs.worker.task.readable", root.path().to_str().unwrap()).unwrap();
        let (sandbox, task_dir) = (Sandbox::probe(&work, &settings).unwrap(), work.join("task"));
        Self { root, sandbox, task_dir }
    }

    fn command(&self, script: &str) -> Command {
        fs::remove_dir_all(&self.task_dir).ok();
        self.sandbox.make_dir(&self.task_dir).unwrap();
        let mut command = self.sandbox.command(BINARY, &self.task_dir, "/bin/sh");
        command.args(["-c", script, "sh"]).arg(self.root.path());
        command
    }

    /// What the script printed, if it succeeded.
    fn run(&self, script: &str) -> Option<String> {
        let output = self.command(script).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
    }
}

#[test]
fn a_task_reads_only_what_is_allowed_and_writes_only_its_own_directory() {
    let site = Site::new();
    assert_eq!(site.run("cat $1/tools/notes").as_deref(), Some("text\n"));
    if !site.sandbox.confines() {
        return eprintln!("this host cannot confine tasks, and its workers would say so");
    }
    for script in [
        "cat $1/cluster/client.toml",
        "cat $1/cluster/node/identity",
        "cat ../other/spill",
        "ln ../other/spill mine",
        "ls ..",
        "echo more >> $1/tools/notes",
        "touch $1/tools/new",
        "kill -0 $PPID",
        "cat /proc/$PPID/environ",
    ] {
        assert_eq!(site.run(script), None, "{script}");
    }
}

#[test]
fn a_task_starts_with_nothing_of_its_workers() {
    let site = Site::new();
    // Descriptors from `dup` survive an exec.
    let _stray = rustix::io::dup(fs::File::open("/dev/null").unwrap()).unwrap();
    assert_eq!(site.run("ls /proc/self/fd").as_deref(), Some("0\n1\n2\n3\n"));
    let environment = site.run("tr '\\0' '\\n' < /proc/$$/environ | cut -d= -f1");
    assert_eq!(environment.as_deref(), Some("HOME\nLANG\nPATH\nTMPDIR\n"));
    let status = site.run("cat /proc/self/status").unwrap();
    assert!(
        status.contains("NoNewPrivs:\t1") && status.contains("CapPrm:\t0000000000000000"),
        "{status}"
    );
}

#[test]
fn a_task_has_a_home_even_below_a_private_directory() {
    let site = Site::new();
    fs::set_permissions(site.root.path(), fs::Permissions::from_mode(0o700)).unwrap();
    site.run("echo a > $HOME/a && (cd / && echo b > $TMPDIR/b)").unwrap();
    assert!(site.task_dir.join("home/a").exists() && site.task_dir.join("tmp/b").exists());
}

#[test]
fn a_task_dies_with_the_thread_that_started_it() {
    let site = Site::new();
    let start = || {
        let mut task = Running(
            site.command("echo up; exec sleep 1000").stdout(Stdio::piped()).spawn().unwrap(),
        );
        assert_eq!(task.next_line(), "up");
        task
    };
    let mut task = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
    assert_eq!(task.wait(), -1);
}
