//! The manual's commands run, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::harness::{BINARY, Run, skipped};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// The binary under test stands in for what cargo would build, and `cargo test` is this very run.
/// `packaging/test` covers the installing.
const PRELUDE: &str = r#"
set -euo pipefail
unset DFS_CONFIG
trap 'dfs cluster stop >/dev/null 2>&1 || true' EXIT
cargo() {
    case "$*" in
    "run --release -- "*) dfs "${@:4}" ;;
    "install --locked --path ." | test) ;;
    *) return 1 ;;
    esac
}
"#;

/// Runs a page's `sh` blocks as one script. Each line of its `text` blocks must be printed.
fn follow(page: &str) {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let blocks = |language| {
        let block = Regex::new(&format!("(?ms)^```{language}\n(.*?)^```")).unwrap();
        block.captures_iter(&text).map(|found| found[1].to_owned()).collect::<String>()
    };
    let home = tempfile::tempdir().unwrap();
    fs::copy(Path::new(ROOT).join("LICENSE"), home.path().join("LICENSE")).unwrap();
    let binaries = Path::new(BINARY).parent().unwrap().display();
    let printed = Run::of("bash", ["-c", &format!("{PRELUDE}{}", blocks("sh"))])
        .env("HOME", home.path())
        .env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()))
        .current_dir(home.path())
        .succeeds();
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    for line in blocks("text").lines() {
        assert!(printed.lines().any(|it| words(it) == words(line)), "no {line:?} in:\n{printed}");
    }
}

#[test]
fn the_commands_of_the_readme_run() {
    follow("README.md");
}

#[test]
fn the_commands_of_getting_started_run() {
    if std::process::Command::new("curl").arg("--version").output().is_err() {
        return skipped("the commands of Getting started", "there is no curl");
    }
    follow("docs/getting-started.md");
}

#[test]
fn every_link_has_its_file_and_its_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |line: &str| {
        let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    let dirs = ["", "docs", "bench"].map(|dir| fs::read_dir(Path::new(ROOT).join(dir)).unwrap());
    let files = dirs.into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut broken = Vec::new();
    for page in files.filter(|path| path.extension().is_some_and(|it| it == "md")) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target: PathBuf =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |wanted: &str| {
                let text = fs::read_to_string(&target).unwrap_or_default();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            if !found.get(2).map_or(target.exists(), |wanted| has_heading(wanted.as_str())) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
