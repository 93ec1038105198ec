#![doc = include_str!("../README.md")]

mod checkpoint;
mod client;
mod filter;
#[cfg(feature = "http")]
mod http;

pub use checkpoint::{Checkpoint, Reading};
pub use client::{Ago, Item, MAX_PAGE, Page, Records, RecordsError, Selection, Source, Start};
pub use filter::{Filter, Instance};
#[cfg(feature = "http")]
pub use http::{Api, Connection, HttpRecords, OAuth, Refusal};
pub use plimsoll_contract as contract;
