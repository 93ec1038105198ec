//! One run of a program. What it prints goes to files, so that nothing it leaves behind can hold the job up.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use plimsoll_contract::{JobError, Period};
use plimsoll_runtime::{JobContext, describe_exit};
use serde::Deserialize;

use super::group::Group;
use crate::digests::about;

/// `EX_TEMPFAIL` of sysexits.h.
const TEMPORARY: i32 = 75;
const LONGEST_POLL: Duration = Duration::from_millis(20);
const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_REPORT_BYTES: u64 = 1 << 20;

/// What a program may say, as JSON in the file `$PLIMSOLL_REPORT`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Report {
    /// The datasets that it depends on.
    pub(super) reads: Option<Vec<String>>,
    /// Seconds.
    retry_after: Option<u32>,
}

/// The files of one run.
pub(super) struct Files {
    pub(super) output: PathBuf,
    stdout: PathBuf,
    log: PathBuf,
    report: PathBuf,
}

impl Files {
    pub(super) fn within(folder: &Path) -> Self {
        let [output, stdout, log, report] =
            ["output.csv", "stdout", "log", "report.json"].map(|name| folder.join(name));
        Self {
            output,
            stdout,
            log,
            report,
        }
    }

    /// The file that the program wrote for its output, or else what it printed.
    pub(super) fn table(&self) -> &Path {
        if self.output.exists() {
            &self.output
        } else {
            &self.stdout
        }
    }
}

/// With `prints_table`, its standard output is kept apart from its log.
pub(super) fn run(
    mut command: Command,
    files: &Files,
    prints_table: bool,
    job: &JobContext,
) -> Result<Report, JobError> {
    let name = Path::new(command.get_program())
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let append = |path: &Path| {
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .map_err(about(path))
    };
    command
        .env("PLIMSOLL_REPORT", &files.report)
        .stdin(Stdio::null())
        .stderr(append(&files.log)?);
    command.stdout(append(if prints_table {
        &files.stdout
    } else {
        &files.log
    })?);
    let mut log = Tail::of(&files.log).map_err(about(&files.log))?;
    // The program may have effects outside the store.
    job.confirm_lease()?;
    let mut program = Group::start(&mut command)
        .map_err(|error| JobError::permanent(format!("`{name}` cannot be started: {error}")))?;
    let status = wait(&mut program, files, &mut log, job);
    drop(program);
    if prints_table && files.output.exists() {
        Tail::of(&files.stdout)
            .map_err(about(&files.stdout))?
            .pass_on(job, true);
    }
    log.pass_on(job, true);
    let (status, report) = (status?, read_report(&files.report));
    if status.success() {
        return report;
    }
    let error = describe_exit(&format!("`{name}`"), status);
    let error = match (
        status.code(),
        report.ok().and_then(|report| report.retry_after),
    ) {
        (Some(TEMPORARY), Some(seconds)) => {
            JobError::temporary(error).with_retry_after(Period::seconds(seconds))
        }
        (Some(TEMPORARY), None) => JobError::temporary(error),
        _ => error,
    };
    Err(error.reworded(|how| {
        if log.last.is_empty() {
            how.into()
        } else {
            format!(
                "{how}: {}",
                job.redact(&log.last).chars().take(500).collect::<String>()
            )
        }
    }))
}

fn read_report(path: &Path) -> Result<Report, JobError> {
    let Ok(file) = File::open(path) else {
        return Ok(Report::default());
    };
    serde_json::from_reader(BufReader::new(file.take(MAX_REPORT_BYTES)))
        .map_err(about(Path::new("its report")))
}

/// It keeps the watch for a stall itself, so that one stream's program cannot fail the whole job.
fn wait(
    program: &mut Group,
    files: &Files,
    log: &mut Tail,
    job: &JobContext,
) -> Result<ExitStatus, JobError> {
    let (mut poll, mut written, patience) = (
        Duration::from_micros(200),
        ([0; 3], job.now()),
        job.stall_timeout(),
    );
    loop {
        if let Some(status) = program.status().map_err(JobError::temporary)? {
            return Ok(status);
        }
        job.carry_on()?;
        log.pass_on(job, false);
        let sizes = [&files.output, &files.stdout, &files.log]
            .map(|path| fs::metadata(path).map_or(0, |file| file.len()));
        if sizes != written.0 {
            written = (sizes, job.now());
        } else if patience.after(written.1) <= job.now() {
            return Err(JobError::permanent(format!(
                "the program wrote nothing for {patience}; if that is normal, raise the `stall_timeout`"
            )));
        }
        thread::sleep(poll);
        poll = (poll * 5 / 4).min(LONGEST_POLL);
    }
}

/// Follows a file as it grows.
struct Tail {
    file: BufReader<File>,
    line: Vec<u8>,
    last: String,
}

impl Tail {
    fn of(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: BufReader::new(File::open(path)?),
            line: Vec::new(),
            last: String::new(),
        })
    }

    /// Logs the lines that are there now. Half a line waits for its other half, unless the program `has_ended`.
    fn pass_on(&mut self, job: &JobContext, has_ended: bool) {
        let size = self.file.get_ref().metadata().map_or(0, |file| file.len());
        while io::Seek::stream_position(&mut self.file).is_ok_and(|at| at < size)
            || has_ended && !self.line.is_empty()
        {
            let room = MAX_LINE_BYTES - self.line.len() as u64;
            let read = self
                .file
                .by_ref()
                .take(room)
                .read_until(b'\n', &mut self.line)
                .unwrap_or_default();
            if has_ended || self.line.ends_with(b"\n") || read as u64 == room {
                let line = String::from_utf8_lossy(&self.line).trim_end().to_owned();
                self.line.clear();
                if !line.is_empty() {
                    job.log(&line);
                    self.last = line;
                }
            }
            if read == 0 {
                break;
            }
        }
    }
}
