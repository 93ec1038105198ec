//! A throwaway PgBouncer in front of a PostgreSQL server.
//!
//! Each database is pooled by transaction over a single connection, so every client gets the
//! session that the last one left. The database `by_session` leads to `postgres` in session mode.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::postgres::{ADMIN, Postgres};
use super::{free_port, give_to_postgres_user, is_root};
use crate::process::Running;

/// Where Debian installs PgBouncer, which is off most users' paths.
const DEBIAN_PROGRAM: &str = "/usr/sbin/pgbouncer";

pub(super) struct Pooler {
    // The process is declared first, so that it is killed before its folder is deleted.
    _process: Running,
    _folder: tempfile::TempDir,
    pub(super) url: String,
}

impl Pooler {
    pub(super) fn start(server: &Postgres) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let port = free_port()?;
        let password = &server.admin_password;
        fs::write(
            folder.path().join("pgbouncer.ini"),
            settings(port, server.port),
        )?;
        fs::write(
            folder.path().join("users"),
            format!("\"{ADMIN}\" \"{password}\"\n"),
        )?;

        let mut command = if Path::new(DEBIAN_PROGRAM).exists() {
            Command::new(DEBIAN_PROGRAM)
        } else {
            Command::new("pgbouncer")
        };
        if is_root()? {
            give_to_postgres_user(folder.path())?;
            command.args(["--user", "postgres"]);
        }
        let log = folder.path().join("log");
        let child = command
            .arg("pgbouncer.ini")
            .current_dir(folder.path())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&log)?)
            .spawn()
            .context("cannot start pgbouncer; is it installed?")?;
        let mut process = Running(child);

        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            if process.0.try_wait()?.is_some() {
                bail!("pgbouncer ended: {}", fs::read_to_string(&log)?);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Self {
            _process: process,
            _folder: folder,
            url: format!("postgres://{ADMIN}:{password}@127.0.0.1:{port}/postgres?sslmode=disable"),
        })
    }
}

fn settings(listen_port: u16, server_port: u16) -> String {
    format!(
        "\
[databases]
by_session = host=127.0.0.1 port={server_port} dbname=postgres pool_mode=session pool_size=50
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen_port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 1
"
    )
}
