use plimsoll_contract::{JobError, JobId, Version};

/// Why the store could not do something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// A later release of Plimsoll wrote the store.
    #[error(
        "{store} has format version {found}, and this release reads up to {supported}: upgrade Plimsoll"
    )]
    NewerFormat {
        /// Where the store is.
        store: String,
        /// Its format version.
        found: u32,
        /// The newest that this release reads.
        supported: u32,
    },
    /// The job's lease has lapsed, or the job has ended.
    #[error("job {0} no longer holds its lease")]
    LeaseLost(JobId),
    /// Someone has asked the job to stop.
    #[error("job {0} was canceled")]
    Canceled(JobId),
    /// A scan's job tried to change its node's dataset before it had the lock.
    #[error("job {0} does not hold its node's lock")]
    NotLocked(JobId),
    /// The dataset has not been published at that version, or that version has been pruned.
    #[error("{0} has no version {1}")]
    NoSuchVersion(String, Version),
    /// The node has [so much](crate::INBOX_BYTES) waiting that it takes no further push.
    #[error("{0} has a gibibyte of pushes that no job has taken; see `plimsoll why {0}`")]
    InboxFull(String),
    /// A name with no state cannot take the place of one that has some.
    #[error("`{0}` has state of its own in the store")]
    NameInUse(String),
    /// A node cannot be renamed or dropped while this job writes or reads it.
    #[error("job {1} is using `{0}`; wait for it to end, or stop it with `plimsoll cancel {1}`")]
    InUse(String, JobId),
    /// A project's name has changed, and with it the account that it uses by default.
    #[error(
        "the store has this project's nodes in the account `{old}`, and none in `{new}`; if the project was \
         renamed, add `account: {old}` to its file to keep its state, or `account: {new}` to start afresh"
    )]
    RenamedProject {
        /// The account that has the state.
        old: String,
        /// The account that the project's name stands for.
        new: String,
    },
    /// A copy would replace what the store has.
    #[error("the store {0} is not empty")]
    NotEmpty(String),
    /// The database cannot hold something, and never will.
    #[error("{0}")]
    TooLarge(String),
    /// The database failed, or holds something that is not a store's.
    #[error("{0}")]
    Database(String),
}

impl From<StoreError> for JobError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::LeaseLost(_) => Self::interrupted(error),
            StoreError::Database(_) => Self::temporary(error),
            _ => Self::permanent(error),
        }
    }
}
