//! The WebHDFS gateway, seen from a plain socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::harness::{Options, TestCluster, eventually, noise, shared};

/// One caller of one gateway.
struct Caller {
    address: String,
    /// Whole lines.
    headers: String,
}

struct Reply {
    status: u16,
    head: String,
    body: Vec<u8>,
}

impl Caller {
    fn with(cluster: &TestCluster, authorization: Option<String>) -> Self {
        let address = cluster.node("gateway").unwrap().address.to_string();
        let authorization = authorization.map(|value| format!("Authorization: {value}\r\n"));
        Self {
            headers: format!("Host: {address}\r\n{}", authorization.unwrap_or_default()),
            address,
        }
    }

    fn superuser(cluster: &TestCluster) -> Self {
        Self::with(cluster, Some(format!("Bearer {}", cluster.config().token)))
    }

    /// Returns the reply's head, and the connection at the start of the body.
    fn begin(&self, method: &str, target: &str) -> (Reply, BufReader<TcpStream>) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let request = format!("{method} /webhdfs/v1{target} HTTP/1.0\r\n{}\r\n", self.headers);
        stream.write_all(request.as_bytes()).unwrap();
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head).unwrap() > 2 {}
        (Reply { status: head[9..12].parse().unwrap(), head, body: Vec::new() }, stream)
    }

    fn send(&self, method: &str, target: &str) -> Reply {
        let (mut reply, mut stream) = self.begin(method, target);
        stream.read_to_end(&mut reply.body).ok();
        reply
    }

    /// Follows a redirect.
    fn get(&self, target: &str) -> Reply {
        let reply = self.send("GET", target);
        let own = format!("http://{}/webhdfs/v1", self.address);
        match reply.header("Location") {
            Some(location) => self.send("GET", location.strip_prefix(&own).unwrap()),
            None => reply,
        }
    }
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.header("Content-Type"), Some("application/json"));
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Returns the message.
    #[track_caller]
    fn is_exception(&self, status: u16, class: &str) -> String {
        let exception = &self.json()["RemoteException"];
        assert_eq!((self.status, &exception["exception"]), (status, &json!(class)), "{exception}");
        assert!(exception["javaClassName"].as_str().unwrap().ends_with(&format!(".{class}")));
        exception["message"].as_str().unwrap().into()
    }
}

#[tokio::test]
async fn open_reads_any_range_as_an_octet_stream() {
    let (cluster, data) = (shared(), noise(2, 300_000));
    let (file, caller) = (format!("{}/page.html", cluster.new_dir()), Caller::superuser(cluster));
    cluster.client().create(&file).block_size(64 << 10).write(data.clone()).await.unwrap();

    let whole = caller.get(&format!("{file}?OP=open&unknown=1"));
    assert!(whole.status == 200 && whole.body == data);
    assert_eq!(whole.header("Content-Length"), Some("300000"));
    assert_eq!(whole.header("Content-Type"), Some("application/octet-stream"));
    assert_eq!(whole.header("X-Content-Type-Options"), Some("nosniff"));
    for (offset, length) in [(0, 1), (65_535, 2), (7, 200_000), (5, 0), (299_999, 9), (300_000, 1)]
    {
        let reply = caller.get(&format!("{file}?op=OPEN&offset={offset}&length={length}"));
        assert!(reply.status == 200 && reply.body == data[offset..data.len().min(offset + length)]);
    }
    caller.get(&format!("{file}?op=OPEN&offset=300001")).is_exception(403, "IOException");
    for bad in ["offset=-1", "length=x", "noredirect=maybe"] {
        caller.get(&format!("{file}?op=OPEN&{bad}")).is_exception(400, "IllegalArgumentException");
    }
}

#[tokio::test]
async fn a_redirect_names_the_address_that_the_client_used_and_decodes_nothing() {
    let cluster = shared();
    let (dir, mut caller) = (cluster.new_dir(), Caller::superuser(cluster));
    cluster.client().write(format!("{dir}/é %41+?"), "odd").await.unwrap();
    let target = format!("{dir}/%C3%A9%20%2541+%3F?op=OPEN");
    assert_eq!(caller.get(&target).body, b"odd");

    caller.headers = caller.headers.replace(&caller.address, "published.test:1234");
    let location = format!("http://published.test:1234/webhdfs/v1{target}&data=true");
    let redirect = caller.send("GET", &target);
    assert_eq!((redirect.status, redirect.header("Location")), (307, Some(&*location)));
    let told = caller.send("GET", &format!("{target}&noredirect=true"));
    assert_eq!((told.status, told.json()), (200, json!({ "Location": location })));
}

