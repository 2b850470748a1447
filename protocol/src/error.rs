//! The one error type. Its kind survives the wire and a trip through [`std::io::Error`].

use std::{fmt, io};

use crate::wire::{Answer, ErrorKind, Failure};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, shown as `subject: cause`. Match on [`Error::kind`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Failure>);

impl Error {
    /// `subject` is the path, node or setting concerned, and may be empty.
    pub fn new(kind: ErrorKind, subject: impl fmt::Display, cause: impl fmt::Display) -> Self {
        let (subject, cause) = (subject.to_string(), cause.to_string());
        Self(Box::new(Failure { kind: kind.into(), subject, cause }))
    }

    /// An error whose kind says it all, in the words that Hadoop's shell uses.
    pub fn of(kind: ErrorKind, subject: impl fmt::Display) -> Self {
        match kind {
            ErrorKind::NotFound => Self::new(kind, subject, "No such file or directory"),
            ErrorKind::AlreadyExists => Self::new(kind, subject, "File exists"),
            ErrorKind::NotADirectory => Self::new(kind, subject, "Is not a directory"),
            ErrorKind::IsADirectory => Self::new(kind, subject, "Is a directory"),
            ErrorKind::DirectoryNotEmpty => Self::new(kind, subject, "Directory is not empty"),
            ErrorKind::PermissionDenied => Self::new(kind, subject, "Permission denied"),
            _ => Self::new(kind, subject, kind.as_str_name().to_lowercase().replace('_', " ")),
        }
    }

    pub fn invalid(subject: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, subject, cause)
    }

    pub fn unavailable(subject: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, subject, cause)
    }

    pub fn corrupt(subject: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, subject, cause)
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// Puts `subject` in front. A different earlier subject becomes part of the cause.
    #[must_use]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        let subject = subject.to_string();
        if subject == self.subject() { self } else { Self::new(self.kind(), subject, self) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.subject() {
            "" => f.write_str(self.cause()),
            subject => write!(f, "{subject}: {}", self.cause()),
        }
    }
}

impl std::error::Error for Error {}

/// Names the subject of a failure: `File::open(path).about(path.display())`.
pub trait Context<T> {
    fn about(self, subject: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn about(self, subject: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().about(subject))
    }
}

/// The first row that matches is used, in either direction.
const IO_KINDS: [(ErrorKind, io::ErrorKind); 16] = [
    (ErrorKind::NotFound, io::ErrorKind::NotFound),
    (ErrorKind::AlreadyExists, io::ErrorKind::AlreadyExists),
    (ErrorKind::NotADirectory, io::ErrorKind::NotADirectory),
    (ErrorKind::IsADirectory, io::ErrorKind::IsADirectory),
    (ErrorKind::DirectoryNotEmpty, io::ErrorKind::DirectoryNotEmpty),
    (ErrorKind::PermissionDenied, io::ErrorKind::PermissionDenied),
    (ErrorKind::PermissionDenied, io::ErrorKind::ReadOnlyFilesystem),
    (ErrorKind::Unauthenticated, io::ErrorKind::PermissionDenied),
    (ErrorKind::InvalidInput, io::ErrorKind::InvalidInput),
    (ErrorKind::SpaceQuotaExceeded, io::ErrorKind::QuotaExceeded),
    (ErrorKind::NameQuotaExceeded, io::ErrorKind::QuotaExceeded),
    (ErrorKind::StorageFull, io::ErrorKind::StorageFull),
    (ErrorKind::Busy, io::ErrorKind::ResourceBusy),
    (ErrorKind::Unavailable, io::ErrorKind::TimedOut),
    (ErrorKind::Corrupt, io::ErrorKind::InvalidData),
    (ErrorKind::Unsupported, io::ErrorKind::Unsupported),
];

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| {
            let row = IO_KINDS.iter().find(|(_, theirs)| *theirs == error.kind());
            let text = error.to_string();
            let cause = text.split(" (os error ").next().unwrap_or(&text);
            Self::new(row.map_or(ErrorKind::Other, |(ours, _)| *ours), "", cause)
        })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let row = IO_KINDS.iter().find(|(ours, _)| *ours == error.kind());
        Self::new(row.map_or(io::ErrorKind::Other, |(_, theirs)| *theirs), error)
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::corrupt("", error)
    }
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self(Box::new(failure))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        *error.0
    }
}

impl Answer {
    /// The answer that carries an encoded reply or a failure.
    pub fn new(id: u64, outcome: Result<bytes::Bytes>) -> Self {
        match outcome {
            Ok(value) => Self { id, failure: None, value },
            Err(error) => Self { id, failure: Some(error.into()), ..Self::default() },
        }
    }

    pub fn failed_with(&self, kind: ErrorKind) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.kind() == kind)
    }

    pub fn decode_reply<M: prost::Message + Default>(self) -> Result<M> {
        match self.failure {
            Some(failure) => Err(failure.into()),
            None => Ok(M::decode(self.value)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_comes_back_whole_from_io_error() {
        let error = Error::new(ErrorKind::WriterLost, "/a", "replaced");
        assert_eq!(Error::from(io::Error::from(error.clone())), error);
    }

    #[test]
    fn an_os_error_keeps_its_kind_and_gains_a_subject() {
        let error = Err::<(), _>(io::Error::from_raw_os_error(2)).about("x").unwrap_err();
        assert_eq!(error, Error::of(ErrorKind::NotFound, "x"));
    }
}
