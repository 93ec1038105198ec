//! What every command is given, besides its arguments.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use plimsoll::contract::Clock;
use plimsoll::operations::Workspace;
use plimsoll::runtime::Registry;

use crate::host::Terminal;
use crate::output::{Format, Output};

/// The global options, the program's handlers and clock, and standard output.
pub(crate) struct Context<'a> {
    /// The project's folder or file.
    pub(crate) project_path: &'a Path,
    pub(crate) registry: &'a Registry,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) format: Format,
    pub(crate) out: Output,
}

impl Context<'_> {
    pub(crate) fn wants_json(&self) -> bool {
        self.format == Format::Json
    }

    /// Loads the project.
    pub(crate) fn open(&self) -> Result<Workspace> {
        self.open_at(self.project_path)
    }

    /// Loads the project at another path than that of `--project`.
    pub(crate) fn open_at(&self, path: &Path) -> Result<Workspace> {
        let clock = Arc::clone(&self.clock);
        let workspace = Workspace::open(path, self.registry, clock, Arc::new(Terminal))?;
        Ok(workspace)
    }

    /// Loads the project with the views and data products that Cognite Data Fusion currently has.
    pub(crate) fn open_refreshed(&self) -> Result<Workspace> {
        let clock = Arc::clone(&self.clock);
        let host = Arc::new(Terminal);
        let workspace = Workspace::open_refreshed(self.project_path, self.registry, clock, host)?;
        Ok(workspace)
    }

    /// Loads the project for a command that needs only the store, and so works even while the
    /// project file is broken.
    pub(crate) fn open_for_store(&self) -> Result<Workspace> {
        let clock = Arc::clone(&self.clock);
        let host = Arc::new(Terminal);
        let workspace = Workspace::open_for_store(self.project_path, self.registry, clock, host)?;
        Ok(workspace)
    }
}
