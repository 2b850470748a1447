//! Lets a first start that fails leave nothing behind.

use std::fs;
use std::path::{Path, PathBuf};

/// Puts back what was noted when it is dropped. It never removes anything that was there before.
pub struct Undo {
    absent: Vec<PathBuf>,
    /// Such as mount points.
    empty: Vec<PathBuf>,
    /// The directory and its ancestors, deepest first.
    made: Vec<PathBuf>,
}

impl Undo {
    /// Notes which of `dir` and its ancestors are missing. They are removed if they end up empty.
    pub fn making(dir: &Path) -> Self {
        let made = dir.ancestors().take_while(|dir| !dir.exists()).map(Into::into).collect();
        Self { absent: Vec::new(), empty: Vec::new(), made }
    }

    /// If `path` is missing or an empty directory, it is made so again, whatever it comes to hold.
    pub fn note(&mut self, path: PathBuf) {
        if path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
        {
            self.absent.push(path);
        } else if contents(&path).is_some_and(|paths| paths.is_empty()) {
            self.empty.push(path);
        }
    }

    /// Keeps everything.
    pub fn cancel(mut self) {
        self.absent.clear();
        self.empty.clear();
        self.made.clear();
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        let added = self.empty.iter().filter_map(|dir| contents(dir)).flatten();
        for path in added.chain(self.absent.iter().cloned()) {
            fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).ok();
        }
        self.made.iter().for_each(|dir| drop(fs::remove_dir(dir)));
    }
}

/// What is in a directory, besides what a new file system comes with.
fn contents(dir: &Path) -> Option<Vec<PathBuf>> {
    let paths = fs::read_dir(dir).ok()?.map(|entry| Some(entry.ok()?.path()));
    paths.filter(|path| !path.as_ref().is_some_and(|path| path.ends_with("lost+found"))).collect()
}
