//! Answers other namenodes.

use std::net::IpAddr;

use bytes::Bytes;
use dfs_protocol::{Error, ErrorKind, NodeId, Result};
use dfs_transport::rpc::Responder;
use openraft::raft::TransferLeaderRequest;

use super::codec::{EntryId, Vote, decode_whole};
use super::messages::{Appended, Ask, Ballot, HandOver, Offer, PeerCall};
use super::peers::with_host;
use super::{Group, fatal, transfer};
use crate::namenode::blocking;
use crate::state::encoded;

impl Group {
    pub fn is_locked_out(&self, namenode: NodeId) -> bool {
        self.storage.read().cluster.is_removed(namenode)
    }

    /// `from` has shown a namenode's certificate.
    pub fn serve_peer(&self, from: NodeId, host: IpAddr, body: Bytes, responder: Responder) {
        let group = self.clone();
        self.runtime.spawn(async move {
            let answer = group.answer_peer(from.0, host, body).await;
            if let Err(error) = &answer
                && error.kind() == ErrorKind::Unsupported
            {
                dfs_transport::log_refusal(host, error);
            }
            responder.respond(answer);
        });
    }

    async fn answer_peer(&self, from: u64, host: IpAddr, body: Bytes) -> Result<Bytes> {
        let unknown = || Error::new(ErrorKind::Unsupported, "", "this namenode is an older dfs");
        let ballot = |response| encoded(Ballot::from(response));
        match decode_whole::<PeerCall>(body)?.ask.ok_or_else(unknown)? {
            Ask::Append(append) => {
                self.peers.hear(from);
                let result = self.raft.append_entries(append.restore()?).await.map_err(fatal)?;
                Ok(encoded(Appended::from(result)))
            }
            Ask::Vote(it) => self.raft.vote(it.into_request()).await.map(ballot).map_err(fatal),
            Ask::PreVote(it) => {
                self.raft.pre_vote(it.into_request()).await.map(ballot).map_err(fatal)
            }
            Ask::Offer(offer) => self.take_offer(from, host, offer).await.map(encoded),
            Ask::Fetch(fetch) => {
                let newest = self.storage.newest_checkpoint().borrow().clone();
                blocking(move || transfer::read_piece(&newest, fetch)).await.map(encoded)
            }
            Ask::Examine(order) => self.examiner.check(order).await.map(encoded),
            Ask::Greet(greeting) => self.welcome(from, host, greeting).await.map(encoded),
            Ask::HandOver(HandOver { vote, successor, last }) => {
                let request = TransferLeaderRequest::new(
                    vote.restore(),
                    successor,
                    last.map(EntryId::restore),
                );
                // If this member is not ready, an ordinary election follows.
                self.raft.handle_transfer_leader(request).await.map(|_| Bytes::new()).map_err(fatal)
            }
        }
    }

    async fn take_offer(&self, from: u64, host: IpAddr, offer: Offer) -> Result<Vote> {
        let busy = |_| Error::new(ErrorKind::Busy, "", "another checkpoint is on its way");
        let _receiving = self.turns.receiving.try_lock().map_err(busy)?;
        let mut line = self.peers.line_to_member(from, &with_host(&offer.address, host));
        let path = self.storage.newest_checkpoint().borrow().path.with_file_name("incoming");
        let snapshot = transfer::fetch(&mut line, Some(offer.checkpoint), &path)
            .await
            .inspect_err(|error| tracing::warn!(%error, "cannot fetch the leader's checkpoint"))?;
        let snapshot = openraft::Snapshot { meta: snapshot.progress.clone().restore()?, snapshot };
        let installed = self.raft.install_full_snapshot(offer.vote.restore(), snapshot).await;
        // It is still there if Raft had no use for it.
        std::fs::remove_file(path).ok();
        Ok((&installed.map_err(fatal)?.vote).into())
    }
}