#[tokio::test]
async fn statuses_and_listings_have_hadoops_shape() {
    let cluster = shared();
    let (dir, caller, dfs) = (cluster.new_dir(), Caller::superuser(cluster), cluster.client());
    dfs.write(format!("{dir}/a\"b"), "12345").await.unwrap();
    dfs.mkdir(format!("{dir}/empty")).mode(0o1777).umask(0).await.unwrap();
    let stored = dfs.stat(format!("{dir}/a\"b")).await.unwrap();
    let mut expected = json!({
        "accessTime": stored.accessed_ms, "blockSize": 128 << 20, "childrenNum": 0,
        "fileId": stored.inode.0, "group": *stored.group, "length": 5,
        "modificationTime": stored.modified_ms, "owner": *stored.owner, "pathSuffix": "",
        "permission": "644", "replication": 3, "storagePolicy": 0, "type": "FILE",
    });
    let status = caller.get(&format!("{dir}/a%22b?op=GETFILESTATUS")).json();
    assert_eq!(status, json!({ "FileStatus": expected }));
    let list = |path: &str| {
        caller.get(&format!("{path}?op=LISTSTATUS")).json()["FileStatuses"]["FileStatus"].take()
    };
    assert_eq!(list(&format!("{dir}/a%22b")), json!([expected]));
    assert_eq!(list(&format!("{dir}//empty/")), json!([]));
    expected["pathSuffix"] = json!("a\"b");
    let entries = list(&dir);
    assert_eq!(entries[0], expected);
    assert!(entries[1]["type"] == "DIRECTORY" && entries[1]["permission"] == "1777");
    assert!(list("").as_array().unwrap().iter().any(|entry| entry["pathSuffix"] == dir[1..]));
}

#[tokio::test]
async fn a_listing_of_several_pages_is_whole() {
    let cluster = shared();
    let (dir, dfs) = (cluster.new_dir(), cluster.client());
    let mut names = Vec::new();
    while names.is_empty() || !dfs.list_page(&dir, "").await.unwrap().more {
        let batch: Vec<_> = (names.len()..names.len() + 500).map(|n| format!("{n:0200}")).collect();
        let make = |name| dfs.mkdir(format!("{dir}/{name}")).into_future();
        try_join_all(batch.iter().map(make)).await.unwrap();
        names.extend(batch);
    }
    let listing = Caller::superuser(cluster).get(&format!("{dir}?op=LISTSTATUS")).json();
    let entries = listing["FileStatuses"]["FileStatus"].as_array().unwrap();
    assert!(entries.iter().map(|entry| entry["pathSuffix"].as_str().unwrap()).eq(&names));
}

#[tokio::test]
async fn bad_requests_get_hadoops_exceptions() {
    let cluster = shared();
    let (dir, caller) = (cluster.new_dir(), Caller::superuser(cluster));
    cluster.client().write(format!("{dir}/file"), "").await.unwrap();
    for operation in ["OPEN", "GETFILESTATUS", "LISTSTATUS"] {
        for path in [format!("{dir}/missing/deeper"), format!("{dir}/file/below")] {
            let reply = caller.send("GET", &format!("{path}?op={operation}"));
            let message = reply.is_exception(404, "FileNotFoundException");
            assert_eq!(message, format!("File does not exist: {path}"));
        }
    }
    caller.get(&format!("{dir}?op=OPEN")).is_exception(404, "FileNotFoundException");
    for target in
        ["/?op=NOSUCHOP", "/?op=MKDIRS", "/%zz?op=OPEN", "/a/%2e%2e?op=OPEN", "/%00?op=OPEN"]
    {
        caller.get(target).is_exception(400, "IllegalArgumentException");
    }
    caller.get("/").is_exception(400, "UnsupportedOperationException");
    caller.send("PUT", "/?op=ALLOWSNAPSHOT").is_exception(400, "UnsupportedOperationException");
    let headers = format!("Padding: {}\r\n", "x".repeat(70_000));
    assert_eq!(Caller { headers, ..caller }.get("/?op=LISTSTATUS").status, 431);
}

