//! A throwaway Temporal server: the development one, from `temporal` on the path.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::Running;
use crate::postgres::quietly;

pub(crate) struct Temporal {
    process: Option<Running>,
    folder: tempfile::TempDir,
    port: u16,
}

pub(crate) fn run() -> Result<()> {
    let server = Temporal::start()?;
    println!("{}\n# Press Enter to stop it.", server.section());
    Ok(std::io::stdin().read_line(&mut String::new()).map(drop)?)
}

impl Temporal {
    pub(crate) fn start() -> Result<Self> {
        let mut server = Self {
            process: None,
            folder: tempfile::tempdir()?,
            port: TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(),
        };
        server.restart().map(|()| server)
    }

    /// For a project file.
    pub(crate) fn section(&self) -> String {
        format!("temporal: {{ address: 'http://127.0.0.1:{}' }}", self.port)
    }

    /// It is killed, and keeps its file.
    pub(crate) fn restart(&mut self) -> Result<()> {
        self.process = None;
        let args = format!(
            "server start-dev --headless --ip 127.0.0.1 --port {} --db-filename state.db --dynamic-config-value activity.enableStandalone=true",
            self.port
        );
        let process = Command::new("temporal")
            .args(args.split(' '))
            .current_dir(&self.folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        self.process = Some(Running(
            process.context("cannot start `temporal`; conda-forge has it as temporalio-cli")?,
        ));
        ensure!(
            (0..150).any(|_| (sleep(Duration::from_millis(200)), self.count(""))
                .1
                .is_ok()),
            "Temporal did not start"
        );
        Ok(())
    }

    /// How many activities fit a query.
    pub(crate) fn count(&self, query: &str) -> Result<u64> {
        let said = quietly(Command::new("temporal").args([
            "activity",
            "count",
            "--address",
            &format!("127.0.0.1:{}", self.port),
            "--query",
            query,
        ]))?;
        Ok(said.split_whitespace().last().unwrap_or_default().parse()?)
    }
}
