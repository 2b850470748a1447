//! Writers: what readers see of them, and what is left when they end.

use dfs_protocol::ErrorKind;
use dfs_protocol::wire::{self, Publish};

use super::harness::*;

const NO_GRACE: &str = "dfs.namenode.delete.grace=0";

fn add_block(inode: u64) -> wire::AddBlock {
    wire::AddBlock { inode, ..Default::default() }
}

fn append(path: &str) -> wire::Append {
    wire::Append { path: path.into(), preferred_node: 0 }
}

async fn extents(caller: &Caller, path: &str) -> Vec<(u64, u64)> {
    let contents = caller.blocks(path).await.into_iter().flat_map(|block| block.content);
    contents.map(|it| (it.hash_offset, it.length)).collect()
}

#[tokio::test]
async fn a_new_file_follows_its_directory_and_appears_when_it_is_closed() {
    let fixture = Fixture::start(&[]).await;
    let root = &fixture.root;
    let inode = root.ok(wire::Create { parents: true, ..create("/a/f", 1) }).await.inode;
    assert_eq!(root.refused(add_block(inode)).await, ErrorKind::Unavailable);
    root.ok(rename("/a", "/b")).await;
    assert!(root.names("/b").await.is_empty());
    let rival = root.ok(create("/b/f", 1)).await.inode;
    root.ok(close(inode, vec![], 0)).await;
    assert_eq!(root.refused(close(rival, vec![], 0)).await, ErrorKind::AlreadyExists);
    assert_eq!(root.ok(stat("/b/f")).await.inode, inode);
}

#[tokio::test]
async fn an_empty_file_takes_one_command_and_has_no_writer() {
    let fixture = Fixture::start(&[]).await;
    let root = &fixture.root;
    let empty = |overwrite| wire::Create { close: true, overwrite, ..create("/f", 1) };
    let rival = root.ok(wire::Create { visible: true, ..create("/f", 1) }).await.inode;
    assert_eq!(root.refused(empty(false)).await, ErrorKind::AlreadyExists);
    let inode = root.ok(empty(true)).await.inode;
    let status = root.ok(stat("/f")).await;
    assert_eq!((status.inode, status.has_writer), (inode, false));
    for inode in [rival, inode] {
        assert_eq!(root.refused(close(inode, vec![], 0)).await, ErrorKind::WriterLost);
    }
}

#[tokio::test]
async fn writers_in_a_deleted_tree_are_lost_and_leave_nothing() {
    let fixture = Fixture::start(&[NO_GRACE]).await;
    let ([_node], root) = (fixture.datanodes().await, &fixture.root);
    let mut inodes = Vec::new();
    for visible in [true, false] {
        let request = wire::Create {
            parents: true,
            with_block: true,
            visible,
            ..create(&format!("/a/b/{visible}"), 1)
        };
        inodes.push(root.ok(request).await.inode);
    }
    root.ok(delete("/a")).await;
    for inode in inodes {
        assert_eq!(root.refused(close(inode, vec![], 0)).await, ErrorKind::WriterLost);
        root.ok(wire::Abandon { inode }).await;
    }
    fixture.until_only_roots_remain().await;
}

#[tokio::test]
async fn a_silent_writers_file_is_what_it_last_published() {
    let mut fixture = Fixture::start(&[]).await;
    let ([_node], root) = (fixture.datanodes().await, fixture.root.clone());
    let writer =
        root.ok(wire::Create { visible: true, with_block: true, ..create("/log", 1) }).await;
    let (inode, block) = (writer.inode, writer.block.unwrap());
    root.ok(Publish { close: false, ..close(inode, vec![written(&block, 5)], 5) }).await;
    root.ok(wire::AddBlock { finished: vec![written(&block, BLOCK)], ..add_block(inode) }).await;
    assert_eq!(root.refused(append("/log")).await, ErrorKind::Busy);
    fixture.stop().await;
    fixture.settings.define("dfs.namenode.session.term=50ms").unwrap();
    fixture.resume().await.unwrap();
    until(async || !root.ok(stat("/log")).await.has_writer).await;
    assert_eq!(extents(&root, "/log").await, [(0, 5)]);
    assert_eq!(root.refused(add_block(inode)).await, ErrorKind::SessionExpired);
}

