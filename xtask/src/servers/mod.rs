//! Throwaway servers for tests and benchmarks. Each stops when its value is dropped.

mod pooler;
pub(crate) mod postgres;
pub(crate) mod standin;
pub(crate) mod temporal;

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::process;

/// Returns a local port that is free at this moment.
fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// Whether xtask runs as root, which PostgreSQL and PgBouncer refuse to do.
fn is_root() -> Result<bool> {
    Ok(process::capture(Command::new("id").arg("-u"))? == "0")
}

/// Makes the user `postgres` the owner of a folder and all that is in it.
fn give_to_postgres_user(folder: &Path) -> Result<()> {
    process::run(Command::new("chown").args(["-R", "postgres"]).arg(folder))
}

fn wait_for_enter() -> Result<()> {
    println!("# Press Enter to stop it.");
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}
