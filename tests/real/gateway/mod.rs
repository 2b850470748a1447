//! The WebHDFS gateway, seen from a plain socket.

mod access;
mod limits;
mod pages;
mod reading;
mod writing;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::TestCluster;

/// One caller of one gateway.
#[derive(Clone)]
struct Caller {
    address: String,
    /// Comes before each target.
    prefix: &'static str,
    /// Whole lines.
    headers: String,
}

/// A request that has been sent, but for its body.
struct Exchange(BufReader<TcpStream>);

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
            prefix: "/webhdfs/v1",
        }
    }

    fn superuser(cluster: &TestCluster) -> Self {
        Self::holding(cluster, &cluster.config().token)
    }

    fn holding(cluster: &TestCluster, token: &str) -> Self {
        Self::with(cluster, Some(format!("Bearer {token}")))
    }

    fn and(&self, header: &str) -> Self {
        Self { headers: format!("{}{header}\r\n", self.headers), ..self.clone() }
    }

    fn ask(&self, method: &str, target: &str, version: &str) -> Exchange {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let request =
            format!("{method} {}{target} HTTP/{version}\r\n{}\r\n", self.prefix, self.headers);
        stream.write_all(request.as_bytes()).unwrap();
        Exchange(BufReader::new(stream))
    }

    fn send(&self, method: &str, target: &str) -> Reply {
        self.ask(method, target, "1.0").reply()
    }

    /// Sends all of `body` before it looks at the reply.
    fn send_body(&self, method: &str, target: &str, body: &[u8]) -> Reply {
        let sized = self.and(&format!("Content-Length: {}", body.len()));
        sized.ask(method, target, "1.0").write(body).reply()
    }

    /// Returns once the gateway is reading a body of `length` bytes.
    fn begin_upload(&self, method: &str, target: &str, length: usize) -> Exchange {
        let headers =
            format!("Content-Length: {length}\r\nExpect: 100-continue\r\nConnection: close");
        let mut exchange = self.and(&headers).ask(method, &format!("{target}&data=true"), "1.1");
        assert_eq!(exchange.head().status, 100);
        exchange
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

impl Exchange {
    fn write(mut self, bytes: &[u8]) -> Self {
        self.0.get_mut().write_all(bytes).unwrap();
        self
    }

    fn head(&mut self) -> Reply {
        let mut head = String::new();
        while self.0.read_line(&mut head).unwrap() > 2 {}
        Reply { status: head[9..12].parse().unwrap(), head, body: Vec::new() }
    }

    /// The rest of the reply, as far as it comes.
    fn body(mut self) -> Vec<u8> {
        let mut body = Vec::new();
        self.0.read_to_end(&mut body).ok();
        body
    }

    fn reply(mut self) -> Reply {
        let head = self.head();
        Reply { body: self.body(), ..head }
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
        let package = exception["javaClassName"].as_str().unwrap().strip_suffix(class);
        assert!(package.unwrap().ends_with(['.', '$']));
        exception["message"].as_str().unwrap().into()
    }
}
