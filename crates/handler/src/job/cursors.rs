//! Stores a typed cursor with a job's outcome.

use plimsoll_contract::{JobError, Outcome};
use plimsoll_cursor::Cursor;

/// Adds a typed cursor to an [`Outcome`].
///
/// A *cursor* says where the node's next job carries on. It is committed together with the job's
/// rows, and the next job gets it from [`load_cursor`](crate::JobContext::load_cursor).
///
/// ```
/// use plimsoll_handler::{Cursor, JobContext, JobError, Outcome, WithCursor};
///
/// #[derive(Default, serde::Serialize, serde::Deserialize)]
/// struct NextPage(u64);
///
/// impl Cursor for NextPage {
///     const KIND: &str = "next_page";
/// }
///
/// fn load_one_page(job: &JobContext) -> Result<Outcome, JobError> {
///     let NextPage(page) = job.load_cursor()?.unwrap_or_default();
///     job.log(&format!("loading page {page}"));
///     Outcome::default().with_cursor(&NextPage(page + 1))
/// }
/// ```
pub trait WithCursor: Sized {
    /// Returns the outcome with this cursor, in place of any that it had.
    ///
    /// # Errors
    /// Fails if the cursor cannot be written as JSON.
    fn with_cursor(self, cursor: &impl Cursor) -> Result<Self, JobError>;
}

impl WithCursor for Outcome {
    fn with_cursor(mut self, cursor: &impl Cursor) -> Result<Self, JobError> {
        self.cursor = Some(plimsoll_cursor::encode(cursor)?);
        Ok(self)
    }
}
