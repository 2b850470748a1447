//! Clients that are idle, stalled or many.

use std::io::Read;
use std::net::TcpStream;

use super::Caller;
use crate::harness::{Options, TestCluster, eventually, eventually_async, noise};

#[test]
fn idle_and_stalled_clients_give_way() {
    let options = Options::default().datanodes(1).set("dfs.webhdfs.max.connections", "2");
    let cluster = TestCluster::with(options);
    let caller = Caller::superuser(&cluster);
    let connect = || TcpStream::connect(&caller.address).unwrap();
    let mut idle = [connect(), connect()];
    assert_eq!(caller.get("/?op=LISTSTATUS").status, 200);
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    drop(idle);

    let _stalled =
        ["/a", "/b"].map(|path| caller.begin_upload("PUT", &format!("{path}?op=CREATE"), 9));
    eventually("a stalled upload gives way", || {
        let reply = caller.get("/?op=LISTSTATUS");
        reply.status == 200 || reply.is_exception(503, "RetriableException").is_empty()
    });
}

#[test]
fn the_idle_timeout_ends_an_upload_only_if_it_holds_up_another() {
    let options = Options::default().datanodes(1).set("dfs.webhdfs.idle.timeout", "2s");
    let cluster = TestCluster::with(options);
    let (caller, dfs) = (Caller::superuser(&cluster), cluster.blocking_client());
    let (data, half) = (noise(4, 2_000_001), 1_000_000);
    cluster.dfs(["-touchz", "/shared"]).succeeds();
    let log = caller.begin_upload("PUT", "/log?op=CREATE", data.len()).write(&data[..half]);
    let stalled = caller.begin_upload("POST", "/shared?op=APPEND", data.len()).write(&data[..half]);
    eventually("it has the file", || dfs.run(|dfs| dfs.stat("/shared")).unwrap().has_writer);

    assert_eq!(caller.send_body("POST", "/shared?op=APPEND&data=true", b"next").status, 200);
    assert_eq!(caller.get("/shared?op=OPEN").body, b"next");
    stalled.reply().is_exception(403, "IOException");
    assert_eq!(TcpStream::connect(&caller.address).unwrap().read(&mut [0]).unwrap(), 0);
    assert_eq!(log.write(&data[half..]).reply().status, 201);
    assert!(caller.get("/log?op=OPEN").body == data);
}

#[test]
fn many_transfers_at_once_are_each_whole() {
    let cluster = crate::harness::shared();
    let (dir, caller, data) = (cluster.new_dir(), Caller::superuser(cluster), noise(5, 3_000_000));
    let target = |name| format!("{dir}/{name}?op=CREATE&replication=1");
    let waiting: Vec<_> =
        (0..70).map(|name| caller.begin_upload("PUT", &target(name), 1)).collect();
    assert_eq!(
        caller.begin_upload("PUT", &target(99), data.len()).write(&data).reply().status,
        201
    );
    let download = |_| caller.ask("GET", &format!("{dir}/99?op=OPEN&data=true&offset=7"), "1.0");
    for download in (0..70).map(download).collect::<Vec<_>>() {
        assert!(download.reply().body == data[7..]);
    }
    assert!(waiting.into_iter().all(|upload| upload.write(b"x").reply().status == 201));
}

#[tokio::test]
async fn appends_that_wait_for_another_writer_give_way() {
    let options = Options::default().datanodes(1).set("dfs.webhdfs.max.connections", "2");
    let cluster = TestCluster::with(options.set("dfs.webhdfs.idle.timeout", "1h"));
    let (caller, dfs) = (Caller::superuser(&cluster), cluster.client());
    let _holder = dfs.create_log("/held").await.unwrap();
    let _queued = [(); 2].map(|()| caller.begin_upload("POST", "/held?op=APPEND", 1).write(b"x"));
    eventually_async("one gives way", async || caller.get("/?op=LISTSTATUS").status == 200).await;
}

#[test]
fn a_user_with_its_share_of_requests_is_told_to_retry_whichever_token_it_shows() {
    /// Three quarters of the places beyond the first 64.
    const SHARE: usize = 30;
    let options = Options::default().datanodes(1).set("dfs.webhdfs.max.connections", "104");
    let cluster = TestCluster::with(options);
    let holder = |user| Caller::holding(&cluster, &cluster.token_for(user));
    let (greedy, same_user, polite) = (holder("greedy"), holder("greedy"), holder("polite"));
    let upload = |name| greedy.begin_upload("PUT", &format!("/user/greedy/{name}?op=CREATE"), 1);
    let uploads: Vec<_> = (0..64 + SHARE).map(upload).collect();

    let refusal = same_user.get("/?op=LISTSTATUS").is_exception(503, "RetriableException");
    assert!(refusal.contains("its share"), "{refusal}");
    let append = "/user/polite/log?op=APPEND&data=true";
    assert_eq!(polite.send_body("PUT", "/user/polite/log?op=CREATE&data=true", b"a").status, 201);
    assert_eq!(polite.send_body("POST", append, b"b").status, 200);
    assert_eq!(polite.get("/user/polite/log?op=OPEN").body, b"ab");

    assert!(uploads.into_iter().all(|upload| upload.write(b"x").reply().status == 201));
    assert_eq!(same_user.get("/?op=LISTSTATUS").status, 200);
}

#[test]
fn queued_appends_are_read_only_while_their_user_has_room() {
    /// The first 64, and then three quarters of 64 MiB in stretches of 512 KiB.
    const READ_AHEAD: usize = 64 + 96;
    const LENGTH: usize = 512 << 10;
    let cluster = TestCluster::with(Options::default().datanodes(1).set("dfs.replication", "1"));
    let (caller, dfs) = (Caller::superuser(&cluster), cluster.blocking_client());
    cluster.dfs(["-touchz", "/log"]).succeeds();
    let append = || caller.begin_upload("POST", "/log?op=APPEND", LENGTH);
    let _ahead: Vec<_> = (0..READ_AHEAD).map(|_| append()).collect();
    let has_writer = || dfs.run(|dfs| dfs.stat("/log")).unwrap().has_writer;
    assert!(!has_writer());
    // This one is asked for its body only once it has the file.
    let last = append();
    assert!(has_writer());
    assert_eq!(last.write(&noise(6, LENGTH)).reply().status, 200);
    assert!(caller.get("/log?op=OPEN").body == noise(6, LENGTH));
}
