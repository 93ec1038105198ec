//! A throwaway PgBouncer before a PostgreSQL server.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::postgres::quietly;

/// Debian keeps it off most users' paths.
const DEBIAN_PROGRAM: &str = "/usr/sbin/pgbouncer";

/// It stops when it is dropped.
pub(crate) struct Pooler {
    process: Child,
    folder: tempfile::TempDir,
    /// Each database is pooled by transaction, over one connection, so every client gets what the last one
    /// left. The name `by_session` leads to the database `postgres` in session mode.
    pub(crate) url: String,
}

impl Pooler {
    /// `server` is like `postgres://USER:PASSWORD@localhost:PORT/postgres`.
    pub(crate) fn start(server: &str) -> Result<Self> {
        let parts = Vec::from_iter(
            server
                .trim_start_matches("postgres://")
                .split([':', '@', '/']),
        );
        let [user, password, _, server_port, ..] = parts[..] else {
            bail!("the server's URL has no port")
        };
        let folder = tempfile::tempdir()?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let settings = format!(
            "[databases]\n\
             by_session = host=127.0.0.1 port={server_port} dbname=postgres pool_mode=session pool_size=50\n\
             * = host=127.0.0.1 port={server_port}\n\
             [pgbouncer]\n\
             listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = users\n\
             pool_mode = transaction\ndefault_pool_size = 1\n"
        );
        fs::write(folder.path().join("pgbouncer.ini"), settings)?;
        fs::write(
            folder.path().join("users"),
            format!("\"{user}\" \"{password}\"\n"),
        )?;

        let mut command = Command::new(if Path::new(DEBIAN_PROGRAM).exists() {
            DEBIAN_PROGRAM
        } else {
            "pgbouncer"
        });
        // It refuses to run as root.
        if quietly(Command::new("id").arg("-u"))? == "0" {
            quietly(
                Command::new("chown")
                    .args(["-R", "postgres"])
                    .arg(folder.path()),
            )?;
            command.args(["--user", "postgres"]);
        }
        let process = command
            .arg("pgbouncer.ini")
            .current_dir(folder.path())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(fs::File::create(folder.path().join("log"))?)
            .spawn()
            .context("cannot start pgbouncer; is it installed?")?;
        let url = format!("postgres://{user}:{password}@127.0.0.1:{port}/postgres?sslmode=disable");
        let mut pooler = Self {
            process,
            folder,
            url,
        };
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            if pooler.process.try_wait()?.is_some() {
                bail!(
                    "pgbouncer ended: {}",
                    fs::read_to_string(pooler.folder.path().join("log"))?
                );
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(pooler)
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
