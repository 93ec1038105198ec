//! `plimsoll serve`: keeps projects running, with the web console and the HTTP API.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use plimsoll::contract::Clock;
use plimsoll::runtime::Registry;
use plimsoll::runtime::service::Role;
use plimsoll::server::{self, DEFAULT_ADDRESS, Listen};

use super::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only queue jobs (orchestrator), or only do them (worker)
    #[arg(long, value_name = "ROLE")]
    only: Option<SingleRole>,
    /// The address or port of the console and the API. Any address but loopback needs a token
    /// [default: 127.0.0.1:7566, or none with --only]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SingleRole {
    Orchestrator,
    Worker,
}

pub(crate) fn execute(
    args: &Args,
    projects: &[PathBuf],
    registry: &Registry,
    clock: &Arc<dyn Clock>,
) -> Result<Exit> {
    let role = match args.only {
        None => Role::Both,
        Some(SingleRole::Orchestrator) => Role::Orchestrator,
        Some(SingleRole::Worker) => Role::Worker,
    };
    let listen = match args.listen {
        Some(address) => Listen::At(address),
        None if role == Role::Both => Listen::Loopback,
        None => Listen::Never,
    };
    server::serve(projects, registry, clock, role, listen)?;
    Ok(Exit::Success)
}

/// Reads `HOST:PORT`, or a port alone, which is then on the loopback address.
fn parse_address(text: &str) -> Result<SocketAddr> {
    if let Ok(port) = text.parse() {
        return Ok(SocketAddr::new(DEFAULT_ADDRESS.ip(), port));
    }
    // IPv4 addresses sort first, so a name that has both kinds gets one of those.
    if let Ok(addresses) = text.to_socket_addrs()
        && let Some(address) = addresses.min()
    {
        return Ok(address);
    }
    Err(anyhow!(
        "write an address such as 127.0.0.1:7566, or a port"
    ))
}
