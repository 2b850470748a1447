//! Gives nodes their certificates: the first for the join secret, and each later one for the last.

use std::sync::Arc;

use bytes::Bytes;
use dfs_protocol::wire::{
    self, CheckIn, CheckedIn, CurrentJoinSecret, Joined, JoinedNode, JoinedNodes, Role,
};
use dfs_protocol::{Error, ErrorKind, NodeId, Result, now_ms};
use dfs_transport::rpc::Peer;
use dfs_transport::{NodeIdentity, Validity, log_refusal};
use prost::Message;

use super::Leader;
use crate::join_secret;
use crate::state::{Chore, State, denied};

fn record(
    node: NodeIdentity,
    peer: Peer,
    Validity { renewal, expires_ms }: Validity,
) -> JoinedNode {
    let (host, version) = (peer.address.ip().to_string(), peer.version.to_string());
    JoinedNode {
        id: node.id.0,
        role: node.role.into(),
        host,
        version,
        within: 0,
        renewal,
        expires_ms,
    }
}

impl Leader {
    fn issue(
        &self,
        node: NodeIdentity,
        public_key: &[u8],
        validity: Validity,
    ) -> Result<Vec<Bytes>> {
        let authority = self.parts.storage.read().cluster.authority();
        authority.issue(node, public_key, validity)
    }

    fn validity(&self, renewal: u64) -> Validity {
        Validity::new(renewal, now_ms(), self.parts.config.certificate_lifetime)
    }

    pub async fn join(self: Arc<Self>, peer: Peer, request: wire::Join) -> Result<Joined> {
        let checked = self.parts.storage.read().cluster.check_join_secret(&request.secret);
        checked.inspect_err(|error| log_refusal(peer.address.ip(), error))?;
        let id = NodeId(u64::decode(self.do_chore(Chore::AddNode(wire::Nothing {})).await?)?);
        let (node, validity) = (NodeIdentity { role: request.role(), id }, self.validity(0));
        let chain = self.issue(node, &request.public_key, validity)?;
        self.do_chore(Chore::NoteJoined(record(node, peer, validity))).await?;
        tracing::info!(%node, "a node has joined");
        Ok(Joined { chain })
    }

    /// An expired certificate is renewed too, if it is the node's latest: the node was switched
    /// off. An earlier one is a copy, which is how a stolen key comes to be of no use.
    pub async fn check_in(self: Arc<Self>, peer: Peer, request: CheckIn) -> Result<CheckedIn> {
        let node = peer.node.ok_or_else(|| denied("", "only a node may check in"))?;
        let (shown, lifetime) = (peer.validity, self.parts.config.certificate_lifetime);
        let known = self.parts.storage.read().joined_node(node.id)?;
        let latest = known.as_ref().map_or(0, |it| it.renewal).max(shown.renewal);
        // A copy of a key can get a certificate with the same number as the node's own.
        let is_twin = known
            .as_ref()
            .is_some_and(|it| it.renewal == shown.renewal && it.expires_ms != shown.expires_ms);
        let is_superseded = shown.renewal < latest || is_twin;
        if is_superseded {
            let vouched = self.parts.storage.read().cluster.check_join_secret(&request.secret);
            let cause = "it has had a later certificate, so this directory is an old copy; if it is the only one, start it with the current join secret";
            let refusal = |_| Error::new(ErrorKind::PermissionDenied, node, cause);
            vouched.map_err(refusal).inspect_err(|error| log_refusal(peer.address.ip(), error))?;
        } else if request.is_kept {
            let now = JoinedNode { within: request.within, ..record(node, peer, shown) };
            if known.as_ref() != Some(&now) {
                self.do_chore(Chore::NoteJoined(now)).await?;
            }
        }
        let chain = match is_superseded || shown.is_due(now_ms(), lifetime) {
            true => self.issue(node, &request.public_key, self.validity(latest + 1))?,
            false => Vec::new(),
        };
        Ok(CheckedIn { chain, again_ms: Validity::review_period(lifetime).as_millis() as u64 })
    }

    pub fn list_joined(&self, state: &State) -> Result<JoinedNodes> {
        let (mut nodes, members) = (state.joined_nodes()?, self.parts.group.members());
        nodes.retain(|node| members.iter().all(|member| member.id != node.id));
        nodes.extend(members.into_iter().map(|member| JoinedNode {
            id: member.id,
            role: Role::Namenode.into(),
            host: member.address,
            version: member.version,
            ..JoinedNode::default()
        }));
        nodes.sort_by_key(|node| node.id);
        Ok(JoinedNodes { nodes })
    }

    pub async fn join_secret(self: Arc<Self>, replace: Option<u32>) -> Result<CurrentJoinSecret> {
        let current = || self.parts.storage.read().cluster.join_secret();
        if let Some(number) = replace.filter(|number| *number == current().number) {
            if number >= join_secret::LAST {
                let cause =
                    format!("the join secret can be replaced only {} times", join_secret::LAST);
                return Err(Error::new(ErrorKind::LimitExceeded, "", cause));
            }
            self.do_chore(Chore::AdvanceJoinSecret(number + 1)).await?;
        }
        let secret = current();
        Ok(CurrentJoinSecret { number: secret.number, secret: secret.to_string() })
    }
}
