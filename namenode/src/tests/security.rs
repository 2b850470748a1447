//! Who may call, what they may do, and where secrets must not be.

use dfs_protocol::ErrorKind::{self, PermissionDenied, Unauthenticated};
use dfs_protocol::wire::{self, AclEdit, AclEntry, Request, Role};

use super::harness::*;

fn edit_acl(path: &str, edit: AclEdit, spec: &str) -> wire::EditAcl {
    let entries = AclEntry::parse_list(spec).or(AclEntry::parse_removals(spec)).unwrap();
    wire::EditAcl { path: path.into(), edit: edit.into(), entries }
}

async fn acl(caller: &Caller, path: &str) -> String {
    let entries = caller.ok(wire::GetAcl { path: path.into() }).await.entries;
    entries.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

fn token_for(user: &str, lifetime_ms: Option<u64>) -> wire::CreateToken {
    wire::CreateToken { user: user.into(), lifetime_ms }
}

fn groups(user: &str, group: &str) -> wire::SetGroups {
    wire::SetGroups { user: user.into(), groups: vec![group.into()] }
}

#[tokio::test]
async fn a_token_works_until_it_expires_or_is_revoked() {
    let fixture = Fixture::start(&[]).await;
    let root = &fixture.root;
    let (expired, token) =
        (root.ok(token_for("ann", Some(0))).await, root.ok(token_for("ann", Some(1 << 30))).await);
    for bad in ["", "guess", &expired.token] {
        assert_eq!(fixture.with_token(bad).refused(stat("/")).await, Unauthenticated);
    }
    let (mut ann, info) = (fixture.with_token(&token.token), token.info.unwrap());
    ann.open_session().await;
    assert_eq!(ann.ok(stat("/user/ann")).await.owner, "ann");
    assert_eq!(ann.refused(token_for("root", None)).await, PermissionDenied);
    assert_eq!(ann.refused(groups("ann", "supergroup")).await, PermissionDenied);
    assert_eq!(ann.ok(token_for("ann", None)).await.info.unwrap().expires_ms, info.expires_ms);
    assert_eq!(ann.ok(wire::ListTokens::default()).await.tokens.len(), 3);
    root.ok(groups("ann", "supergroup")).await;
    assert!(ann.ok(wire::WhoAmI {}).await.superuser);
    root.ok(wire::RevokeToken { id: info.id }).await;
    assert_eq!(ann.refused(stat("/")).await, Unauthenticated);
}

#[tokio::test]
async fn each_certificate_has_only_its_own_powers() {
    let fixture = Fixture::start(&[]).await;
    let ([node], gateway) = (fixture.datanodes().await, fixture.join(Role::Gateway).await);
    let as_ann = |caller: &Caller| Caller {
        request: Request { as_user: "ann".into(), ..caller.request.clone() },
        ..caller.clone()
    };
    assert_eq!(as_ann(&gateway).ok(wire::WhoAmI {}).await.user, "ann");
    assert_eq!(gateway.refused(stat("/")).await, Unauthenticated);
    assert_eq!(gateway.refused(wire::Heartbeat::default()).await, PermissionDenied);
    for caller in [&node, &fixture.root] {
        assert_eq!(as_ann(caller).refused(stat("/")).await, PermissionDenied);
    }
    node.ok(mkdir("/.reserved/jobs")).await;
    assert_eq!(node.refused(stat("/")).await, PermissionDenied);
    assert_eq!(as_ann(&gateway).refused(stat("/.reserved")).await, PermissionDenied);
    assert_eq!(fixture.root.names("/.reserved").await, ["jobs"]);
    assert_eq!(fixture.root.refused(wire::Join::default()).await, Unauthenticated);
}

#[tokio::test]
async fn a_lock_and_a_drawn_token_end_with_their_session() {
    let fixture = Fixture::start(&[]).await;
    let ([first, mut second], ann) = (fixture.datanodes().await, fixture.user("ann").await);
    let lock = wire::AcquireLock { name: "lock".into(), note: "here".into() };
    first.ok(lock.clone()).await;
    assert_eq!(second.refused(lock.clone()).await, ErrorKind::Busy);
    let grant = ann.ok(wire::CreateGrant {}).await.secret;
    let draw = wire::DrawToken { grant: grant.clone() };
    assert_eq!(ann.refused(draw.clone()).await, PermissionDenied);
    let mut task = fixture.with_token(&first.ok(draw.clone()).await.token);
    let other_task = fixture.with_token(&second.ok(draw).await.token);
    task.open_session().await;
    task.ok(mkdir("/user/ann/out")).await;
    assert_eq!(task.refused(token_for("ann", None)).await, PermissionDenied);
    assert_eq!(task.refused(wire::CreateGrant {}).await, PermissionDenied);

    first.ok(wire::CloseSession { id: first.session.clone() }).await;
    assert_eq!(task.refused(stat("/")).await, Unauthenticated);
    second.request.lock = "lock".into();
    assert_eq!(second.refused(mkdir("/.reserved/x")).await, ErrorKind::Busy);
    Caller { request: Request::default(), ..second.clone() }.ok(lock).await;
    other_task.ok(stat("/")).await;
    second.ok(wire::DropGrant { grant }).await;
    assert_eq!(other_task.refused(stat("/")).await, Unauthenticated);
}

#[tokio::test]
async fn the_audit_log_has_changes_and_refusals_and_no_file_has_a_secret() {
    let mut fixture = Fixture::start(&[]).await;
    let ann = fixture.user("ann").await;
    let grant = ann.ok(wire::CreateGrant {}).await.secret;
    ann.ok(mkdir("/user/ann/\"\n")).await;
    ann.refused(mkdir("/no")).await;
    ann.refused(stat("/.reserved")).await;
    ann.refused(wire::RevokeToken { id: fixture.initialized.token.clone() }).await;
    fixture.root.ok(wire::ReadBackup::default()).await;
    fixture.stop().await;
    let read = |name: &str| std::fs::read(fixture.dir.path().join(name)).unwrap();
    let audit = read("audit.log");
    let lines: Vec<serde_json::Value> =
        serde_json::Deserializer::from_slice(&audit).into_iter().map(Result::unwrap).collect();
    for (path, outcome) in [
        ("/user/ann/\"\n", "OK"),
        ("/no", "PERMISSION_DENIED"),
        ("/.reserved", "PERMISSION_DENIED"),
    ] {
        assert!(
            lines
                .iter()
                .any(|it| it["user"] == "ann" && it["on"][0] == path && it["outcome"] == outcome),
            "{lines:?}"
        );
    }
    assert!(lines.iter().any(|it| it["operation"] == "ReadBackup"), "{lines:?}");
    let stored = [audit, read("raft/log/0000000001.log"), read("store/db")].concat();
    for secret in [&ann.request.token, &ann.session, &grant, &fixture.root.request.token] {
        assert!(!stored.windows(secret.len()).any(|window| window == *secret));
    }
}

#[tokio::test]
async fn acls_are_masked_inherited_and_enforced() {
    let fixture = Fixture::start(&[]).await;
    let (root, ann) = (&fixture.root, fixture.user("ann").await);
    let may = async |permission| {
        ann.call(wire::CheckAccess { path: "/d/f".into(), permission }).await.is_ok()
    };
    root.ok(mkdir("/d")).await;
    root.ok(edit_acl("/d", AclEdit::Modify, "default:user:ann:rwx")).await;
    root.write(create("/d/f", 1), 0).await.unwrap();
    assert_eq!(acl(root, "/d/f").await, "user::rw-,user:ann:rwx,group::r-x,mask::rw-,other::r--");
    assert!(may(6).await && !may(1).await);
    root.ok(chmod("/d/f", 0o646)).await;
    assert!(may(4).await && !may(2).await);
    for (edit, spec) in [
        (AclEdit::RemoveEntries, "mask"),
        (AclEdit::Set, "user:bob:r--"),
        (AclEdit::Modify, "default:user:bob:r--"),
    ] {
        assert_eq!(root.refused(edit_acl("/d/f", edit, spec)).await, ErrorKind::InvalidAcl);
    }
    root.ok(edit_acl("/d/f", AclEdit::Set, "user::rw-,group::r--,group:red:-w-,other::r--")).await;
    assert!(may(4).await && !may(2).await);
    root.ok(groups("ann", "red")).await;
    assert!(may(2).await && !may(4).await);
    root.ok(edit_acl("/d/f", AclEdit::RemoveAll, "mask")).await;
    assert_eq!(acl(root, "/d/f").await, "user::rw-,group::r--,other::r--");
}

#[tokio::test]
async fn one_closed_directory_deep_in_a_large_tree_stops_its_delete() {
    let fixture = Fixture::start(&["dfs.namenode.delete.grace=0"]).await;
    let (root, ann) = (&fixture.root, fixture.user("ann").await);
    for branch in 0..30 {
        ann.ok(mkdir(&format!("/user/ann/t/{branch}{}", "/d".repeat(40)))).await;
    }
    root.ok(mkdir("/user/ann/t/9/z/inside")).await;
    assert_eq!(ann.refused(delete("/user/ann/t")).await, PermissionDenied);
    root.ok(delete("/user/ann/t/9/z/inside")).await;
    assert_eq!(
        ann.ok(wire::Summarize { path: "/user/ann/t".into() }).await.directories,
        30 * 41 + 2
    );
    ann.ok(delete("/user/ann/t")).await;
    root.ok(delete("/user")).await;
    fixture.until_only_roots_remain().await;
}

#[tokio::test]
async fn the_trash_is_emptied_on_request_and_on_a_schedule() {
    const TRASH: &str = "/user/ann/.Trash";
    let mut fixture = Fixture::start(&[]).await;
    let ann = fixture.user("ann").await;
    for name in ["200101000000/a", "200101000000-1", "Current/b", "mine"] {
        ann.ok(mkdir(&format!("{TRASH}/{name}"))).await;
    }
    ann.ok(wire::Expunge { keep_ms: 3_600_000, everything: false }).await;
    let names = ann.names(TRASH).await;
    assert_eq!(names.len(), 2);
    assert_eq!(ann.names(&format!("{TRASH}/{}", names[0])).await, ["b"]);
    fixture.stop().await;
    fixture.settings.define("fs.trash.interval=20ms").unwrap();
    fixture.resume().await.unwrap();
    until(async || ann.names(TRASH).await == ["mine"]).await;
}

#[tokio::test]
async fn one_who_may_only_write_a_file_gets_no_ticket_to_read_it() {
    let fixture = Fixture::start(&[]).await;
    let (root, ann, [_node]) =
        (&fixture.root, fixture.user("ann").await, fixture.datanodes().await);
    root.write(create("/drop", 1), BLOCK + 100).await.unwrap();
    root.ok(chmod("/drop", 0o622)).await;
    let truncate = |length| wire::Truncate { path: "/drop".into(), length };
    assert_eq!(ann.refused(truncate(1)).await, PermissionDenied);

    let writer = ann.ok(wire::Append { path: "/drop".into(), preferred_node: 0 }).await;
    assert_eq!((writer.tail, writer.block), (None, None));
    let block = ann.ok(wire::AddBlock { inode: writer.inode, ..Default::default() }).await;
    ann.ok(close(writer.inode, vec![written(&block, 5)], BLOCK + 105)).await;
    assert_eq!(ann.ok(truncate(0)).await.rewrite, None);
}

#[tokio::test]
async fn an_open_file_gives_no_block_that_was_written_later() {
    let fixture = Fixture::start(&[]).await;
    let (root, ann, [_node]) =
        (&fixture.root, fixture.user("ann").await, fixture.datanodes().await);
    for path in ["/log", "/later", "/last"] {
        root.write(create(path, 1), BLOCK).await.unwrap();
    }
    let handle = ann.ok(wire::Open { path: "/log".into(), offset: 0 }).await.handle;
    let locate = |offset| wire::Locate { handle: handle.clone(), offset };
    let grow = |source: &str| wire::Concat { path: "/log".into(), sources: vec![source.into()] };
    root.ok(chmod("/log", 0o600)).await;
    root.ok(grow("/later")).await;
    assert_eq!(ann.ok(locate(0)).await.blocks.len(), 1);
    assert_eq!(ann.refused(locate(BLOCK)).await, ErrorKind::NotFound);
    root.ok(wire::Truncate { path: "/log".into(), length: 0 }).await;
    root.ok(grow("/last")).await;
    assert_eq!(ann.refused(locate(0)).await, ErrorKind::NotFound);
}

#[tokio::test]
async fn a_tree_that_renames_made_very_deep_is_checked_and_refused_briefly() {
    let fixture = Fixture::start(&[]).await;
    let (root, ann) = (&fixture.root, fixture.user("ann").await);
    let chain = format!("/{}", "n".repeat(250)).repeat(30);
    root.ok(mkdir("/user/ann/0/closed")).await;
    root.ok(chmod("/user/ann/0/closed", 0o700)).await;
    for level in 1..=20 {
        let bottom = format!("/user/ann/{level}{chain}");
        ann.ok(mkdir(&bottom)).await;
        ann.ok(rename(&format!("/user/ann/{}", level - 1), &format!("{bottom}/d"))).await;
    }
    let refusal = ann.call(wire::Summarize { path: "/user/ann/20".into() }).await.unwrap_err();
    let text = refusal.to_string();
    assert!(text.len() < 2000 && text.contains("/.../closed"), "{} bytes", text.len());
}
