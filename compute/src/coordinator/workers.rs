//! The coordinator's side of its workers. One long stream says that a worker lives: when it breaks
//! or falls silent, or the stream of an attempt breaks, the worker is taken for lost.

use std::sync::Arc;
use std::time::Duration;

use dfs_protocol::wire::jobs::worker_request::Action;
use dfs_protocol::wire::jobs::{JobId, WorkerInfo, WorkerRequest};
use dfs_protocol::wire::{NodeAddress, Nothing};
use dfs_protocol::{Error, NodeId, Result, now_ms, settings};
use dfs_transport::quic::{Service, Stream};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Coordinator, PULSE, State};

/// A datanode registers a moment before its worker listens.
const STARTING_LIMIT: Duration = Duration::from_secs(1);
const STARTING_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Link {
    pub address: NodeAddress,
    /// Jobs whose map output the worker may delete.
    pub ended_jobs: mpsc::UnboundedSender<JobId>,
    pub lost: CancellationToken,
}

impl Coordinator {
    /// Starts contacting every live datanode that is not a worker yet.
    pub(super) async fn find_workers(self: &Arc<Self>) -> Result<()> {
        let datanodes = self.store.client.datanodes().await?;
        self.change(|state| {
            for status in datanodes {
                state.scheduler.describe_node(&status);
                if let Some(address) = status
                    .node
                    .filter(|node| status.live && !state.workers.contains_key(&NodeId(node.id)))
                {
                    self.contact(state, address);
                }
            }
        });
        Ok(())
    }

    fn contact(self: &Arc<Self>, state: &mut State, address: NodeAddress) {
        let (id, this, lost) = (NodeId(address.id), self.clone(), CancellationToken::new());
        let (ended_jobs, ended) = mpsc::unbounded_channel();
        state.workers.insert(id, Link { address: address.clone(), ended_jobs, lost: lost.clone() });
        self.spawn(async move {
            if let Some(Err(error)) =
                lost.run_until_cancelled(this.keep_link(&address, &lost, ended)).await
            {
                this.lose_worker(id, &lost, &error);
            }
        });
    }

    /// `lost` tells one link to a node from a later one.
    pub(super) fn lose_worker(
        self: &Arc<Self>,
        node: NodeId,
        lost: &CancellationToken,
        cause: &Error,
    ) {
        self.change(|state| {
            if !lost.is_cancelled() {
                lost.cancel();
                state.workers.remove(&node);
                // With no job to suffer, it may just have been stopped.
                let has_jobs = state.jobs.values().any(|job| job.ended.borrow().is_none());
                if state.scheduler.lose_node(node, now_ms()) && has_jobs {
                    tracing::warn!(%node, error = %cause, "lost a worker");
                }
            }
        });
        self.workers_changed.send_replace(());
    }

    async fn keep_link(
        self: &Arc<Self>,
        address: &NodeAddress,
        lost: &CancellationToken,
        mut ended: mpsc::UnboundedReceiver<JobId>,
    ) -> Result<()> {
        let give_up = Instant::now() + STARTING_LIMIT;
        let (Stream { mut sender, mut receiver }, info) = loop {
            match self.unless_silent(self.enlist(address)).await {
                Err(_) if Instant::now() < give_up => tokio::time::sleep(STARTING_PAUSE).await,
                outcome => break outcome?,
            }
        };
        self.change(|state| {
            let id = NodeId(address.id);
            let Some(link) = state.workers.get(&id).filter(|_| !lost.is_cancelled()) else {
                return;
            };
            for job in info
                .jobs
                .iter()
                .filter(|job| !state.jobs.contains_key(job) && !state.arriving.contains(job))
            {
                link.ended_jobs.send(*job).ok();
            }
            state.scheduler.enlist_node(id, &info, now_ms());
        });
        self.workers_changed.send_replace(());
        let announce = async {
            while let Some(id) = ended.recv().await {
                sender.message(&id).await?;
            }
            Ok(())
        };
        let listen = async {
            loop {
                self.unless_silent(receiver.message::<Nothing>()).await?;
            }
        };
        tokio::select! {
            outcome = announce => outcome,
            outcome = listen => outcome,
        }
    }

    /// Silence is counted in pulses, so that a coordinator that was itself frozen blames no one.
    async fn unless_silent<T>(&self, answer: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.store.client.settings().get(&settings::WORKER_SILENCE);
        let mut answer = std::pin::pin!(answer);
        for _ in 0..limit.as_millis().div_ceil(PULSE.as_millis()).max(2) {
            if let Ok(answer) = tokio::time::timeout(PULSE, &mut answer).await {
                return answer;
            }
        }
        Err(Error::unavailable("", format!("it was silent for {limit:?}")))
    }

    async fn enlist(&self, address: &NodeAddress) -> Result<(Stream, WorkerInfo)> {
        let mut stream = self.store.client.dialer().open(address, Service::Worker).await?;
        stream.sender.message(&WorkerRequest { action: Some(Action::Enlist(Nothing {})) }).await?;
        let info = stream.receiver.answer().await?;
        Ok((stream, info))
    }
}
