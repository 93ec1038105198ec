//! Fetches one page of an API's listing, and asks again until the reply can be believed.

use std::time::Duration;

use plimsoll_contract::{ErrorKind, JobError};
use plimsoll_net::Url;

use super::client::{Client, TextReply};
use super::page::Page;

/// How many more times a suspect page, such as an empty one, is requested before it is believed.
pub(super) const CONFIRMATIONS: u32 = 2;

/// The wait before each of those requests.
const CONFIRMATION_PAUSE: Duration = Duration::from_millis(125);

/// Fetches the pages of one stream.
pub(super) struct PageReader<'a> {
    pub(super) client: &'a Client<'a>,
    /// The path at which a reply has its records, if the options give one.
    pub(super) records_path: Option<&'a str>,
}

impl PageReader<'_> {
    /// Fetches a page and returns what `process` makes of it.
    ///
    /// A page for which `is_suspect` holds is requested up to [`CONFIRMATIONS`] more times before
    /// it is processed. A temporary error is retried, also if it comes from `process`.
    pub(super) fn read<T>(
        &self,
        url: &Url,
        is_suspect: impl Fn(&Page<'_>) -> bool,
        mut process: impl FnMut(&Page<'_>) -> Result<T, JobError>,
    ) -> Result<T, JobError> {
        let mut confirmations = 0;
        self.client.retry(|| {
            loop {
                let reply = self.client.get_json(url)?;
                let page = self.parse(url, &reply)?;
                if confirmations == CONFIRMATIONS || !is_suspect(&page) {
                    return process(&page);
                }
                confirmations += 1;
                self.pause()?;
            }
        })
    }

    /// Fetches a page with a single request, and returns what `inspect` makes of it.
    pub(super) fn read_once<T>(
        &self,
        url: &Url,
        inspect: impl FnOnce(&Page<'_>) -> T,
    ) -> Result<T, JobError> {
        let reply = self.client.get_json(url)?;
        let page = self.parse(url, &reply)?;
        Ok(inspect(&page))
    }

    /// Waits briefly before a page is requested again.
    pub(super) fn pause(&self) -> Result<(), JobError> {
        self.client.sleep(CONFIRMATION_PAUSE)
    }

    /// Finds the records in a reply. It is a temporary error if the reply says that it lacks some.
    fn parse<'r>(&self, url: &Url, reply: &'r TextReply) -> Result<Page<'r>, JobError> {
        let page = Page::parse(reply, self.records_path)?;
        if let Some(flag) = page.incomplete_flag() {
            return Err(JobError::temporary(format!(
                "the reply may lack records, since its `{flag}` is true"
            )));
        }
        let Some(errors) = page.reported_errors() else {
            return Ok(page);
        };

        let problem = if page.is_empty() {
            "has no records"
        } else {
            "may lack records"
        };
        let quotation = self.client.quote(url, errors);
        Err(JobError::temporary(format!(
            "the reply {problem}, and says: {quotation}"
        )))
    }
}

/// Puts the number of a page before the message of an error.
pub(super) fn with_page_number(error: JobError, number: usize) -> JobError {
    error.map_message(|cause| format!("page {number}: {cause}"))
}

/// Turns the server's refusal of a page into `None`, for a page that may not exist. Temporary
/// errors and refused credentials stay errors.
pub(super) fn none_if_refused<T>(result: Result<T, JobError>) -> Result<Option<T>, JobError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == ErrorKind::Permanent && error.code().is_none() => Ok(None),
        Err(error) => Err(error),
    }
}
