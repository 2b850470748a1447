//! The arguments of each kind of node, and the order in which its parts start and stop.

use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use dfs_compute::{Worker, WorkerOptions};
use dfs_datanode::DatanodeOptions;
use dfs_disk::DataDir;
use dfs_monitor::Kind;
use dfs_namenode::GroupOptions;
use dfs_protocol::wire::Role;
use dfs_protocol::{Error, ErrorKind, Result, settings};
use dfs_transport::{Spell, listen_error, quic};
use tokio::net::TcpListener;

use super::joining::{Joining, SecretSource, no_secret};
use super::{Common, Host, gateway, listen, listen_address};

const FULL_DISK_PAUSE: Duration = Duration::from_secs(2);
/// A disk that is full again within this time gets the pause before the next try.
const SAME_TROUBLE: Duration = Duration::from_secs(60);
const NO_ROOM: [ErrorKind; 2] = [ErrorKind::StorageFull, ErrorKind::SpaceQuotaExceeded];

/// Run a server that keeps the namespace: in a directory made by `dfs init`, or joining others
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  dfs namenode --dir /var/lib/dfs/namenode\n  dfs namenode --dir /var/lib/dfs/namenode --join 10.0.0.1:8020 --secret-file join-secret"
)]
pub struct Namenode {
    #[command(flatten)]
    pub(super) common: Common,
    /// The TCP address for clients and other nodes
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:8020", value_parser = listen_address)]
    listen: SocketAddr,
    /// The address that others are to use [default: the one that the other namenodes see]
    #[arg(long, value_name = "HOST:PORT", value_parser = super::host_and_port)]
    advertise: Option<String>,
    /// A namenode of the cluster to join, or several between commas
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', value_parser = super::host_and_port)]
    join: Vec<String>,
    #[command(flatten)]
    secret: SecretSource,
}

impl Namenode {
    pub(super) async fn run(self, host: &mut Host) -> Result<()> {
        let dir = &self.common.dir;
        let is_new = !dfs_namenode::is_initialized(dir);
        if is_new && self.join.is_empty() {
            let cause = "no namespace is here; check the path and its mount, or make a new cluster with `dfs init`";
            return Err(Error::new(ErrorKind::NotFound, dir.display(), cause));
        }
        let listener = listen(self.listen)?;
        let address = listener.local_addr()?;
        let _endpoint = host.watch(Kind::Namenode, &self.common).await?;
        host.listening(address);
        let joining = async {
            if is_new {
                let secret =
                    self.secret.or_setting(&host.settings).read()?.ok_or_else(|| no_secret(dir))?;
                let patience = host.settings.get(&settings::RETRY_WINDOW);
                dfs_namenode::join(dir, &self.join, &secret, patience).await?;
            }
            Ok::<_, Error>(listener.into_std()?)
        };
        let Ok(joined) = host.signals.unless_stopped(joining).await else { return Ok(()) };
        let (listener, mut has_served) = (joined?, false);
        let group = GroupOptions { advertise: self.advertise, others: self.join };
        let mut last_failure = None;
        let full = Spell::new("waiting for space on the disk", "the disk has room again");
        // A full disk stops the namenode, which starts again as soon as there is room.
        loop {
            let own = TcpListener::from_std(listener.try_clone()?)?;
            let starting = dfs_namenode::Namenode::start(
                dir,
                own,
                group.clone(),
                &host.settings,
                &host.monitor,
            );
            let error = match host.signals.unless_stopped(starting).await {
                Err(_) => return Ok(()),
                Ok(Err(error)) => error,
                Ok(Ok(namenode)) => {
                    full.end();
                    if !std::mem::replace(&mut has_served, true) {
                        host.ready("namenode", address);
                    }
                    match host.signals.unless_stopped(namenode.failed()).await {
                        Ok(error) if error.kind() != ErrorKind::StorageFull => return Err(error),
                        Ok(error) => namenode.stop().await.err().unwrap_or(error),
                        Err(_) => return namenode.stop().await,
                    }
                }
            };
            if error.kind() != ErrorKind::StorageFull {
                return Err(error);
            }
            let has_made_room = dfs_namenode::Namenode::make_room(dir);
            if !has_made_room && !has_served {
                return Err(error);
            }
            // If something else than free space is lacking, each start makes a new ballast.
            let is_first =
                last_failure.replace(Instant::now()).is_none_or(|it| it.elapsed() > SAME_TROUBLE);
            if has_made_room && is_first {
                tracing::warn!(%error, "starting again, on the space that was set aside");
                continue;
            }
            full.fail(error);
            if host.signals.unless_stopped(tokio::time::sleep(FULL_DISK_PAUSE)).await.is_err() {
                return Ok(());
            }
        }
    }
}

