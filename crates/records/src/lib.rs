#![doc = include_str!("../README.md")]

mod checkpoint;
mod client;
mod error;
mod filter;
#[cfg(feature = "http")]
mod http;
mod instance;
mod start;

pub use checkpoint::{Checkpoint, Reading};
pub use client::{Item, MAX_PAGE, Page, Records, Selection, Source};
pub use error::RecordsError;
pub use filter::Filter;
#[cfg(feature = "http")]
pub use http::{Api, ApiError, Connection, HttpRecords, OAuth};
pub use instance::{Instance, ParseInstanceError};
pub use plimsoll_contract as contract;
pub use start::{Ago, ParseAgoError, Start};
