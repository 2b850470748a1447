//! Settings of the WebHDFS gateway.

use std::time::Duration;

use super::parse;

section! {
    TRUST_USER_NAME: bool = "dfs.webhdfs.trust.user.name", "false", parse::flag, [],
        "Whether the gateway believes `user.name=` with no token, which lets any caller be any user.";
    INSECURE_HTTP: bool = "dfs.webhdfs.insecure.http", "false", parse::flag, [],
        "Whether the gateway may listen beyond loopback, where tokens and data travel unencrypted.";
    GATEWAY_CONNECTIONS: usize = "dfs.webhdfs.max.connections", "4096", |text| parse::number(text, 1..=1_000_000), [],
        "How many connections the gateway serves at once; further ones get a 503.";
    GATEWAY_IDLE_TIMEOUT: Duration = "dfs.webhdfs.idle.timeout", "60s", parse::period, [],
        "How long the gateway waits for a request's headers, or for a client to take more of a reply.";
}
