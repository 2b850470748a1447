//! The API of the web pages. `tests/clients/test_pages_*.py` have them in a browser.

use serde_json::{Value, json};

use super::{Caller, Reply};
use crate::harness::{self, Options, TestCluster, eventually, noise};

fn stranger(cluster: &TestCluster) -> Caller {
    Caller { prefix: "/ui/api/", ..Caller::with(cluster, None) }
}

fn sign_in(cluster: &TestCluster, token: &str) -> Reply {
    stranger(cluster).and(&format!("Authorization: Bearer {token}")).send("POST", "session")
}

/// A browser that has been given this reply's cookie.
fn browser(cluster: &TestCluster, reply: &Reply) -> Caller {
    let (cookie, _) = reply.header("Set-Cookie").unwrap().split_once(';').unwrap();
    stranger(cluster).and(&format!("Cookie: other=1; {cookie}"))
}

fn superuser(cluster: &TestCluster) -> Caller {
    browser(cluster, &sign_in(cluster, &cluster.config().token))
}

#[track_caller]
fn get(caller: &Caller, target: &str) -> Value {
    let reply = caller.send("GET", target);
    assert_eq!(reply.status, 200, "{}", reply.json());
    reply.json()
}

#[test]
fn a_browser_is_sent_to_the_pages_and_the_status_says_where_they_are() {
    let cluster = harness::shared();
    let anyone = Caller { prefix: "", ..stranger(cluster) };
    assert_eq!(
        anyone.and("Accept: text/html,*/*").send("GET", "/").header("Location"),
        Some("/ui/")
    );
    anyone.send("GET", "/").is_exception(404, "FileNotFoundException");
    let page = anyone.send("GET", "/ui/");
    assert_eq!(page.header("Content-Type"), Some("text/html; charset=utf-8"));
    assert!(page.header("Content-Security-Policy").unwrap().starts_with("default-src 'none'"));
    assert_eq!(anyone.send("GET", "/ui/../Cargo.toml").status, 404);
    let status = cluster.dfs(["cluster", "status"]).succeeds();
    assert!(status.contains(&format!("http://{}/ui/ (`dfs token print`", anyone.address)));
}

#[test]
fn nothing_is_told_without_a_token_and_a_name_is_none() {
    let cluster = harness::shared();
    let cookie = sign_in(cluster, &cluster.config().token);
    let (name, _) = cookie.header("Set-Cookie").unwrap().split_once('=').unwrap();
    let claimant = stranger(cluster).and(&format!("Cookie: {name}=name:root"));
    for caller in [stranger(cluster), claimant] {
        for target in ["cluster", "jobs", "flows", "files?path=/", "content?path=/a&user.name=root"]
        {
            let reply = caller.send("GET", target);
            assert_eq!((reply.status, reply.header("Www-Authenticate")), (401, None), "{target}");
        }
    }
    for reply in [stranger(cluster).send("POST", "session?user=root"), sign_in(cluster, "wrong")] {
        assert_eq!((reply.status, reply.header("Set-Cookie")), (401, None));
    }
}

#[test]
fn a_session_hides_the_token_and_ends_with_it_or_with_signing_out() {
    let cluster = harness::shared();
    let made = cluster.blocking_client().run(|dfs| dfs.create_token("pat", None)).unwrap();
    let [first, second] = [(); 2].map(|()| sign_in(cluster, &made.token));
    let cookie = first.header("Set-Cookie").unwrap();
    assert!(cookie.contains("=delegation:") && cookie.ends_with("HttpOnly; SameSite=Strict"));
    let [first, second] = [first, second].map(|reply| browser(cluster, &reply));
    assert_eq!(get(&first, "session")["user"], "pat");

    assert!(first.send("DELETE", "session").header("Set-Cookie").unwrap().contains("Max-Age=0"));
    assert_eq!([&first, &second].map(|it| it.send("GET", "jobs").status), [401, 200]);
    cluster.dfs(["token", "revoke", &made.info.unwrap().id]).succeeds();
    assert_eq!(second.send("GET", "jobs").status, 401);
}

