//! Failures as Hadoop reports them: a status and a `RemoteException`. Clients act on both.

use std::fmt::Display;

use dfs_protocol::{Error, ErrorKind};
use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, StatusCode};
use serde_json::json;

use crate::reply::{self, Reply};

pub(crate) type Result<T, E = Exception> = std::result::Result<T, E>;

/// A Java class, and the status that goes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Class(StatusCode, &'static str);

impl Class {
    pub const ILLEGAL_ARGUMENT: Self =
        Self(StatusCode::BAD_REQUEST, "java.lang.IllegalArgumentException");
    pub const UNSUPPORTED: Self =
        Self(StatusCode::BAD_REQUEST, "java.lang.UnsupportedOperationException");
    pub const SECURITY: Self = Self(StatusCode::UNAUTHORIZED, "java.lang.SecurityException");
    pub const NOT_FOUND: Self = Self(StatusCode::NOT_FOUND, "java.io.FileNotFoundException");
    pub const IO: Self = Self::forbidden("java.io.IOException");
    pub const ACCESS_CONTROL: Self =
        Self::forbidden("org.apache.hadoop.security.AccessControlException");
    pub const RETRIABLE: Self =
        Self(StatusCode::SERVICE_UNAVAILABLE, "org.apache.hadoop.ipc.RetriableException");

    const fn forbidden(name: &'static str) -> Self {
        Self(StatusCode::FORBIDDEN, name)
    }

    pub fn because(self, message: impl Display) -> Exception {
        Exception { class: self, message: message.to_string() }
    }

    fn of(kind: ErrorKind) -> Self {
        use ErrorKind::*;
        Self::forbidden(match kind {
            NotFound => return Self::NOT_FOUND,
            InvalidInput => return Self::ILLEGAL_ARGUMENT,
            Unsupported => return Self::UNSUPPORTED,
            Unauthenticated => return Self::SECURITY,
            PermissionDenied => return Self::ACCESS_CONTROL,
            Unavailable | NotLeader | SessionExpired => return Self::RETRIABLE,
            AlreadyExists => "org.apache.hadoop.fs.FileAlreadyExistsException",
            NotADirectory => "org.apache.hadoop.fs.ParentNotDirectoryException",
            DirectoryNotEmpty => "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException",
            Corrupt => "org.apache.hadoop.fs.ChecksumException",
            _ => return Self::IO,
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Exception {
    pub class: Class,
    message: String,
}

impl Exception {
    /// For an operation that only looks: nothing exists below a file.
    pub fn of_lookup(error: Error) -> Self {
        match error.kind() {
            ErrorKind::NotADirectory => Error::of(ErrorKind::NotFound, error.subject()).into(),
            _ => error.into(),
        }
    }

    pub fn into_reply(self) -> Reply {
        let Class(status, name) = self.class;
        let mut reply = reply::json(&json!({ "RemoteException": {
            "exception": name.rsplit('.').next(),
            "javaClassName": name,
            "message": self.message,
        }}));
        *reply.status_mut() = status;
        if self.class == Class::SECURITY {
            for challenge in [r#"Basic realm="dfs""#, r#"Bearer realm="dfs""#] {
                reply.headers_mut().append(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
            }
        }
        reply
    }
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        match Class::of(error.kind()) {
            // Clients look for these words.
            Class::NOT_FOUND => {
                Class::NOT_FOUND.because(format!("File does not exist: {}", error.subject()))
            }
            class => class.because(error),
        }
    }
}
