//! Settings of namenodes.

use std::time::Duration;

use super::parse;

section! {
    SESSION_TERM: Duration = "dfs.namenode.session.term", "10s", parse::period, [],
        "How long a silent client keeps its open files.";
    DELETE_GRACE: Duration = "dfs.namenode.delete.grace", "10s", parse::seconds, [],
        "How long a deleted or replaced file stays readable to those who have it open.";
}
