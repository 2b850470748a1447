//! Tells the namenode of this gateway, and learns of those that run inside datanodes. The calls
//! also keep an idle gateway told of who is in the namenodes' group.

use std::net::IpAddr;
use std::time::Duration;

use dfs_client::{Client, GatewayStatus};
use dfs_monitor::checkup::Examiner;
use dfs_monitor::{Contact, Kind, Monitor};
use dfs_protocol::wire::{self, AnnounceGateway};
use dfs_transport::Spell;
use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(2);
/// A gateway starts and stops whether or not a namenode answers.
const CALL_LIMIT: Duration = Duration::from_secs(1);

pub(crate) struct Neighbours {
    client: Client,
    own: GatewayStatus,
    known: Mutex<wire::Neighbours>,
    pub(super) contact: Contact,
    unheard: Spell,
    examiner: Examiner,
}

impl Neighbours {
    pub(super) fn new(client: Client, own: GatewayStatus, monitor: &Monitor) -> Self {
        Self {
            examiner: Examiner::new(monitor, &[Kind::Gateway], client.fingerprint()),
            contact: Contact::every(PERIOD),
            unheard: Spell::new("no namenode answers", "a namenode answers"),
            known: Mutex::default(),
            client,
            own,
        }
    }

    pub(super) fn own_url(&self) -> &str {
        &self.own.url
    }

    pub(super) async fn announce(&self) {
        tokio::time::timeout(CALL_LIMIT, self.exchange()).await.ok();
    }

    pub(super) async fn keep_announcing(&self) {
        loop {
            tokio::time::sleep(PERIOD).await;
            self.exchange().await;
        }
    }

    pub(super) async fn withdraw(&self) {
        let call = self.client.call(AnnounceGateway { gateway: None });
        tokio::time::timeout(CALL_LIMIT, call).await.ok();
    }

    async fn exchange(&self) {
        let known = self.client.call(AnnounceGateway { gateway: Some(self.own.clone()) }).await;
        self.unheard.note(&known);
        let mut known = known.inspect(|_| self.contact.note_answer()).unwrap_or_default();
        if let Some(order) = known.checkup.take() {
            let (examiner, client) = (self.examiner.clone(), self.client.clone());
            tokio::spawn(async move { client.call(examiner.report(order).await).await });
        }
        *self.known.lock() = known;
    }

    /// The URL of a gateway in a datanode on the host `caller`, which serves as this one does.
    /// `failed` lists, as `HOST:PORT`, those that the caller has tried in vain.
    pub fn beside(&self, caller: IpAddr, failed: &str) -> Option<String> {
        let known = self.known.lock();
        if known.gateways.is_empty() {
            return None;
        }
        let host = if caller.is_loopback() { known.own_host.clone() } else { caller.to_string() };
        let own_scheme = self.own.url.split("://").next();
        let suits = |it: &&GatewayStatus| {
            let (scheme, address) = it.url.split_once("://").unwrap_or_default();
            it.host == host
                && Some(scheme) == own_scheme
                && it.trusts_user_name == self.own.trusts_user_name
                && !failed.split(',').any(|other| other == address)
        };
        known.gateways.iter().find(suits).map(|gateway| gateway.url.clone())
    }
}
