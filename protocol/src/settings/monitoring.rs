//! Settings of metrics and logs.

use std::net::{IpAddr, SocketAddr};

section! {
    METRICS_ADDRESS: Option<(IpAddr, Option<u16>)> = "dfs.metrics.address", "127.0.0.1", metrics_address, [],
        "`HOST`, `HOST:PORT` or `off`: where a node serves `/metrics`, `/healthz` and `/readyz`, in plain HTTP and with no token.";
    JSON_LOGS: bool = "dfs.log.format", "text", is_json, [],
        "`text` or `json`: how a node writes its log to standard error.";
}

fn metrics_address(text: &str) -> Result<Option<(IpAddr, Option<u16>)>, String> {
    if text.eq_ignore_ascii_case("off") {
        return Ok(None);
    }
    let text = text.replace("localhost", "127.0.0.1");
    let with_port = text.parse().map(|it: SocketAddr| (it.ip(), Some(it.port())));
    let address = with_port.or_else(|_| text.trim_matches(['[', ']']).parse().map(|it| (it, None)));
    address
        .map(Some)
        .map_err(|_| "expected off, or an address such as 0.0.0.0 or 10.0.0.1:9880".into())
}

fn is_json(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "text" => Ok(false),
        "json" => Ok(true),
        _ => Err("expected text or json".into()),
    }
}
