//! Every node is restarted in turn, and no caller notices.

use std::io::{ErrorKind, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::http;
use crate::harness::{Options, TestCluster, eventually, noise};

type Load<'a> = Box<dyn FnMut(u64) + Send + 'a>;

/// Runs `events` while the shell, the library and WebHDFS write and read, none of which may fail.
/// `events` is given a way to wait until each of them has got further.
pub(super) fn under_load(cluster: &TestCluster, events: impl FnOnce(&dyn Fn())) {
    let (dfs, token) = (cluster.blocking_client(), cluster.config().token);
    let gateway = cluster.node("gateway").unwrap();
    // As a load balancer does, this tries again only if the gateway has not taken the connection.
    let web = |request: String, body: &[u8]| {
        let mut outcome = None;
        eventually("the gateway listens", || {
            match http(gateway.address, &token, &request, body) {
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => {}
                other => outcome = Some(other.unwrap_or_else(|error| panic!("{request}: {error}"))),
            }
            outcome.is_some()
        });
        let (status, body) = outcome.unwrap();
        assert!(status < 300, "{request}: {}", String::from_utf8_lossy(&body));
        body
    };
    let (mut log, mut logged) = (dfs.create("/log").unwrap(), Vec::new());
    let loads: [Load; 4] = [
        Box::new(|step| {
            let (path, data) = (format!("/shell-{step}"), noise(step, 50_000));
            cluster.dfs(["-put", "-", &path]).stdin(data.clone()).succeeds();
            let read = cluster.dfs(["-Ddfs.client.read.shortcircuit=false", "-cat", &path]).run();
            assert!(read.bytes == data, "{}", read.stderr);
        }),
        Box::new(|step| {
            let (path, data) = (format!("/library-{step}"), noise(step, 200_000));
            dfs.write(&path, data.clone()).unwrap();
            assert!(dfs.read(&path).unwrap() == data);
            dfs.rename(&path, format!("{path}.done")).unwrap();
        }),
        Box::new(|step| {
            let data = noise(step, 50_000);
            web(format!("PUT /web-{step}?op=CREATE&data=true"), &data);
            assert!(web(format!("GET /web-{step}?op=OPEN&data=true"), &[]) == data);
        }),
        // One block, whose chain meets every restart.
        Box::new(|step| {
            logged.extend(step.to_le_bytes());
            log.write_all(&step.to_le_bytes()).unwrap();
            log.sync().unwrap();
        }),
    ];
    let (steps, is_over) = ([const { AtomicU64::new(0) }; 4], &AtomicBool::new(false));
    std::thread::scope(|scope| {
        let spawn = |(mut load, done): (Load<'_>, &AtomicU64)| {
            while !is_over.load(Relaxed) {
                load(done.load(Relaxed));
                done.fetch_add(1, Relaxed);
            }
        };
        let threads: Vec<_> =
            loads.into_iter().zip(&steps).map(|pair| scope.spawn(move || spawn(pair))).collect();
        let progress = || {
            let wanted = steps.each_ref().map(|done| done.load(Relaxed) + 2);
            eventually("the load goes on", || {
                assert!(threads.iter().all(|thread| !thread.is_finished()));
                steps.iter().zip(wanted).all(|(done, wanted)| done.load(Relaxed) >= wanted)
            });
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            progress();
            events(&progress);
            progress();
        }));
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });
    log.close().unwrap();
    assert!(dfs.read("/log").unwrap() == logged);
}

#[test]
fn a_rolling_restart_of_every_node_fails_no_request() {
    let cluster =
        TestCluster::with(Options::default().namenodes(3).set("dfs.webhdfs.stop.grace", "60s"));
    under_load(&cluster, |progress| {
        for node in cluster.status().unwrap().nodes {
            cluster.restart(&node.name).unwrap();
            progress();
        }
    });
}

#[test]
fn a_stopping_gateway_resets_no_connection() {
    let cluster = TestCluster::with(Options::default().datanodes(1));
    let (address, token) = (cluster.node("gateway").unwrap().address, cluster.config().token);
    let is_over = AtomicBool::new(false);
    let call = || {
        while !is_over.load(Relaxed) {
            match http(address, &token, "GET /?op=GETFILESTATUS", &[]) {
                Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionRefused),
                Ok((status, _)) => assert_eq!(status, 200),
            }
        }
    };
    std::thread::scope(|scope| {
        let callers = [(); 3].map(|()| scope.spawn(call));
        let outcome = (0..3).try_for_each(|_| cluster.restart("gateway").map(drop));
        is_over.store(true, Relaxed);
        outcome.unwrap();
        callers.into_iter().for_each(|caller| caller.join().unwrap());
    });
}
