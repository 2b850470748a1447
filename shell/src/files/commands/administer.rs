//! The parts of `hdfs dfsadmin` and `hdfs getconf` that scripts use.

use std::time::{Duration, Instant};

use dfs_client::fs::Quota;
use dfs_client::{Client, Error, ErrorKind, Result, settings};

use crate::files::arguments::number;
use crate::files::paths::Item;
use crate::files::shell::cluster_of;
use crate::files::spec::{Effect, Flag, MANY, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell, usage};
use crate::report::Report;

const READY_POLL: Duration = Duration::from_millis(100);

pub const DFSADMIN: Spec = Spec {
    name: "dfsadmin",
    summary: "Set quotas, or report on or wait for the cluster, as hdfs dfsadmin does.",
    example: "-setSpaceQuota 1t /user/ann",
    flags: &[
        Flag("-report", "Show the space, the nodes, and how many blocks are at risk."),
        Flag("-setQuota <names>", "Limit the files and directories in each tree."),
        Flag("-clrQuota", "Lift that limit."),
        Flag("-setSpaceQuota <size>", "Limit each tree's bytes, counting every replica: 50g."),
        Flag("-clrSpaceQuota", "Lift that limit."),
        Flag("-safemode <get|wait|leave>", "There is none; wait returns once a write can succeed."),
    ],
    operands: ("[<dir> ...]", 0..=MANY),
    syntax: Syntax::FlagsAnywhere,
    effect: Effect::Changes,
    run: |shell, args| Box::pin(dfsadmin(shell, args)),
};

pub const GETCONF: Spec = Spec {
    name: "getconf",
    summary: "Print a setting, as hdfs getconf does.",
    example: "-confKey dfs.replication",
    flags: &[
        Flag("-confKey <key>", "Print this setting."),
        Flag("-namenodes", "Print the namenodes' hosts."),
        Flag("-nnRpcAddresses", "Print the namenodes' addresses."),
    ],
    operands: ("", 0..=0),
    effect: Effect::Reads,
    run: |shell, args| Box::pin(async { Ok(shell.console.print(getconf(shell, args)? + "\n")?) }),
    ..DFSADMIN
};

async fn dfsadmin(shell: &Shell, args: &Arguments) -> Outcome {
    let choices =
        ["-setQuota", "-clrQuota", "-setSpaceQuota", "-clrSpaceQuota", "-safemode", "-report"];
    let flag = args.exactly_one_of(&choices)?;
    let value = args.value(flag).unwrap_or_default();
    let quota = match flag {
        "-safemode" if args.operands.is_empty() => return safemode(shell, value).await,
        "-report" if args.operands.is_empty() => {
            let fs = shell.default_file_system()?;
            return Ok(shell.console.print(Report::fetch(cluster_of(&*fs, "")?).await?.text())?);
        }
        "-safemode" | "-report" => return usage("Too many arguments"),
        _ if args.operands.is_empty() => return usage("A directory is needed"),
        "-setQuota" => Quota::Names(Some(number::<std::num::NonZeroU64>(value, flag)?.get())),
        "-setSpaceQuota" => Quota::Space(Some(settings::parse::size(value).or_else(usage)?)),
        "-clrQuota" => Quota::Names(None),
        _ => Quota::Space(None),
    };
    let set = async |item: Item| Ok(item.distributed()?.set_quota(item.path(), quota).await?);
    shell.each(&args.operands, set).await
}

async fn safemode(shell: &Shell, action: &str) -> Outcome {
    let fs = shell.default_file_system()?;
    let client = cluster_of(&*fs, "")?;
    match action.to_lowercase().as_str() {
        "get" | "leave" | "forceexit" => drop(client.whoami().await?),
        "wait" => wait_until_writable(client).await?,
        _ => return usage(format!("-safemode {action}: dfs has no safe mode")),
    }
    Ok(shell.console.print("Safe mode is OFF\n")?)
}

async fn wait_until_writable(client: &Client) -> Result<()> {
    let deadline = Instant::now() + client.settings().get(&settings::RETRY_WINDOW);
    loop {
        let failure = match client.datanodes().await {
            Ok(nodes) if nodes.iter().any(|node| node.live) => return Ok(()),
            Ok(_) => Error::unavailable("", "No datanode is live"),
            Err(error) => error,
        };
        if failure.kind() != ErrorKind::Unavailable || Instant::now() > deadline {
            return Err(failure);
        }
        tokio::time::sleep(READY_POLL).await;
    }
}

fn getconf(shell: &Shell, args: &Arguments) -> Outcome<String> {
    match args.exactly_one_of(&["-confKey", "-namenodes", "-nnRpcAddresses"])? {
        "-nnRpcAddresses" => Ok(shell.config()?.authorities().collect::<Vec<_>>().join("\n")),
        "-namenodes" => {
            let addresses = shell.config()?.authorities();
            let hosts = addresses.map(|it| it.rsplit_once(':').map_or(it, |(host, _)| host));
            Ok(hosts.collect::<Vec<_>>().join(" "))
        }
        flag => setting(shell, args.value(flag).unwrap_or_default()),
    }
}

/// In the form that Hadoop gives by default, which scripts calculate with.
fn setting(shell: &Shell, name: &str) -> Outcome<String> {
    if let Some(broken) = shell.config().err().filter(|it| it.kind() != ErrorKind::Unavailable) {
        return Err(broken.into());
    }
    let key = settings::find(name).map_or(name, |row| row.key);
    if key == settings::DEFAULT_FS.key {
        return Ok(shell.default_uri()?);
    } else if key == settings::BLOCK_SIZE.key {
        return Ok(shell.settings.get(&settings::BLOCK_SIZE).to_string());
    }
    match shell.settings.lookup(key).filter(|(text, _)| !text.is_empty()) {
        Some((text, _)) => Ok(text.into()),
        None => usage(format!("Configuration {name} is missing.")),
    }
}
