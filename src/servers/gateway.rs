//! The gateway, as a process of its own or inside a datanode's.

use std::net::SocketAddr;
use std::sync::Arc;

use dfs_client::Client;
use dfs_disk::DataDir;
use dfs_monitor::{Kind, Monitor};
use dfs_pages::Pages;
use dfs_protocol::wire::{NodeAddress, Role};
use dfs_protocol::{Context, NodeId, Result, Settings, settings};
use dfs_webhdfs::GatewayOptions;
use tokio::net::TcpListener;

use super::joining::Joining;
use super::{Common, Host, listen, listen_address};
use crate::signals::Stop;

/// Inside a datanode's directory, that of its gateway.
const DIR_IN_DATANODE: &str = "gateway";

/// Run a server that speaks WebHDFS, and serves the web pages
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  dfs gateway --dir /var/lib/dfs/gateway --join 10.0.0.1:8020 --secret-file join-secret --https --listen 0.0.0.0:9871"
)]
pub struct Gateway {
    #[command(flatten)]
    pub(super) common: Common,
    #[command(flatten)]
    joining: Joining,
    /// The TCP address; beyond loopback it needs --https, or -D dfs.webhdfs.insecure.http=true
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9870", value_parser = listen_address)]
    listen: SocketAddr,
    /// Serve HTTPS, with a certificate of its own making unless -D dfs.webhdfs.https.certificate gives one
    #[arg(long)]
    https: bool,
    /// Believe `user.name=` with no token, as an unsecured Hadoop does; for test clusters
    #[arg(long)]
    trust_user_name: bool,
}

impl Gateway {
    pub(super) async fn run(self, host: &mut Host) -> Result<()> {
        if self.trust_user_name {
            host.settings.set(settings::TRUST_USER_NAME.key, "true")?;
        }
        if self.https {
            host.settings.set(settings::HTTPS.key, "HTTPS_ONLY")?;
        }
        dfs_webhdfs::Gateway::check_address(self.listen, &host.settings)?;
        let dir = DataDir::lock(&self.common.dir)?;
        let listener = listen(self.listen)?;
        let _endpoint = host.watch(Kind::Gateway, &self.common).await?;
        host.listening(listener.local_addr()?);
        let starting = start(
            listener,
            &dir,
            &self.joining,
            &host.settings,
            &host.monitor,
            None,
            host.signals.stop.clone(),
        );
        let Ok(started) = host.signals.unless_stopped(starting).await else { return Ok(()) };
        let gateway = started?;
        host.ready("gateway", gateway.url());
        host.signals.next().await;
        gateway.stop().await;
        Ok(())
    }
}

/// Starts a datanode's gateway, if it is to have one. That joins as a node of its own, since a
/// datanode's certificate may not speak for users.
pub(super) async fn start_in_datanode(
    dir: &DataDir,
    datanode: NodeAddress,
    joining: &Joining,
    settings: &Settings,
    monitor: &Monitor,
) -> Result<Option<dfs_webhdfs::Gateway>> {
    let Some(address) = settings.get(&settings::DATANODE_GATEWAY) else { return Ok(None) };
    monitor.expect(Kind::Gateway);
    let mut settings = settings.clone();
    settings.set(settings::PREFERRED_NODE.key, &datanode.id.to_string())?;
    dfs_webhdfs::Gateway::check_address(address, &settings)?;
    let listener = listen(address).about(settings::DATANODE_GATEWAY.key)?;
    let dir = DataDir::lock(&dir.path().join(DIR_IN_DATANODE))?;
    start(listener, &dir, joining, &settings, monitor, Some(datanode), Stop::default())
        .await
        .map(Some)
}

async fn start(
    listener: TcpListener,
    dir: &DataDir,
    joining: &Joining,
    settings: &Settings,
    monitor: &Monitor,
    datanode: Option<NodeAddress>,
    stop: Stop,
) -> Result<dfs_webhdfs::Gateway> {
    let within = datanode.as_ref().map(|node| NodeId(node.id));
    let credentials = joining.credentials(dir, Role::Gateway, settings, within, stop).await?;
    monitor.watch_certificate(&credentials);
    let client = Client::for_node(&joining.namenodes, &credentials, settings)?;
    let pages = Pages::new(&client);
    // A thousand datanodes should not all sample for pages that nobody opens there.
    if datanode.is_none() {
        pages.start_sampling();
    }
    let (monitor, site) = (monitor.clone(), Arc::new(pages));
    let options = GatewayOptions { dir: dir.path().into(), client, datanode, monitor, site };
    dfs_webhdfs::Gateway::start(listener, options).await
}
