//! Says why the store failed, and what a model is told of that.

use guichet_core::error::{ErrorCause, Refusal, ToolError};

use crate::key_source::KeyError;

/// PostgreSQL gives this SQLSTATE when `lock_timeout` runs out.
const LOCK_NOT_AVAILABLE: &str = "55P03";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{place} cannot be opened: {cause}")]
    Open { place: String, cause: String },
    #[error("{place} was written by a later version of Guichet (format {found}). Upgrade Guichet.")]
    LaterFormat { place: String, found: i64 },
    #[error("the database failed: {0}")]
    Sql(String),
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// The audit log commits rows in groups, and each row of a failed group gets the commit's error as text.
    #[error("{0}")]
    AuditCommit(String),
    #[error("the disk is full")]
    DiskFull,
    #[error("the project's storage quota of {megabytes} MiB is used up")]
    OverQuota { megabytes: u32 },
    #[error("the blob store failed: {0}")]
    Blob(String),
    #[error("the secret {0} cannot be unsealed. Set it again, or remove it")]
    Unsealable(String),
    #[error(transparent)]
    Key(#[from] KeyError),
}

impl StoreError {
    pub(crate) fn no_answer() -> Self {
        Self::Sql("it does not answer".to_owned())
    }

    /// SQLite would take a missing value for a null, and both databases would ignore one too many.
    pub(crate) fn wrong_count(expected: usize, bound: usize) -> Self {
        Self::Sql(format!("a statement takes {expected} values, and was given {bound}"))
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::PoolTimedOut => Self::no_answer(),
            sqlx::Error::Database(error) if error.code().is_some_and(|code| code == LOCK_NOT_AVAILABLE) => {
                Self::Sql("it does not answer, because another transaction holds a lock".to_owned())
            }
            error => Self::Sql(postgres_cause(&error)),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error {
            rusqlite::Error::InvalidParameterCount(bound, expected) => Self::wrong_count(expected, bound),
            rusqlite::Error::SqliteFailure(failure, _)
                if matches!(
                    failure.extended_code.get(),
                    rusqlite::ffi::SQLITE_FULL | rusqlite::ffi::SQLITE_IOERR_SHMSIZE
                ) =>
            {
                Self::DiskFull
            }
            error => Self::Sql(error.to_string()),
        }
    }
}

impl From<tokio::task::JoinError> for StoreError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Sql(error.to_string())
    }
}

impl From<StoreError> for ToolError {
    fn from(error: StoreError) -> Self {
        if let StoreError::OverQuota { megabytes } = error {
            let message = format!(
                "That would pass the project's storage quota of {megabytes} MiB, so nothing was saved. Delete records, \
                 queue items, documents or files that are no longer needed, or ask the user to raise storage_mb."
            );
            return Self::refused(Refusal::OverQuota, message);
        }
        tracing::error!("A call failed because {error}.");
        let blame = if matches!(error, StoreError::Unsealable(_)) { ErrorCause::Setup } else { ErrorCause::Store };
        Self::failed(format!("The call failed because {error}. Tell the user.")).caused_by(blame)
    }
}

pub type StoreResult<T> = Result<T, StoreError>;

/// Returns the error's message without the line of PostgreSQL's source that raised it.
pub(crate) fn postgres_cause(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().to_owned())
}
