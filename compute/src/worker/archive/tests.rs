use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use tar::EntryType::{Directory, Fifo, Link, Regular, Symlink};
use zip::write::SimpleFileOptions;

use super::*;

const LIMITS: Limits = Limits { bytes: 10_000, entries: 20 };

/// An entry is a name, a type, and its content or target. Names are written unchecked.
fn tar_of(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for &(name, kind, text) in entries {
        let (mut header, content) =
            (tar::Header::new_gnu(), if kind == Regular { text } else { "" });
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        if kind != Regular {
            header.set_link_name_literal(text).unwrap();
        }
        header.set_entry_type(kind);
        header.set_mode(if name.contains("bin") { 0o4700 } else { 0o666 });
        header.set_mtime(1234);
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap()
}

/// A scratch directory with a file `kept`, beside which archives are unpacked.
struct Site(tempfile::TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        fs::write(site.0.path().join("kept"), "kept").unwrap();
        site
    }

    fn unpack(&self, bytes: &[u8]) -> Result<PathBuf> {
        let [archive, into, kept] = ["archive", "into", "kept"].map(|it| self.0.path().join(it));
        fs::remove_dir_all(&into).ok();
        fs::write(&archive, bytes).unwrap();
        let outcome = unpack(&archive, &into, LIMITS);
        assert_eq!(fs::read_dir(self.0.path()).unwrap().count(), 3);
        assert_eq!(
            (fs::read(&kept).unwrap(), kept.metadata().unwrap().nlink()),
            (b"kept".into(), 1)
        );
        outcome.map(|_| into)
    }

    #[track_caller]
    fn refuses(&self, bytes: &[u8], cause: &str) {
        let error = self.unpack(bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_tar_keeps_its_modes_times_and_links() {
    let site = Site::new();
    let tree = site.unpack(&tar_of(&[
        ("./", Directory, ""),
        ("./bin/run", Regular, "old"),
        ("./bin/run", Regular, "new"),
        ("data", Regular, "text"),
        ("same", Link, "./data"),
        ("tools", Symlink, "bin"),
        ("python", Symlink, "/usr/bin/python3"),
    ]));
    let tree = tree.unwrap();
    let facts =
        |name| tree.join(name).metadata().map(|it| (it.mode() & 0o7777, it.mtime())).unwrap();
    assert_eq!([facts("tools/run"), facts("same")], [(0o755, 1234), (0o644, 1234)]);
    assert_eq!(fs::read(tree.join("tools/run")).unwrap(), b"new");
    assert_eq!(fs::read_link(tree.join("python")).unwrap(), Path::new("/usr/bin/python3"));
}

#[test]
fn nothing_is_written_outside_the_folder() {
    let site = Site::new();
    let absolute = site.0.path().join("kept").display().to_string();
    for name in ["../kept", "a/../../new", &absolute] {
        site.refuses(&tar_of(&[(name, Regular, "x")]), "outside");
        site.refuses(&tar_of(&[("a", Link, name)]), "outside");
        let mut zip = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        site.refuses(zip.finish().unwrap().get_ref(), "outside");
    }
    let up = ("up", Symlink, "..");
    site.refuses(&tar_of(&[up, ("up/kept", Regular, "x")]), "up: it is a link");
    site.refuses(&tar_of(&[up, ("up/new", Symlink, "x")]), "up: it is a link");
    site.refuses(&tar_of(&[up, ("a", Link, "up/kept")]), "No such file");
    site.refuses(&tar_of(&[("pipe", Fifo, "")]), "pipe: an archive may hold only");
    site.unpack(&tar_of(&[("a", Symlink, "../kept"), ("a", Regular, "x")])).unwrap();
}

#[test]
fn a_zip_keeps_its_modes_and_links() {
    let (site, options) = (Site::new(), SimpleFileOptions::default());
    let mut zip = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    zip.start_file("bin\\run", options.unix_permissions(0o755)).unwrap();
    zip.write_all(b"text").unwrap();
    zip.add_symlink("run", "bin/run", options).unwrap();
    let run = site.unpack(zip.finish().unwrap().get_ref()).unwrap().join("run");
    assert_eq!(
        (fs::read(&run).unwrap(), run.metadata().unwrap().mode() & 0o777),
        (b"text".into(), 0o755)
    );
}

#[test]
fn what_is_too_large_cut_off_or_no_archive_is_refused() {
    let site = Site::new();
    let text = "x".repeat(6000);
    site.refuses(&tar_of(&[("a", Regular, &text), ("b", Regular, &text)]), "10000 bytes");
    site.refuses(&tar_of(&[(&"a/".repeat(21), Directory, "")]), "20 entries");
    let whole = tar_of(&[("a", Regular, &text)]);
    site.refuses(&whole[..3000], "cut off");
    site.refuses(&whole[..whole.len() - 1024], "cut off");
    site.refuses(b"", UNKNOWN);
    site.refuses(text.as_bytes(), UNKNOWN);
}

#[test]
fn long_links_cannot_fill_the_workers_memory() {
    let site = Site::new();
    let limits = Limits { entries: 1_000_000, ..LIMITS };
    let mut tree = Tree::create(&site.0.path().join("into"), limits).unwrap();
    let target = PathBuf::from("x".repeat(4000));
    let outcome = (0..20_000).try_for_each(|_| tree.add_symlink(Path::new("link"), &target));
    assert!(outcome.unwrap_err().to_string().contains("directories and links"));
}
