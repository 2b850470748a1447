//! Failures as Hadoop reports them: a status and a `RemoteException`. Clients act on both.

use std::fmt::Display;

use dfs_protocol::{DfsPath, Error, ErrorKind};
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
    /// For an argument that is well formed, and refused by the namenode.
    pub const HADOOP_ILLEGAL_ARGUMENT: Self =
        Self(StatusCode::BAD_REQUEST, "org.apache.hadoop.HadoopIllegalArgumentException");
    pub const UNSUPPORTED: Self =
        Self(StatusCode::BAD_REQUEST, "java.lang.UnsupportedOperationException");
    pub const SECURITY: Self = Self(StatusCode::UNAUTHORIZED, "java.lang.SecurityException");
    pub const NOT_FOUND: Self = Self(StatusCode::NOT_FOUND, "java.io.FileNotFoundException");
    pub const IO: Self = Self::forbidden("java.io.IOException");
    pub const ACCESS_CONTROL: Self =
        Self::forbidden("org.apache.hadoop.security.AccessControlException");
    pub const AUTHORIZATION: Self =
        Self::forbidden("org.apache.hadoop.security.authorize.AuthorizationException");
    pub const INVALID_TOKEN: Self =
        Self::forbidden("org.apache.hadoop.security.token.SecretManager$InvalidToken");
    pub const EXISTS: Self = Self::forbidden("org.apache.hadoop.fs.FileAlreadyExistsException");
    pub const NOT_A_DIRECTORY: Self =
        Self::forbidden("org.apache.hadoop.fs.PathIsNotDirectoryException");
    pub const NO_SUCH_ATTRIBUTE: Self =
        Self::forbidden("org.apache.hadoop.hdfs.protocol.XAttrNotFoundException");
    pub const OUT_OF_RANGE: Self = Self(StatusCode::RANGE_NOT_SATISFIABLE, "java.io.EOFException");
    pub const CHANGED: Self = Self(StatusCode::PRECONDITION_FAILED, "java.io.IOException");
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
            AlreadyExists => return Self::EXISTS,
            Busy => "org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException",
            InvalidAcl => "org.apache.hadoop.hdfs.protocol.AclException",
            NameQuotaExceeded => "org.apache.hadoop.hdfs.protocol.NSQuotaExceededException",
            SpaceQuotaExceeded => "org.apache.hadoop.hdfs.protocol.DSQuotaExceededException",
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
    /// For an operation that only looks: nothing exists below a file, and a directory has no data.
    pub fn of_lookup(error: Error, path: &DfsPath) -> Self {
        match error.kind() {
            ErrorKind::IsADirectory => {
                Class::NOT_FOUND.because(format!("Path is not a file: {path}"))
            }
            ErrorKind::NotADirectory => Error::of(ErrorKind::NotFound, path).into(),
            _ => error.about(path).into(),
        }
    }

    /// As `from`, where Hadoop has a class of its own for some kinds of failure.
    pub fn with_classes(error: Error, classes: &[(ErrorKind, Class)]) -> Self {
        match classes.iter().find(|(kind, _)| *kind == error.kind()) {
            Some((_, class)) => class.because(error),
            None => error.into(),
        }
    }

    /// For a caller that is not Hadoop's, and wants only the status and the words.
    pub fn into_text_reply(self) -> Reply {
        let mut reply = reply::line(self.message);
        *reply.status_mut() = self.class.0;
        reply
    }

    pub fn into_reply(self) -> Reply {
        let Class(status, name) = self.class;
        let mut reply = reply::json(&json!({ "RemoteException": {
            "exception": name.rsplit(['.', '$']).next(),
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
            Class::EXISTS if error == Error::of(ErrorKind::AlreadyExists, error.subject()) => {
                Class::EXISTS.because(format!("{} already exists", error.subject()))
            }
            class => class.because(error),
        }
    }
}
