//! Writes a dataset to a CSV file, which readers see whole or not at all.

use std::borrow::Cow;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use plimsoll_contract::{Digest, JobError, Outcome};
use plimsoll_runtime::{Description, Handler, JobContext, Look, ProjectError, Setup, async_trait, resolve};
use serde::Deserialize;

use crate::digests::{Digesting, about, digest_of};
use crate::tables::write_csv;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CsvDestination {
    dataset: String,
    file: PathBuf,
    #[serde(default)]
    spreadsheet: bool,
}

impl CsvDestination {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: Self = setup.options()?;
        if !options.name().to_lowercase().trim_end_matches(".gz").ends_with(".csv") {
            return Err(
                setup.error("file", "a destination writes CSV, so its file must end with .csv or .csv.gz")
            );
        }
        Ok(Self { file: setup.path(&options.file), ..options })
    }

    fn name(&self) -> Cow<'_, str> {
        self.file.file_name().unwrap_or_default().to_string_lossy()
    }

    fn export(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let failed = about::<io::Error>(&self.file);
        let (draft, file) = Draft::beside(&resolve(&self.file)).map_err(&failed)?;
        let mut out = Digesting::new(file);
        let mut outcome = if self.name().to_lowercase().ends_with(".gz") {
            let mut zipped = GzEncoder::new(&mut out, Compression::default());
            let outcome = self.write_rows(job, &mut zipped)?;
            zipped.finish().map(|_| outcome).map_err(&failed)?
        } else {
            self.write_rows(job, &mut out)?
        };
        out.inner.sync_all().map_err(&failed)?;
        job.confirm_lease()?;
        draft.publish().map_err(&failed)?;
        outcome.observed = Some(out.digester.finish());
        Ok(outcome)
    }

    fn write_rows(&self, job: &JobContext, out: &mut dyn Write) -> Result<Outcome, JobError> {
        let (input, mut outcome) = (job.input(&self.dataset)?, Outcome::default());
        outcome.read = input.size();
        outcome.written =
            write_csv(input, &self.file, out, self.spreadsheet, |done| job.progress(done, input.size()))?;
        Ok(outcome)
    }
}

#[async_trait]
impl Handler for CsvDestination {
    fn describe(&self) -> Description {
        Description::new().reads(&self.dataset).writes_file(self.file.clone())
    }

    async fn observe(self: Arc<Self>, _look: Look) -> Result<Option<Digest>, JobError> {
        tokio::task::spawn_blocking(move || digest_of(&self.file).map(Some))
            .await
            .map_err(JobError::permanent)?
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| self.export(job)).await
    }
}

/// A hidden file that takes the target's place, or else is removed.
struct Draft {
    path: PathBuf,
    target: PathBuf,
}

impl Draft {
    fn beside(target: &Path) -> io::Result<(Self, File)> {
        const SUFFIX: &str = ".plimsoll-draft";
        let folder = target.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // A node has one job at a time, so other drafts of this file are those of jobs that were killed.
        let prefix = format!(".{}~", target.file_name().unwrap_or_default().to_string_lossy());
        for entry in fs::read_dir(folder)?.flatten() {
            if entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(&prefix) && name.ends_with(SUFFIX))
            {
                fs::remove_file(entry.path())?;
            }
        }
        let path = folder.join(format!("{prefix}{:x}{SUFFIX}", std::hash::RandomState::new().hash_one(())));
        let file = File::create_new(&path)?;
        let draft = Self { path, target: target.into() };
        if let Ok(existing) = fs::metadata(target) {
            file.set_permissions(existing.permissions())?;
        }
        Ok((draft, file))
    }

    fn publish(self) -> io::Result<()> {
        fs::rename(&self.path, &self.target)?;
        match self.target.parent() {
            Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
            _ => Ok(()),
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // It is gone already if it was published, and the next job sweeps up one that stays.
        let _ = fs::remove_file(&self.path);
    }
}