#[test]
fn signing_out_leaves_a_borrowed_token_alone() {
    let cluster = harness::shared();
    let lent = cluster.blocking_client().run(|dfs| dfs.create_delegation(None)).unwrap().token;
    assert_eq!(browser(cluster, &sign_in(cluster, &lent)).send("DELETE", "session").status, 200);
    assert_eq!(sign_in(cluster, &lent).status, 200);
}

#[test]
fn another_origin_changes_nothing() {
    let (cluster, dir) = (harness::shared(), harness::shared().new_dir());
    for header in ["Origin: http://127.0.0.1:1", "Sec-Fetch-Site: same-site"] {
        let foreign = superuser(cluster).and(header);
        for (method, call) in [("PUT", "content"), ("POST", "directory"), ("DELETE", "session")] {
            assert_eq!(foreign.send(method, &format!("{call}?path={dir}/a")).status, 403);
        }
    }
    assert_eq!(superuser(cluster).send("GET", &format!("directory?path={dir}/a")).status, 404);
    assert_eq!(cluster.blocking_client().stat(&dir).unwrap().children, 0);
}

#[test]
fn a_user_may_do_only_what_the_shell_would_let_them() {
    let (cluster, dir) = (harness::shared(), harness::shared().new_dir());
    cluster.blocking_client().write(format!("{dir}/secret"), "text").unwrap();
    let words = ["job", "example", "sleep", "--json", "-m", "1", "-r", "0", &format!("{dir}/out")];
    let report: Value = serde_json::from_str(&cluster.dfs(words).succeeds()).unwrap();
    cluster.dfs(["-chmod", "700", &dir]).succeeds();

    let (id, quinn) =
        (&report["id"], browser(cluster, &sign_in(cluster, &cluster.token_for("quinn"))));
    let about = format!("path={dir}/secret&job={}&attempt=m_0_0", id.as_str().unwrap());
    let looks = ["files", "blocks", "content", "flow", "job", "attempts", "log", "stack"];
    let changes = [("PUT", "content"), ("POST", "directory"), ("POST", "kill")];
    for (method, call) in looks.map(|call| ("GET", call)).into_iter().chain(changes) {
        assert_eq!(quinn.send(method, &format!("{call}?{about}")).status, 403, "{method} {call}");
    }
    assert_eq!(
        (get(&quinn, "jobs"), &get(&quinn, "cluster")["trouble"]),
        (json!([]), &Value::Null)
    );
    assert_eq!(&get(&superuser(cluster), &format!("job?{about}"))["id"], id);
}

#[test]
fn a_stored_file_is_always_an_attachment_and_is_replaced_only_when_asked() {
    let (root, dir) = (superuser(harness::shared()), harness::shared().new_dir());
    let types = [("a%22%0A.html", "application/octet-stream"), ("a.SVG", "image/svg+xml")];
    for (name, content_type) in types {
        let target = format!("content?path={dir}/{name}");
        assert_eq!(root.send_body("PUT", &target, b"old").status, 201);
        root.send("PUT", &format!("{target}&check=true"))
            .is_exception(403, "FileAlreadyExistsException");
        assert_eq!(root.send("PUT", &format!("{target}&check=true&overwrite=true")).status, 200);
        assert_eq!(root.send("GET", &target).body, b"old");
        assert_eq!(root.send_body("PUT", &format!("{target}&overwrite=true"), b"<p>").status, 201);

        let reply = root.send("GET", &target);
        assert_eq!((&*reply.body, reply.header("Content-Type")), (&b"<p>"[..], Some(content_type)));
        assert!(reply.header("Content-Disposition").unwrap().starts_with("attachment; filename*="));
        assert!(reply.header("Content-Security-Policy").unwrap().starts_with("sandbox;"));
        assert_eq!(reply.header("X-Content-Type-Options"), Some("nosniff"));
    }
}

