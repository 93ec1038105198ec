//! Plimsoll's HTTP client, with its retries and authentication.