#[tokio::test]
async fn a_publish_that_does_not_match_its_grants_changes_nothing() {
    let fixture = Fixture::start(&[]).await;
    let ([_node], root) = (fixture.datanodes().await, &fixture.root);
    let inode = root.ok(create("/f", 1)).await.inode;
    let (stale, second) = (root.ok(add_block(inode)).await, root.ok(add_block(inode)).await);
    let reopen =
        wire::ReopenBlock { inode, block: stale.id, from_start: true, ..Default::default() };
    let first = root.ok(reopen).await;
    for (blocks, length) in [
        (vec![written(&stale, 1)], 1),
        (vec![written(&first, BLOCK + 1)], BLOCK + 1),
        (vec![written(&first, 1)], 2),
        (vec![written(&second, 1)], 1),
        (vec![wire::WrittenBlock { nodes: vec![99], ..written(&first, 1) }], 1),
        (vec![wire::WrittenBlock { content: None, ..written(&first, 1) }], 1),
    ] {
        assert_eq!(root.refused(close(inode, blocks, length)).await, ErrorKind::InvalidInput);
    }
    let intruder = Caller { request: fixture.user("ann").await.request, ..root.clone() };
    assert_eq!(intruder.refused(close(inode, vec![], 0)).await, ErrorKind::PermissionDenied);
    root.ok(close(inode, vec![written(&second, 1), written(&first, BLOCK)], BLOCK + 1)).await;
    assert_eq!(extents(root, "/f").await, [(0, BLOCK), (BLOCK, 1)]);
}

#[tokio::test]
async fn append_concat_and_truncate_keep_each_blocks_hash_offset() {
    let fixture = Fixture::start(&[NO_GRACE]).await;
    let ([_node], root) = (fixture.datanodes().await, &fixture.root);
    root.write(create("/f", 1), 10).await.unwrap();
    root.write(create("/g", 1), BLOCK + 20).await.unwrap();
    root.ok(wire::Concat { path: "/f".into(), sources: vec!["/g".into()] }).await;
    let writer = root.ok(append("/f")).await;
    let blocks = vec![
        written(&writer.block.unwrap(), BLOCK),
        written(&root.ok(add_block(writer.inode)).await, 3),
    ];
    root.ok(close(writer.inode, blocks, 2 * BLOCK + 13)).await;
    assert_eq!(extents(root, "/f").await, [(0, 10), (0, BLOCK), (BLOCK, BLOCK), (2 * BLOCK, 3)]);

    let opened = root.ok(wire::Open { path: "/f".into(), offset: 0 }).await;
    let locate = wire::Locate { handle: opened.handle, offset: 0 };
    let cut =
        root.ok(wire::Truncate { path: "/f".into(), length: BLOCK + 14 }).await.rewrite.unwrap();
    assert_eq!(root.ok(locate.clone()).await.blocks.len(), 4);
    root.ok(close(cut.inode, vec![written(&cut.block.unwrap(), 4)], cut.length)).await;
    assert_eq!(extents(root, "/f").await, [(0, 10), (0, BLOCK), (BLOCK, 4)]);
    assert_eq!(root.refused(locate).await, ErrorKind::NotFound);
    root.ok(delete("/f")).await;
    fixture.until_only_roots_remain().await;
}

#[tokio::test]
async fn a_deleted_file_stays_readable_to_whoever_opened_it() {
    let fixture = Fixture::start(&["dfs.namenode.delete.grace=1h"]).await;
    let ([_node], root) = (fixture.datanodes().await, &fixture.root);
    root.write(create("/f", 1), 10).await.unwrap();
    let handle = root.ok(wire::Open { path: "/f".into(), offset: 0 }).await.handle;
    root.ok(delete("/f")).await;
    let locate = wire::Locate { handle, ..Default::default() };
    assert_eq!(root.ok(locate.clone()).await.blocks.len(), 1);
    assert_eq!(fixture.user("ann").await.refused(locate).await, ErrorKind::PermissionDenied);
}

#[tokio::test]
async fn a_commit_makes_all_of_its_moves_or_none() {
    let fixture = Fixture::start(&[]).await;
    let root = &fixture.root;
    for path in ["/a", "/b", "/old/inside"] {
        root.ok(mkdir(path)).await;
    }
    let commit = |replaces| {
        let moves = [("/a", "/new", 0), ("/b", "/old", replaces)];
        wire::Commit {
            moves: moves
                .map(|(from, to, replaces)| wire::Move {
                    from: from.into(),
                    to: to.into(),
                    replaces,
                })
                .into(),
        }
    };
    assert_eq!(root.refused(commit(0)).await, ErrorKind::AlreadyExists);
    assert_eq!(root.names("/").await, ["a", "b", "old"]);
    root.ok(commit(root.ok(stat("/old")).await.inode)).await;
    assert_eq!(root.names("/").await, ["new", "old"]);
}
