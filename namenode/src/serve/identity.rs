//! Who is calling, and keeping secrets out of the log.

use bytes::Bytes;
use dfs_protocol::wire::request::Operation;
use dfs_protocol::wire::{self, Caller, Request, Role};
use dfs_protocol::{Error, ErrorKind, InodeId, NodeId, Result};
use dfs_transport::rpc::Peer;

use crate::leader::Leader;
use crate::state::{
    Command, NODE_USER, State, Token, check_name, denied, encoded, hash_secret, session_digest,
    token_text,
};

pub struct Principal {
    pub caller: Caller,
    /// Absent if a certificate vouches for the caller.
    token: Option<Token>,
}

impl Principal {
    /// The holder of the token, if a gateway lets it act as another user.
    pub fn proxy_user(&self) -> Option<&str> {
        self.token.as_ref().map(|token| &*token.user).filter(|user| *user != self.caller.user)
    }

    /// Whether it has shown a task's or a delegation token.
    pub fn is_lent(&self) -> bool {
        self.token.as_ref().is_some_and(Token::is_lent)
    }
}

/// Why a node's connection is not to be served any more, if it is not.
pub fn dismissal(state: &State, peer: Peer, command: &Command) -> Option<Error> {
    let node = peer.node?;
    if state.cluster.is_removed(node.id) {
        return Some(node.removed());
    }
    let is_checking_in = matches!(command.request.operation, Some(Operation::CheckIn(_)));
    // The node connects again, and by then has a new one.
    (peer.validity.has_expired(command.time_ms) && !is_checking_in)
        .then(|| Error::unavailable(node, "its certificate has expired, and is yet to be renewed"))
}

/// Checks the request's token or certificate, and takes the token out of it.
pub fn authenticate(
    state: &State,
    peer: Peer,
    request: &mut Request,
    now_ms: u64,
) -> Result<Principal> {
    let (secret, asserted) =
        (std::mem::take(&mut request.token), std::mem::take(&mut request.as_user));
    let token = (!secret.is_empty()).then(|| state.authenticate(&secret, now_ms)).transpose()?;
    let user = match (peer.node.map(|node| node.role), &token) {
        (_, Some(token)) if !asserted.is_empty() && token.is_lent() => {
            return Err(denied("", "a task's or a delegation token cannot act as another user"));
        }
        (Some(Role::Gateway), _) if !asserted.is_empty() => {
            check_name(&asserted).map(|()| asserted.as_str())?
        }
        _ if !asserted.is_empty() => {
            return Err(denied("", "only a gateway may act as another user"));
        }
        (_, Some(token)) => &token.user,
        (Some(Role::Datanode), None) => NODE_USER,
        (_, None) => {
            return Err(Error::new(
                ErrorKind::Unauthenticated,
                "",
                "no token was given; run `dfs login`, or set DFS_TOKEN",
            ));
        }
    };
    Ok(Principal { caller: state.caller(user)?, token })
}

/// Whoever opened the file that `request` abandons, if it shows a live session. That needs no token,
/// or a gateway would keep the file of a user whose token ended during an upload for as long as it ran.
pub fn abandoner(leader: &Leader, state: &State, request: &Request) -> Result<Option<Principal>> {
    let (Some(Operation::Abandon(it)), Some(turn)) = (&request.operation, &request.turn) else {
        return Ok(None);
    };
    let session = session_digest(&turn.session);
    if !leader.renewals.lock().contains_key(&session) {
        return Ok(None);
    }
    let user = state.opener(InodeId(it.inode), &session)?.unwrap_or_default();
    Ok(Some(Principal { caller: Caller { user, ..Caller::default() }, token: None }))
}

/// The datanode that is calling.
pub fn datanode(peer: Peer) -> Result<NodeId> {
    node_in(Role::Datanode, peer).ok_or_else(|| denied("", "only a datanode may ask this"))
}

/// The gateway that is calling.
pub fn gateway(peer: Peer) -> Result<NodeId> {
    node_in(Role::Gateway, peer).ok_or_else(|| denied("", "only a gateway may ask this"))
}

fn node_in(role: Role, peer: Peer) -> Option<NodeId> {
    peer.node.filter(|node| node.role == role).map(|node| node.id)
}

/// Replaces the secrets in a change by their hashes, and checks what depends on how the caller
/// proved itself. Returns the secret part of the reply.
///
/// A new secret is derived from the session's id and the turn, so that a retry gets the same one
/// though no namenode has kept it.
pub fn seal(command: &mut Command, principal: &Principal, peer: Peer) -> Result<Bytes> {
    let (Some(turn), Some(operation)) = (&mut command.request.turn, &mut command.request.operation)
    else {
        return Err(Error::invalid("", "a change needs a turn in a session"));
    };
    let digest = session_digest(&turn.session);
    let session = std::mem::replace(&mut turn.session, digest);
    let derive = || {
        blake3::derive_key(
            "dfs 2027 secret of a turn",
            &[&session[..], &turn.sequence.to_le_bytes()].concat(),
        )
    };
    let lasting = || match principal.is_lent() || principal.caller.user == NODE_USER {
        true => Err(denied(
            "",
            "a task, a node or a delegation token cannot make or renew tokens, submit jobs or change groups",
        )),
        false => Ok(()),
    };
    let own_end = principal.token.as_ref().and_then(|it| it.expires_ms);
    let time_left = own_end.map(|end| end.saturating_sub(command.time_ms));
    match operation {
        Operation::CreateToken(request) => {
            lasting()?;
            // Only a superuser's new token may outlive the one that asks for it.
            let left = time_left.filter(|_| !principal.caller.superuser);
            request.lifetime_ms = request.lifetime_ms.into_iter().chain(left).min();
        }
        Operation::CreateDelegation(request) => {
            lasting()?;
            let terms = request.terms.get_or_insert_default();
            terms.lifetime_ms = terms.lifetime_ms.min(time_left.unwrap_or(u64::MAX));
            terms.parent = principal.token.as_ref().map(|it| it.info().id).unwrap_or_default();
        }
        Operation::DrawToken(request) => {
            command.node = datanode(peer)?.0;
            request.grant = hash_secret(&request.grant);
        }
        Operation::CreateGrant(_) => {
            lasting()?;
            let secret = Bytes::copy_from_slice(&derive());
            command.secret_hash = hash_secret(&secret);
            return Ok(encoded(wire::Grant { secret }));
        }
        other => {
            match other {
                Operation::DropGrant(request) => request.grant = hash_secret(&request.grant),
                Operation::RenewDelegation(request) => {
                    request.token = hash_secret(&request.token);
                    lasting()?;
                }
                Operation::CancelDelegation(request) => request.token = hash_secret(&request.token),
                Operation::AcquireLock(_) => command.node = datanode(peer)?.0,
                Operation::SetGroups(_) => lasting()?,
                Operation::RevokeToken(request)
                    if request.id.len() != crate::state::TOKEN_ID_CHARS =>
                {
                    return Err(Error::new(
                        ErrorKind::NotFound,
                        "",
                        "that is not the id of a token; see `dfs token list`",
                    ));
                }
                Operation::RevokeToken(_) if principal.is_lent() => {
                    return Err(denied("", "a task's or a delegation token cannot revoke others"));
                }
                _ => {}
            }
            return Ok(Bytes::new());
        }
    }
    let token = token_text(&derive());
    command.secret_hash = hash_secret(token.as_bytes());
    Ok(encoded(wire::NewToken { info: None, token }))
}