#[test]
fn a_listing_pages_through_every_name_once() {
    let (cluster, dir) = (harness::shared(), harness::shared().new_dir());
    let names: Vec<_> = (0..201).map(|number| format!("{number:03}")).collect();
    let (dfs, paths) =
        (cluster.blocking_client(), names.iter().map(|name| format!("{dir}/{name}")));
    dfs.run(|dfs| futures_util::future::try_join_all(paths.map(|it| dfs.mkdir(it).into_future())))
        .unwrap();

    let (root, mut listed, mut from) = (superuser(cluster), Vec::new(), json!(""));
    while let Some(name) = from.as_str() {
        let page = get(&root, &format!("files?path={dir}&from={name}"));
        listed.extend(page["entries"].as_array().unwrap().iter().map(|it| it["name"].clone()));
        from = page["next"].clone();
    }
    assert_eq!(json!(listed), json!(names));
    assert_eq!(get(&root, &format!("files?path={dir}&from=19"))["entries"][0]["name"], "190");
}

#[test]
fn bad_parameters_are_refused_with_the_cause() {
    let (cluster, dir) = (harness::shared(), harness::shared().new_dir());
    let root = superuser(cluster);
    cluster.blocking_client().mkdir_all(format!("{dir}/_flow")).unwrap();
    cluster.blocking_client().write(format!("{dir}/_flow/journal"), "<p>").unwrap();
    for (target, status, cause) in [
        ("files", 400, "path: this parameter is needed"),
        ("files?path=/no/such", 404, "/no/such"),
        ("blocks?path=/&offset=-1", 400, "offset: invalid digit"),
        (&format!("blocks?path={dir}"), 400, "Is a directory"),
        ("job?job=7", 400, "not a job id"),
        ("job?job=job_1_1", 404, "no such job"),
        ("log?job=job_1_1&attempt=x", 400, "not an attempt"),
        ("flow?path=/", 404, "no flow has run"),
        (&format!("flow?path={dir}"), 500, "it is safe to remove"),
    ] {
        let reply = root.send("GET", target);
        let message = reply.json()["error"].to_string();
        assert!(reply.status == status && message.contains(cause), "{target}: {message}");
    }
}

#[test]
fn throughput_is_sampled_and_a_lost_datanode_is_found_with_its_fix() {
    let cluster = TestCluster::with(Options::default().set("dfs.blocksize", "64k"));
    let (root, dfs) = (superuser(&cluster), cluster.blocking_client());
    // The host's own disk may be.
    let findings = || {
        let mut all = get(&root, "cluster")["findings"].as_array().unwrap().clone();
        all.retain(|it| !it["title"].as_str().unwrap().ends_with("is nearly full"));
        json!(all)
    };
    assert_eq!(findings(), json!([]));
    eventually("a write is in the chart", || {
        dfs.write("/a", noise(1, 100_000)).unwrap();
        let samples = get(&root, "cluster")["throughput"]["samples"].clone();
        samples.as_array().unwrap().iter().any(|it| it["written"].as_u64() > Some(0))
    });

    cluster.kill("datanode-2").unwrap();
    let mut found = Value::Null;
    eventually("it is missed", || {
        found = findings();
        found[1]["title"].as_str().is_some_and(|it| it.contains("too few replicas"))
    });
    let blocks = get(&root, "blocks?path=/a")["blocks"].take();
    assert_eq!((&blocks[1]["state"], &blocks[1]["length"]), (&json!("at_risk"), &json!(34_464)));
    assert_eq!(found[0]["title"], "datanode-2 does not answer");
    cluster.dfs(found[0]["fixes"][0]["command"].as_str().unwrap().split(' ').skip(1)).succeeds();
    eventually("all is well", || findings() == json!([]));
}
