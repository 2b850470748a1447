//! Pairs each request to a namenode with its reply.

use crate::wire::{self, request};

/// A request to a namenode.
pub trait Operation: Into<request::Operation> + Send {
    type Reply: prost::Message + Default;
}

macro_rules! operations {
    ($($name:ident => $reply:ident, $takes_turn:expr;)*) => {
        $(
            impl From<wire::$name> for request::Operation {
                fn from(request: wire::$name) -> Self {
                    Self::$name(request)
                }
            }

            impl Operation for wire::$name {
                type Reply = wire::$reply;
            }
        )*

        impl request::Operation {
            /// Whether it must apply exactly once, and so needs a turn in a session. The others
            /// read, or are harmless to repeat.
            pub fn takes_turn(&self) -> bool {
                match self {
                    $(Self::$name(_) => $takes_turn,)*
                }
            }

            /// The name of the request's message, for logs.
            pub fn name(&self) -> &'static str {
                Self::NAMES[self.index()]
            }

            /// Every [`name`](Self::name).
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];

            /// Its place in [`NAMES`](Self::NAMES).
            pub fn index(&self) -> usize {
                enum Place {
                    $($name,)*
                }
                match self {
                    $(Self::$name(_) => Place::$name as usize,)*
                }
            }
        }
    };
}

const ONCE: bool = true;
const REPEATABLE: bool = false;

operations! {
    OpenSession => Session, REPEATABLE;
    RenewSession => Nothing, REPEATABLE;
    CloseSession => Nothing, REPEATABLE;
    Stat => Status, REPEATABLE;
    List => Listing, REPEATABLE;
    Open => OpenedFile, REPEATABLE;
    Locate => LocatedBlocks, REPEATABLE;
    Mkdir => Nothing, ONCE;
    Create => Writer, ONCE;
    Append => Writer, ONCE;
    Truncate => Truncated, ONCE;
    AddBlock => WritableBlock, ONCE;
    ReopenBlock => WritableBlock, ONCE;
    Publish => Nothing, ONCE;
    Abandon => Nothing, ONCE;
    Rename => Nothing, ONCE;
    Commit => Nothing, ONCE;
    Delete => Nothing, ONCE;
    Concat => Nothing, ONCE;
    SetReplication => Nothing, ONCE;
    SetAttributes => Nothing, ONCE;
    EditAcl => Nothing, ONCE;
    GetAcl => Acl, REPEATABLE;
    SetXattr => Nothing, ONCE;
    RemoveXattr => Nothing, ONCE;
    GetXattrs => Xattrs, REPEATABLE;
    SetQuota => Nothing, ONCE;
    Summarize => Summary, REPEATABLE;
    CheckAccess => Nothing, REPEATABLE;
    Expunge => Nothing, REPEATABLE;
    GetTrashPolicy => TrashPolicy, REPEATABLE;
    ReportReplica => Nothing, REPEATABLE;
    WhoAmI => Caller, REPEATABLE;
    CreateToken => NewToken, ONCE;
    ListTokens => Tokens, REPEATABLE;
    RevokeToken => Nothing, ONCE;
    SetGroups => Nothing, ONCE;
    ListUsers => Users, REPEATABLE;
    CreateDelegation => NewToken, ONCE;
    RenewDelegation => TokenInfo, ONCE;
    CancelDelegation => Nothing, ONCE;
    SetTypeQuota => Nothing, ONCE;
    GetTypeQuotas => TypeQuotas, REPEATABLE;
    AnnounceGateway => Neighbours, REPEATABLE;
    ListGateways => Gateways, REPEATABLE;
    GetHttpsAuthority => HttpsAuthority, REPEATABLE;
    Join => Joined, REPEATABLE;
    CheckIn => CheckedIn, REPEATABLE;
    ListJoined => JoinedNodes, REPEATABLE;
    RemoveNode => Dependents, REPEATABLE;
    GetJoinSecret => CurrentJoinSecret, REPEATABLE;
    Register => Registered, REPEATABLE;
    Heartbeat => Orders, REPEATABLE;
    BlockReport => Nothing, REPEATABLE;
    ListNodes => Nodes, REPEATABLE;
    ListNamenodes => Namenodes, REPEATABLE;
    RemoveNamenode => Nothing, REPEATABLE;
    CheckFiles => CheckedFiles, REPEATABLE;
    CountTrouble => Trouble, REPEATABLE;
    ExamineCluster => Examination, REPEATABLE;
    ReportCheckup => Nothing, REPEATABLE;
    ReadBackup => BackupPiece, REPEATABLE;
    AcceptRestore => Nothing, REPEATABLE;
    SetDuty => Nothing, REPEATABLE;
    CountDependents => Dependents, REPEATABLE;
    FetchBackup => SealedPiece, REPEATABLE;
    AcquireLock => Nothing, ONCE;
    GetLockNote => LockNote, REPEATABLE;
    GetCallerTicket => Ticket, REPEATABLE;
    CreateGrant => Grant, ONCE;
    DrawToken => NewToken, ONCE;
    DropGrant => Nothing, ONCE;
}