/// Run a server that keeps blocks and runs tasks
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  dfs datanode --dir /var/lib/dfs/datanode --join 10.0.0.1:8020 --secret-file join-secret"
)]
pub struct Datanode {
    #[command(flatten)]
    pub(super) common: Common,
    #[command(flatten)]
    joining: Joining,
    /// The UDP address for clients and other nodes
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:9866", value_parser = listen_address)]
    listen: SocketAddr,
    /// The address that others are to use [default: the one that the namenode sees]
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Option<String>,
}

impl Datanode {
    pub(super) async fn run(self, host: &mut Host) -> Result<()> {
        let dir = DataDir::lock(&self.common.dir)?;
        // The real socket needs a certificate, and a node that cannot listen should not join.
        UdpSocket::bind(self.listen).map_err(|error| listen_error(self.listen, error))?;
        let _endpoint = host.watch(Kind::Datanode, &self.common).await?;
        self.joining.note_secret_file(&mut host.settings)?;
        let stop = host.signals.stop.clone();
        let joining = self.joining.credentials(&dir, Role::Datanode, &host.settings, None, stop);
        let Ok(joined) = host.signals.unless_stopped(joining).await else { return Ok(()) };
        let credentials = joined?;
        host.monitor.watch_certificate(&credentials);
        let listener = quic::Listener::bind(self.listen, &credentials)?;
        host.listening(listener.local_address());

        let options = DatanodeOptions {
            dir: dir.path().into(),
            credentials: credentials.clone(),
            namenodes: self.joining.namenodes.clone(),
            advertise: self.advertise,
            settings: host.settings.clone(),
            monitor: host.monitor.clone(),
        };
        let starting = dfs_datanode::Datanode::start(options, &listener);
        let Ok(started) = host.signals.unless_stopped(starting).await else { return Ok(()) };
        let datanode = started?;
        let (settings, monitor) = (host.settings.clone(), host.monitor.clone());
        let full =
            Spell::new("no tasks will run here until the disk has room", "tasks run here again");
        let start_worker = async || {
            let options = WorkerOptions {
                dir: dir.path().join("compute"),
                node: datanode.node(),
                credentials: credentials.clone(),
                namenodes: self.joining.namenodes.clone(),
                ticket_key: datanode.ticket_key(),
                settings: settings.clone(),
                monitor: monitor.clone(),
            };
            match Worker::start(options, &listener).await.inspect(|_| full.end()) {
                // Blocks must be served meanwhile, or none could be deleted to make room.
                Err(error) if NO_ROOM.contains(&error.kind()) => {
                    full.fail(error);
                    Ok(None)
                }
                started => started.map(Some),
            }
        };
        let mut worker = start_worker().await?;
        let starting = gateway::start_in_datanode(
            &dir,
            datanode.node(),
            &self.joining,
            &host.settings,
            &monitor,
        );
        if let Ok(started) = host.signals.unless_stopped(starting).await {
            let gateway = started?;
            host.ready("datanode", datanode.node().address);
            let serving = async {
                while worker.is_none() {
                    tokio::time::sleep(FULL_DISK_PAUSE).await;
                    worker = start_worker().await?;
                }
                std::future::pending::<Result<()>>().await
            };
            host.signals.unless_stopped(serving).await.unwrap_or(Ok(()))?;
            if let Some(gateway) = gateway {
                gateway.stop().await;
            }
        }
        if let Some(worker) = worker {
            worker.stop().await;
        }
        datanode.stop().await;
        listener.close().await;
        Ok(())
    }
}
