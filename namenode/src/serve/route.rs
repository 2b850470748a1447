//! What each operation needs: an answer from the state, a command in the log, or a task.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use dfs_protocol::wire::claims::Grant;
use dfs_protocol::wire::request::Operation as O;
use dfs_protocol::wire::{self, Caller};
use dfs_protocol::{Error, ErrorKind, NodeId, Result, random_bytes};
use dfs_transport::rpc::Peer;
use futures_util::future::BoxFuture;
use prost::Message;

use super::identity::{abandoner, authenticate, datanode, gateway, seal};
use crate::leader::{Leader, Obstacle};
use crate::state::{
    Chore, Command, State, TICKET_MS, denied, encoded, require_superuser, session_digest,
    session_expired,
};

pub enum Route {
    Reply(Bytes),
    Task(BoxFuture<'static, Result<Bytes>>),
    Change { caller: Caller, secret: Bytes, ready: Result<Option<Obstacle>> },
}

fn reply(message: impl Message) -> Route {
    Route::Reply(encoded(message))
}

fn task<M: Message>(work: impl Future<Output = Result<M>> + Send + 'static) -> Route {
    Route::Task(Box::pin(async { work.await.map(encoded) }))
}

/// A task whose success is worth a line in the audit log.
fn audited<M: Message>(
    leader: &Leader,
    command: &Command,
    peer: Peer,
    work: impl Future<Output = Result<M>> + Send + 'static,
) -> Route {
    let (audit, command) = (leader.parts.audit.clone(), command.clone());
    task(async move { work.await.inspect(|_| audit.success(command, peer.address.ip())) })
}

pub fn route(
    leader: &Arc<Leader>,
    state: &State,
    peer: Peer,
    command: &mut Command,
) -> Result<Route> {
    let now_ms = command.time_ms;
    let unknown = || {
        Error::new(
            ErrorKind::Unsupported,
            "",
            "the namenode does not know this request; is it older than its client?",
        )
    };
    if let Some(route) = route_without_user(
        leader,
        state,
        peer,
        command.request.operation.as_mut().ok_or_else(unknown)?,
    )? {
        return Ok(route);
    }
    let principal = match authenticate(state, peer, &mut command.request, now_ms) {
        Err(error) if error.kind() == ErrorKind::Unauthenticated => {
            abandoner(leader, state, &command.request)?.ok_or(error)?
        }
        outcome => outcome?,
    };
    let caller = &principal.caller;
    command.user.clone_from(&caller.user);
    command.proxy_user = principal.proxy_user().map(String::from);
    Ok(match command.request.operation.as_ref().ok_or_else(unknown)? {
        O::Stat(it) => reply(state.stat(caller, &it.path)?),
        O::List(it) => Route::Reply(state.list(caller, it)?),
        O::Open(it) => {
            let mut opened = state.open_file(caller, it, now_ms)?;
            leader.sort_for_reader(&mut opened.blocks, peer.address.ip());
            reply(opened)
        }
        O::Locate(it) => {
            let mut blocks = state.locate(caller, it, now_ms)?;
            leader.sort_for_reader(&mut blocks, peer.address.ip());
            reply(wire::LocatedBlocks { blocks })
        }
        O::GetAcl(it) => reply(state.acl(caller, &it.path)?),
        O::GetXattrs(it) => reply(state.xattrs(caller, &it.path)?),
        O::CheckAccess(it) => state.check_access(caller, it).map(reply)?,
        O::Summarize(it) => match (state.summarize(caller, &it.path)?, leader.clone()) {
            ((summary, check), _) if check.is_done() => reply(summary),
            ((summary, check), leader) => {
                task(async move { leader.finish_check(check).await.map(|()| summary) })
            }
        },
        O::GetTrashPolicy(_) => reply(wire::TrashPolicy {
            interval_ms: leader.parts.config.trash_interval.as_millis() as u64,
        }),
        O::WhoAmI(_) => reply(principal.caller),
        O::GetTypeQuotas(it) => reply(state.type_quotas(caller, &it.path)?),
        O::ListGateways(_) => {
            reply(wire::Gateways { gateways: leader.gateways.lock().list(Instant::now()) })
        }
        O::ListTokens(it) => reply(state.list_tokens(caller, &it.start_after)?),
        O::ListUsers(it) => reply(state.list_users(caller, &it.start_after)?),
        O::ListNodes(_) => reply(leader.list_nodes(state)?),
        &O::RemoveNamenode(wire::RemoveNamenode { id }) => {
            require_superuser(caller, "", "remove a namenode")?;
            let removing = leader.clone();
            audited(
                leader,
                command,
                peer,
                async move { removing.remove_namenode(NodeId(id)).await },
            )
        }
        &O::RemoveNode(it) => {
            require_superuser(caller, "", "remove a node")?;
            audited(leader, command, peer, leader.clone().remove_node(it))
        }
        O::ListJoined(_) => {
            require_superuser(caller, "", "list the nodes")?;
            reply(leader.list_joined(state)?)
        }
        &O::GetJoinSecret(it) => {
            require_superuser(caller, "", "see or replace the join secret")?;
            if principal.is_lent() {
                return Err(denied(
                    "",
                    "a task's or a delegation token cannot see the join secret",
                ));
            }
            audited(leader, command, peer, leader.clone().join_secret(it.replace))
        }
        O::CheckFiles(it) => reply(leader.check_files(state, caller, it)?),
        O::CountTrouble(_) => {
            require_superuser(caller, "", "see the cluster's report")?;
            task(leader.clone().count_trouble())
        }
        O::ExamineCluster(_) => {
            require_superuser(caller, "", "examine the cluster's nodes")?;
            task(leader.clone().examine_cluster())
        }
        &O::ReadBackup(it) => {
            require_superuser(caller, "", "take a backup")?;
            // A backup holds the cluster's keys, which outlast any token.
            if principal.is_lent() {
                return Err(denied("", "a task's or a delegation token cannot take a backup"));
            }
            let reading = leader.clone().read_backup(it);
            let is_first_part = it.checkpoint.is_none() || it.offset == 0;
            if is_first_part { audited(leader, command, peer, reading) } else { task(reading) }
        }
        O::AcceptRestore(_) => {
            require_superuser(caller, "", "accept a restore")?;
            let (accepting, chore) = (leader.clone(), Chore::ReleaseBrake(wire::Nothing {}));
            audited(leader, command, peer, async move { accepting.do_chore(chore).await.map(drop) })
        }
        &O::SetDuty(it) => {
            require_superuser(caller, "", "take a datanode into or out of service")?;
            let setting = leader.clone();
            audited(leader, command, peer, async move { setting.set_duty(it).await })
        }
        O::CountDependents(it) => {
            require_superuser(caller, "", "see the cluster's report")?;
            task(leader.clone().count_dependents(NodeId(it.node)))
        }
        O::GetLockNote(it) => reply(state.lock_note(&it.name)?),
        O::GetCallerTicket(_) => reply(wire::Ticket {
            ticket: state.ticket_key.seal(Grant::Caller(principal.caller), now_ms + TICKET_MS),
        }),
        O::ReportReplica(it) => {
            let Grant::Read(block) = state.ticket_key.open(&it.ticket, now_ms)? else {
                return Err(denied("", "that is not a ticket to read a block"));
            };
            if state.block(block)?.is_some_and(|block| block.nodes.contains(&it.node)) {
                leader.inbox.lock().examine(block, Some(NodeId(it.node)));
            }
            reply(())
        }
        O::OpenSession(_) => task(open_session(leader.clone())),
        &O::Expunge(it) => {
            let leader = leader.clone();
            task(async move { leader.expunge(&principal.caller, peer.address.ip(), it).await })
        }
        _ => {
            let secret = seal(command, &principal, peer)?;
            let ready = leader.prepare(state, command, caller, Some(peer.address.ip()));
            Route::Change { caller: principal.caller, secret, ready }
        }
    })
}

/// Routes the calls that a secret or a node's certificate is enough for.
fn route_without_user(
    leader: &Arc<Leader>,
    state: &State,
    peer: Peer,
    operation: &mut O,
) -> Result<Option<Route>> {
    Ok(Some(match operation {
        O::RenewSession(it) => {
            *leader
                .renewals
                .lock()
                .get_mut(&session_digest(&it.id))
                .ok_or_else(session_expired)? = Instant::now();
            reply(())
        }
        O::CloseSession(it) => task(close_session(leader.clone(), session_digest(&it.id))),
        O::ListNamenodes(_) => reply(wire::Namenodes { members: leader.parts.group.members() }),
        O::Join(it) => task(leader.clone().join(peer, std::mem::take(it))),
        O::CheckIn(it) => task(leader.clone().check_in(peer, std::mem::take(it))),
        O::AnnounceGateway(it) => {
            let (node, host, request) = (gateway(peer)?, peer.address.ip(), std::mem::take(it));
            let known = leader.gateways.lock().hear(node, host, request, Instant::now());
            reply(wire::Neighbours { checkup: leader.checkups.take_order(node), ..known })
        }
        O::ReportCheckup(it) => {
            leader.checkups.hear(datanode(peer).or_else(|_| gateway(peer))?, std::mem::take(it));
            reply(())
        }
        O::GetHttpsAuthority(_) => {
            gateway(peer)?;
            let key = blake3::derive_key("dfs 2027 HTTPS authority", &state.cluster.root_key);
            reply(wire::HttpsAuthority { key: key.to_vec().into() })
        }
        O::Register(it) => {
            let (leader, node, request) = (leader.clone(), datanode(peer)?, std::mem::take(it));
            task(
                async move { leader.register(node, peer.address.ip(), peer.version, request).await },
            )
        }
        O::Heartbeat(it) => {
            let (leader, node, request) = (leader.clone(), datanode(peer)?, std::mem::take(it));
            task(async move { leader.heartbeat(node, peer.address.ip(), request).await })
        }
        &mut O::FetchBackup(it) => task(leader.clone().fetch_backup(datanode(peer)?, it)),
        O::BlockReport(it) => task(leader.clone().take_report(datanode(peer)?, std::mem::take(it))),
        _ => return Ok(None),
    }))
}

async fn open_session(leader: Arc<Leader>) -> Result<wire::Session> {
    let id = Bytes::copy_from_slice(&random_bytes::<32>());
    leader.do_chore(Chore::OpenSession(session_digest(&id))).await?;
    leader.renewals.lock().insert(session_digest(&id), Instant::now());
    Ok(wire::Session { id, term_ms: leader.parts.config.session_term.as_millis() as u64 })
}

async fn close_session(leader: Arc<Leader>, digest: Bytes) -> Result<()> {
    // It stays on the list until it has ended, so that it expires if this fails.
    let is_open = leader.renewals.lock().contains_key(&digest);
    if is_open {
        leader.do_chore(Chore::EndSession(digest.clone())).await?;
        leader.renewals.lock().remove(&digest);
    }
    Ok(())
}
