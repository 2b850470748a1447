use super::tests::{Fixture, open};
use super::*;

/// The block in `a` under generation 3, and with more bytes in `b` under generation 7.
fn in_two_directories() -> Fixture {
    let fixture = Fixture::new();
    fixture.write(3, 0, 0..100_000).unwrap();
    let fixture = fixture.restart("b");
    fixture.write(7, 0, 0..200_000).unwrap();
    fixture.restart("a,b")
}

#[test]
fn of_two_copies_the_later_serves_and_fences() {
    let fixture = in_two_directories();
    assert!(fixture.serves(200_000));
    assert_eq!(fixture.listed(), [0]);
    assert!(fixture.write(5, 100_000, 100_000..100_001).is_err());
    assert!(fixture.store.delete(&fixture.claim(5)).is_err() && fixture.path("a").exists());
    fixture.store.delete(&fixture.claim(8)).unwrap();
    assert!(fixture.listed().is_empty());
}

#[test]
fn a_second_copy_goes_only_once_the_other_is_verified() {
    let fixture = in_two_directories();
    assert!(fixture.verify(300_000, Some(9)).is_err());
    fixture.verify(200_000, None).unwrap();
    assert!(fixture.path("a").exists());
    fixture.verify(200_000, Some(9)).unwrap();
    assert!(!fixture.path("a").exists() && fixture.serves(200_000));
}

#[test]
fn an_earlier_copy_that_is_good_replaces_a_damaged_one_and_keeps_its_fence() {
    let fixture = in_two_directories();
    fs::write(fixture.path("b"), "rot").unwrap();
    assert_eq!(fixture.verify(100_000, Some(6)).unwrap_err().kind(), ErrorKind::Corrupt);
    fixture.verify(100_000, Some(9)).unwrap();
    assert!(!fixture.path("b").exists() && fixture.serves(100_000));
    assert!(fixture.write(5, 0, 0..1).is_err());
}

#[test]
fn another_nodes_directory_is_refused_and_so_is_one_listed_twice() {
    let scratch = tempfile::tempdir().unwrap();
    let refusal = |node, list| open(scratch.path(), node, list).err().unwrap().to_string();
    drop(open(scratch.path(), 1, "a").unwrap());
    assert!(refusal(2, "a").contains("belongs to datanode 1"));
    std::os::unix::fs::symlink("a", scratch.path().join("link")).unwrap();
    assert!(refusal(1, "a,link").contains("listed twice"));
    assert!(refusal(1, "/dev/null/typo").contains("/dev/null/typo"));
}

#[test]
fn files_that_were_there_before_are_left_alone() {
    let fixture = Fixture::new();
    let theirs = fixture.dir.path().join("b/incoming/theirs");
    fs::create_dir_all(theirs.parent().unwrap()).and_then(|()| fs::write(&theirs, "")).unwrap();
    let fixture = fixture.restart("a,b");
    assert!(fixture.store.directories.faults()[0].contains("no stamp") && theirs.exists());
}

#[test]
fn a_replaced_disk_is_used_once_it_is_adopted() {
    let fixture = Fixture::new().restart("a,b");
    let replaced = fixture.dir.path().join("b");
    fs::remove_dir_all(&replaced).and_then(|()| fs::create_dir(&replaced)).unwrap();
    let fixture = fixture.restart("a,b");
    assert!(fixture.store.directories.faults()[0].contains("`adopt`"));
    fixture.write(1, 0, 0..100).unwrap();
    fs::write(replaced.join("adopt"), "").unwrap();
    let fixture = fixture.restart("a,b");
    assert!(fixture.store.directories.faults().is_empty() && !replaced.join("adopt").exists());
}
