//! A throwaway PostgreSQL server, with TLS and logical replication.

use std::ffi::OsString;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::measure::measure;
use crate::orchestration::Verdict;
use crate::pooler::Pooler;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A command to run while it is up [default: wait for Enter]
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// It stops when it is dropped.
pub(crate) struct Server {
    folder: tempfile::TempDir,
    programs: PathBuf,
    /// PostgreSQL refuses to run as root.
    is_root: bool,
    pub(crate) admin_url: String,
    /// Of a role that may replicate and not write, and only over TLS.
    reader_url: String,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let server = Server::start()?;
    let pooler = Pooler::start(&server.admin_url)?;
    let variables = [
        ("PLIMSOLL_ADMIN_URL", &server.admin_url),
        ("PLIMSOLL_READER_URL", &server.reader_url),
        ("PLIMSOLL_POOLER_URL", &pooler.url),
    ];
    let Some((program, rest)) = args.command.split_first() else {
        variables
            .iter()
            .for_each(|(name, url)| println!("export {name}='{url}'"));
        println!("# Press Enter to stop it.");
        return Ok(std::io::stdin().read_line(&mut String::new()).map(drop)?);
    };
    crate::succeed(crate::command(program).args(rest).envs(variables))
}

pub(crate) fn quietly(command: &mut Command) -> Result<String> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot start {command:?}; is PostgreSQL installed?"))?;
    ensure!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

impl Server {
    pub(crate) fn start() -> Result<Self> {
        // Debian keeps the server's programs off the path.
        let versions = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .flatten()
            .map(|own| own.path().join("bin"));
        let (folder, port) = (
            tempfile::tempdir()?,
            TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(),
        );
        let [admin, reader] = [0, 1].map(|n| format!("{:x}", RandomState::new().hash_one(n)));
        let (path, address) = (
            folder.path().to_owned(),
            format!("localhost:{port}/postgres"),
        );
        let server = Self {
            programs: versions
                .filter(|own| own.join("initdb").exists())
                .max()
                .unwrap_or_default(),
            is_root: quietly(Command::new("id").arg("-u"))? == "0",
            admin_url: format!("postgres://admin:{admin}@{address}?sslmode=disable"),
            reader_url: format!(
                "postgres://reader:{reader}@{address}?sslmode=verify-full&sslrootcert={}",
                path.join("root.crt").display()
            ),
            folder,
        };
        for (name, more) in [
            ("root", ""),
            (
                "server",
                "-CA root.crt -CAkey root.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
            ),
        ] {
            let args = format!(
                "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
            );
            quietly(
                Command::new("openssl")
                    .args(args.split_whitespace())
                    .current_dir(&path),
            )?;
        }
        fs::write(path.join("password"), admin)?;
        if server.is_root {
            quietly(Command::new("chown").args(["-R", "postgres"]).arg(&path))?;
        }
        quietly(
            server
                .program("initdb")
                .args("-D data -U admin --pwfile password -E UTF8 --locale C --no-sync".split(' ')),
        )?;
        fs::write(
            path.join("data/pg_hba.conf"),
            "host all admin 127.0.0.1/32 scram-sha-256\nhostssl all reader 127.0.0.1/32 scram-sha-256\n",
        )?;
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nwal_level = logical\nmax_connections = 300\n\
             max_replication_slots = 100\n\
             shared_buffers = 1GB\nmax_wal_size = 4GB\n\
             ssl = on\nssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'\n"
        );
        fs::write(path.join("data/postgresql.auto.conf"), settings)?;
        quietly(
            server
                .program("pg_ctl")
                .args("start -D data -l log --wait".split(' ')),
        )?;
        server.sql(&format!("CREATE ROLE reader LOGIN REPLICATION PASSWORD '{reader}'; ALTER ROLE reader SET default_transaction_read_only = on"))?;
        Ok(server)
    }

    /// As after a crash: with no checkpoint, and so through its log.
    pub(crate) fn restart(&self) -> Result<()> {
        quietly(
            self.program("pg_ctl")
                .args("restart -D data -l log -m immediate --wait".split(' ')),
        )
        .map(drop)
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(if self.is_root {
            "runuser".into()
        } else {
            self.programs.join(name)
        });
        if self.is_root {
            command
                .args(["-u", "postgres", "--"])
                .arg(self.programs.join(name));
        }
        command.current_dir(self.folder.path());
        command
    }

    pub(crate) fn sql(&self, sql: &str) -> Result<String> {
        quietly(Command::new(self.programs.join("psql")).args([&self.admin_url, "-XAtc", sql]))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may never have started.
        let _ = quietly(
            self.program("pg_ctl")
                .args("stop -D data -m immediate".split(' ')),
        );
    }
}

/// Loads the same rows from a table and from a CSV file, three times each in turn.
pub(crate) fn snapshot(plimsoll: &Path, rows: u64) -> Result<Vec<Verdict>> {
    let (server, files) = (Server::start()?, tempfile::tempdir()?);
    let csv = files.path().join("orders.csv");
    server.sql(&format!(
        "CREATE TABLE orders AS SELECT n::int8 AS id, 'customer-' || n % 50000 AS customer, md5(n::text) AS note, round(n * 7919::numeric % 100000 / 100, 2) AS total,
           n % 9 AS items, n % 3 = 0 AS paid, '2025-01-01'::date + n % 365 AS due, '2025-01-01'::timestamptz + n * '7 seconds'::interval AS placed FROM generate_series(1, {rows}) n;
         ALTER TABLE orders ADD PRIMARY KEY (id); GRANT SELECT ON orders TO reader"
    ))?;
    server.sql(&format!("\\copy (SELECT id, customer, note, total, items, paid::text, due, placed FROM orders) TO '{}' CSV HEADER", csv.display()))?;
    server.sql("VACUUM ANALYZE orders")?;
    // Declared, so that the file is spared inference.
    let columns = "id: integer, customer: text, note: text, total: decimal, items: integer, paid: boolean, due: date, placed: timestamp";
    let sources = [
        format!(
            "file: '{}', key: id, columns: {{ {columns} }}",
            csv.display()
        ),
        format!("postgres: {{ url: '{}' }}", server.reader_url),
    ];
    let (mut seconds, mut megabytes) = ([Vec::new(), Vec::new()], 0.0_f64);
    for at in [0, 1].repeat(3) {
        let project = tempfile::tempdir()?;
        fs::write(
            project.path().join("plimsoll.yaml"),
            format!(
                "name: t\nnodes:\n  orders: {{ source: {{ {} }} }}\n",
                sources[at]
            ),
        )?;
        let run = measure(
            &[
                plimsoll.into(),
                "run".into(),
                "--format=json".into(),
                "--project".into(),
                project.path().into(),
            ],
            600,
            0,
        )?;
        ensure!(
            serde_json::from_str::<serde_json::Value>(&run.stdout)?["jobs"][0]["written"] == rows,
            "not every row was loaded"
        );
        seconds[at].push(run.seconds);
        megabytes = if at == 1 {
            megabytes.max(run.megabytes)
        } else {
            megabytes
        };
    }
    let [file, table] = seconds.map(|mut all| *all.select_nth_unstable_by(1, f64::total_cmp).1);
    Ok(vec![
        (
            format!(
                "{table:.2} s against {file:.2} s from CSV, {:.2} times as long (at most 1.5)",
                table / file
            ),
            table / file <= 1.5,
        ),
        (
            format!("{megabytes:.0} MB (at most 512)"),
            megabytes <= 512.0,
        ),
    ])
}
