//! Health, space, nodes and throughput.

use dfs_client::{GatewayStatus, NodeStatus, Result};
use dfs_protocol::now_ms;
use dfs_views::cluster::{self, Space};
use futures_util::future::OptionFuture;
use serde_json::{Value, json};

use crate::findings::Survey;
use crate::session::User;
use crate::throughput::{PERIOD, Throughput};

pub async fn describe(User { dfs, caller }: &User, throughput: &Throughput) -> Result<Value> {
    throughput.start();
    let trouble = OptionFuture::from(caller.superuser.then(|| dfs.trouble()));
    let (namenodes, datanodes, gateways, trouble) =
        tokio::try_join!(cluster::namenodes(dfs), dfs.datanodes(), dfs.gateways(), async {
            trouble.await.transpose()
        })?;
    let survey = Survey { namenodes, datanodes, gateways, trouble };
    let datanode = |status: &NodeStatus| {
        let mut object = cluster::datanode_json(status);
        object["rates"] = json!(status.node.as_ref().and_then(|node| throughput.of_node(node.id)));
        object
    };
    let gateway = |it: &GatewayStatus| json!({ "url": it.url, "datanode": it.datanode, "trusts_user_name": it.trusts_user_name });
    Ok(Space::live(&survey.datanodes).add_to(json!({
        "now_ms": now_ms(),
        "findings": survey.findings(),
        "trouble": survey.trouble.map(cluster::trouble_json),
        "backup_ms": cluster::backup_ms(&survey.datanodes),
        "namenodes": survey.namenodes.iter().map(cluster::namenode_json).collect::<Value>(),
        "datanodes": survey.datanodes.iter().map(datanode).collect::<Value>(),
        "gateways": survey.gateways.iter().map(gateway).collect::<Value>(),
        "throughput": { "period_ms": PERIOD.as_millis() as u64, "samples": throughput.samples() },
    })))
}
