//! Tests of the API and of notifications, with real projects, stores and loopback sockets.
#![cfg(test)]

mod access;
mod notifications;
mod pushes;
mod reports;
mod routes;
mod support;
