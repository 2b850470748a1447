//! What `dfs node` runs on a host, and how long nodes' certificates last.

use std::path::PathBuf;
use std::time::Duration;

use super::parse;
use crate::wire::Role;

section! {
    NODE_DIR: Option<PathBuf> = "dfs.node.dir", "", path, [],
        "For `dfs node`: the directory that holds one for each of its roles.";
    NODE_INIT: bool = "dfs.node.init", "false", parse::flag, [],
        "For `dfs node`: creates the cluster, unless that directory holds it already.";
    NODE_JOIN: Vec<String> = "dfs.node.join", "", parse::list, [],
        "For `dfs node`: the HOST:PORT of a namenode, or of several between commas.";
    NODE_SECRET_FILE: Option<PathBuf> = "dfs.node.secret.file", "", path, [],
        "A copy of the join secret, for a node's first start. Tasks cannot read it.";
    NODE_ROLES: Vec<Role> = "dfs.node.roles", "", roles, [],
        "For `dfs node`: any of namenode, datanode and gateway. By default the last two, and all three where the cluster is created.";
    NODE_ADVERTISE: String = "dfs.node.advertise", "", parse::text, [],
        "For `dfs node`: the address or name by which others reach this host. Needed where the cluster is created.";
    NAMENODE_LISTEN: String = "dfs.node.namenode.listen", "0.0.0.0:8020", parse::text, [],
        "For `dfs node`: its namenode's TCP address.";
    DATANODE_LISTEN: String = "dfs.node.datanode.listen", "0.0.0.0:9866", parse::text, [],
        "For `dfs node`: its datanode's UDP address.";
    GATEWAY_LISTEN: String = "dfs.node.gateway.listen", "127.0.0.1:9870", parse::text, [],
        "For `dfs node`: its gateway's TCP address.";
    GATEWAY_STOP_GRACE: Duration = "dfs.webhdfs.stop.grace", "5s", parse::seconds, [],
        "How long a gateway that is stopping lets the requests under way go on.";
    CERTIFICATE_LIFETIME: Duration = "dfs.namenode.certificate.lifetime", "30d", lifetime, [],
        "How long a node's certificate lasts. It is renewed half way.";
}

fn path(text: &str) -> Result<Option<PathBuf>, String> {
    Ok((!text.is_empty()).then(|| text.into()))
}

fn roles(text: &str) -> Result<Vec<Role>, String> {
    let role = |name: &String| {
        Role::from_str_name(&name.to_uppercase())
            .ok_or_else(|| format!("expected namenode, datanode or gateway, not {name}"))
    };
    parse::list(text)?.iter().map(role).collect()
}

fn lifetime(text: &str) -> Result<Duration, String> {
    Some(parse::period(text)?).filter(|it| it.as_secs() >= 2).ok_or("expected at least 2s".into())
}
