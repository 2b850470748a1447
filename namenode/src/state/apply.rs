//! Applies one command: once per turn of its session, and wholly or not at all.

use bytes::Bytes;
use dfs_protocol::wire::Caller;
use dfs_protocol::wire::request::Operation;
use dfs_protocol::{Error, ErrorKind, Generation, InodeId, Result};

use super::sessions::Admission;
use super::{Change, Chore, Command, Effect, State, encoded, keys};

impl State {
    /// The inner result is the caller's. The outer one fails only if the store does.
    pub fn apply(
        &mut self,
        command: &Command,
        generation: Generation,
        effects: &mut Vec<Effect>,
    ) -> Result<Result<Bytes>> {
        self.generation = generation;
        let Some(turn) = &command.request.turn else { return self.attempt(command, effects) };
        let session = match self.admit(turn)? {
            Admission::Fresh(session) => session,
            Admission::Answered(outcome) => return Ok(outcome),
        };
        let outcome = self.attempt(command, effects)?;
        self.remember(turn, session, &outcome);
        self.table.keep();
        Ok(outcome)
    }

    fn attempt(&mut self, command: &Command, effects: &mut Vec<Effect>) -> Result<Result<Bytes>> {
        let caller = match command.chore {
            Some(_) => Caller::default(),
            None => self.caller(&command.user)?,
        };
        let earlier_effects = effects.len();
        let mut change = Change { state: self, command, caller: &caller, effects, quotas: vec![] };
        let outcome = match &command.chore {
            Some(chore) => change.do_chore(chore),
            None => change.serve(),
        };
        match &outcome {
            Ok(_) => self.table.keep(),
            Err(error) if error.kind() == ErrorKind::Other => return Err(error.clone()),
            Err(_) => {
                self.table.roll_back();
                effects.truncate(earlier_effects);
            }
        }
        Ok(outcome)
    }
}

impl Change<'_> {
    fn serve(&mut self) -> Result<Bytes> {
        use Operation as O;
        self.check_lock()?;
        let reply = match self.command.request.operation.as_ref().ok_or_else(unknown)? {
            O::Mkdir(it) => self.mkdir(it).map(encoded),
            O::Create(it) => self.create(it).map(encoded),
            O::Append(it) => self.append(it).map(encoded),
            O::Truncate(it) => self.truncate(it).map(encoded),
            O::AddBlock(it) => self.add_block(it).map(encoded),
            O::ReopenBlock(it) => self.reopen_block(it).map(encoded),
            O::Publish(it) => self.publish(it).map(encoded),
            O::Abandon(it) => self.abandon(InodeId(it.inode)).map(encoded),
            O::Rename(it) => self.rename(it).map(encoded),
            O::Commit(it) => self.commit(it).map(encoded),
            O::Delete(it) => self.delete(it).map(encoded),
            O::Concat(it) => self.concat(it).map(encoded),
            O::SetReplication(it) => self.set_replication(it).map(encoded),
            O::SetAttributes(it) => self.set_attributes(it).map(encoded),
            O::EditAcl(it) => self.edit_acl(it).map(encoded),
            O::SetXattr(it) => self.set_xattr(it).map(encoded),
            O::RemoveXattr(it) => self.remove_xattr(it).map(encoded),
            O::SetQuota(it) => self.set_quota(it).map(encoded),
            O::CreateToken(it) => self.create_token(it).map(encoded),
            O::RevokeToken(it) => self.revoke_token(&it.id).map(encoded),
            O::CreateDelegation(it) => self.create_delegation(&it.terms).map(encoded),
            O::RenewDelegation(it) => self.renew_delegation(&it.token).map(encoded),
            O::CancelDelegation(it) => self.cancel_delegation(&it.token).map(encoded),
            O::SetTypeQuota(it) => self.set_type_quota(it).map(encoded),
            O::SetGroups(it) => self.set_groups(it).map(encoded),
            O::AcquireLock(it) => self.acquire_lock(it).map(encoded),
            O::CreateGrant(_) => self.create_grant().map(encoded),
            O::DrawToken(it) => self.draw_token(&it.grant).map(encoded),
            O::DropGrant(it) => self.drop_grant(&it.grant).map(encoded),
            _ => Err(unknown()),
        }?;
        self.check_quotas()?;
        Ok(reply)
    }

    fn do_chore(&mut self, chore: &Chore) -> Result<Bytes> {
        match chore {
            Chore::BeginEpoch(epoch) => self.begin_epoch(*epoch),
            Chore::OpenSession(digest) => self.open_session(digest),
            Chore::EndSession(digest) => self.end_session(digest),
            Chore::Reclaim(before_ms) => self.reclaim(*before_ms),
            Chore::AddNode(_) => return Ok(encoded(self.count(|it| it.node += 1)?.node)),
            Chore::SetSite(site) => self.set_site(site),
            Chore::SetTour(tour) => self.set_tour(*tour),
            Chore::NoteJoined(node) => self.note_joined(node),
            Chore::LockOut(nodes) => self.lock_out(&nodes.ids),
            Chore::NoteGroup(members) => self.note_group(&members.ids),
            Chore::TurnKeys(numbers) => self.edit_cluster(|it| it.key_numbers = *numbers),
            Chore::AdvanceJoinSecret(number) => {
                self.edit_cluster(|it| it.join_secret_number = it.join_secret_number.max(*number))
            }
            Chore::Amend(amendment) => self.amend(amendment),
            Chore::NoteScrub(scrub) => self.note_scrub(scrub),
            Chore::Brake(seen) => self.brake_unless_passed(*seen),
            Chore::ReleaseBrake(_) => self.release_brake(),
            Chore::BeginRestored(namenode) => self.begin_restored(*namenode),
            Chore::Lapse(key) => self.lapse(key),
        }
        .map(encoded)
    }

    fn begin_epoch(&mut self, epoch: u64) -> Result<()> {
        let ended = self.state.counters()?;
        self.state.table.put(keys::epoch_end(ended.epoch), &self.state.generation.0);
        if ended.block > 0 {
            self.state.table.put(keys::epoch(ended.epoch), &ended.block);
        }
        self.count(|counters| (counters.epoch, counters.block) = (epoch, 0)).map(drop)
    }
}

/// Skipping such a command would make this namenode differ from the one that logged it.
fn unknown() -> Error {
    Error::new(ErrorKind::Other, "", "the log holds an unknown command; did a newer dfs write it?")
}
