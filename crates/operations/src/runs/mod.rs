//! Making nodes run: whole runs, requests for one node, backfills, and listeners.

pub(crate) mod backfill;
pub(crate) mod controls;
pub(crate) mod listeners;
pub(crate) mod requests;
pub(crate) mod run;