#[tokio::test]
async fn only_a_token_proves_who_calls() {
    let cluster = shared();
    let (dir, dfs, token) = (cluster.new_dir(), cluster.client(), cluster.token_for("ann"));
    dfs.write(format!("{dir}/public"), "hello").await.unwrap();
    dfs.create(format!("{dir}/private")).mode(0o600).write("secret").await.unwrap();
    let superuser = dfs.whoami().await.unwrap().user;
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{superuser}:{token}")));
    let ways = [
        (Some(format!("Bearer {token}")), String::new()),
        (Some(basic), String::new()),
        (None, format!("&delegation={token}")),
    ];
    for (header, query) in ways {
        let caller = Caller::with(cluster, header);
        let open = |name| caller.get(&format!("{dir}/{name}?op=OPEN&user.name={superuser}{query}"));
        assert_eq!(open("public").body, b"hello");
        open("private").is_exception(403, "AccessControlException");
    }
    let nobody = Caller::with(cluster, None);
    for claim in [format!("user.name={superuser}"), "delegation=".into(), "delegation=guess".into()]
    {
        let reply = nobody.get(&format!("{dir}/public?op=OPEN&data=true&{claim}"));
        reply.is_exception(401, "SecurityException");
        assert!(reply.header("Www-Authenticate").is_some());
    }
    let log = std::fs::read_to_string(cluster.node("gateway").unwrap().log).unwrap();
    assert!(!log.contains(&token));
}

#[tokio::test]
async fn a_trusting_gateway_believes_a_name_unless_there_is_a_token() {
    let cluster = TestCluster::with(Options::default().datanodes(1).trust_user_name());
    let dfs = cluster.client();
    dfs.create("/anns").mode(0o600).write("secret").await.unwrap();
    dfs.set_owner("/anns", Some("ann"), None).await.unwrap();
    let open = |query| Caller::with(&cluster, None).get(&format!("/anns?op=OPEN&{query}"));
    assert_eq!(open("user.name=ann").body, b"secret");
    for query in ["", "user.name=", "user.name=bob", "user.name=bob&doas=ann"] {
        open(query).is_exception(403, "AccessControlException");
    }
    open("user.name=ann&delegation=guess").is_exception(401, "SecurityException");
}

#[tokio::test]
async fn a_failure_never_looks_like_a_short_or_missing_file() {
    let options = Options::default().datanodes(1).set("dfs.client.retry.window", "1s");
    let cluster = TestCluster::with(options.set("dfs.blocksize", "4m"));
    // Far more than the sockets and the gateway's read-ahead hold.
    let data = noise(3, 48 << 20);
    cluster.client().write("/file", data.clone()).await.unwrap();
    let caller = Caller::superuser(&cluster);

    let (mut reply, mut stream) = caller.begin("GET", "/file?op=OPEN&data=true");
    assert_eq!(reply.header("Content-Length"), Some(&*data.len().to_string()));
    cluster.kill("datanode").unwrap();
    cluster.kill("namenode").unwrap();
    stream.read_to_end(&mut reply.body).ok();
    assert!(reply.body.len() < data.len() && data.starts_with(&reply.body));
    caller.get("/file?op=GETFILESTATUS").is_exception(503, "RetriableException");
}

#[test]
fn connections_are_limited_in_number_and_in_idle_time() {
    let one = Options::default().datanodes(1).set("dfs.webhdfs.max.connections", "1");
    let cluster = TestCluster::with(one);
    let caller = Caller::superuser(&cluster);
    let idle = TcpStream::connect(&caller.address).unwrap();
    caller.get("/?op=LISTSTATUS").is_exception(503, "RetriableException");
    drop(idle);
    eventually("the place is free", || caller.get("/?op=LISTSTATUS").status == 200);

    cluster.dfs(["cluster", "start", "-Ddfs.webhdfs.idle.timeout=100ms"]).succeeds();
    let mut idle = TcpStream::connect(Caller::superuser(&cluster).address).unwrap();
    assert_eq!(idle.read(&mut [0]).unwrap(), 0);
}
