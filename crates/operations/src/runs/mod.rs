//! Making nodes run: whole runs, requests for one node, and listeners.

pub(crate) mod listeners;
pub(crate) mod orders;
pub(crate) mod requests;
pub(crate) mod run;
