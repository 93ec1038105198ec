//! One job of a CSV source.

use std::fs::File;
use std::io::{self, Read};

use plimsoll_contract::{Digest, JobError, Outcome};
use plimsoll_runtime::JobContext;

use super::CsvSource;
use super::files::Applied;
use crate::digests::{Digesting, about};
use crate::tables::{Columns, Mode, Rows};

pub(super) fn load(source: &CsvSource, job: &JobContext) -> Result<Outcome, JobError> {
    let layout = &source.layout;
    let mut applied = Applied::from_cursor(job.cursor()?.as_ref());
    let (reading, pattern) = (layout.reading(), Digest::of(&layout.options.file));
    let rereads = applied.reading != reading;
    let replaces = layout.mode == Mode::Snapshot || rereads;
    let has_history = layout.mode == Mode::Changes && !applied.files.is_empty();
    if let Some(outcome) = unchanged(source, job, &applied)? {
        return Ok(outcome);
    }
    let present = source.files.list(has_history)?;
    let stamps = source.files.settled_stamps(&present, job.started_at());
    let names = if has_history { choose_files(source, job, present, &applied, replaces)? } else { present };
    applied.stamps = stamps;
    if replaces {
        (applied.reading, applied.files, applied.overwritten) = (reading, [].into(), None);
    }
    let sizes = names.iter().filter_map(|name| source.files.path(name).metadata().ok());
    let mut progress = Progress { job, done: 0, total: sizes.map(|metadata| metadata.len()).sum() };
    let mut rows =
        Rows::new(layout, Columns::new(job.previous().schema(), &layout.options.columns, replaces, rereads));
    if !replaces {
        rows.notice_stored_rows(job.previous())?;
        if applied.pattern != pattern {
            rows.outcome.warnings.push(
                "`file` changed, and the rows of the earlier files stay; rename the node to start afresh"
                    .into(),
            );
        }
    }
    applied.pattern = pattern;
    let edited = names.iter().filter(|name| applied.has_successors(name));
    rows.outcome.warnings.extend(
        edited.map(|name| {
            format!("{name} was edited, so it is applied again, over the files that came after it")
        }),
    );
    job.write(|output| {
        for name in &names {
            let path = source.files.path(name);
            let mut bytes = Digesting::new(Counted(File::open(&path).map_err(about(&path))?, &mut progress));
            rows.file(&path, name, &mut bytes, |key, row| output.put(key, row))?;
            applied.note_if_new(name, bytes.digester.finish());
        }
        if replaces { output.retain(|key| rows.has(key)) } else { Ok(()) }
    })?;

    let mut outcome = rows.outcome;
    layout.conclude(rows.columns, job.previous().schema(), &mut outcome)?;
    outcome.observed = Some(applied.digest());
    outcome.cursor = Some(serde_json::to_value(&applied).map_err(JobError::permanent)?);
    Ok(outcome)
}

/// A tick or a request need not read a snapshot again that is as the last job found it.
fn unchanged(source: &CsvSource, job: &JobContext, applied: &Applied) -> Result<Option<Outcome>, JobError> {
    if source.layout.mode != Mode::Snapshot || applied.files.is_empty() {
        return Ok(None);
    }
    let Some(last) = job.state()?.last_success.filter(|last| last.spec.logic == *job.logic()) else {
        return Ok(None);
    };
    let mut outcome = Outcome::default();
    outcome.observed = Some(source.look(applied.clone(), job.started_at())?);
    Ok((outcome.observed == last.outcome.observed).then_some(outcome))
}

/// The files that a `changes` source reads, in order.
fn choose_files(
    source: &CsvSource,
    job: &JobContext,
    present: Vec<String>,
    applied: &Applied,
    replaces: bool,
) -> Result<Vec<String>, JobError> {
    let (mut old, mut new) = (Vec::new(), Vec::new());
    for name in present {
        if applied.has(&name, &source.files.digest(&name, applied, job.started_at())?) {
            &mut old
        } else {
            &mut new
        }
        .push(name);
    }
    if !replaces {
        return Ok(new);
    }
    let gone = applied.files.keys().find(|&name| old.binary_search(name).is_err());
    if let Some(gone) = gone.or(applied.overwritten.as_ref()) {
        let cause = "`key` or `nulls` changed, so every file must be read again, and what this one held is gone; undo the change, or rename the node to start afresh";
        return Err(about(&source.files.path(gone))(cause));
    }
    old.sort_by_key(|name| applied.files.get(name).map(|(turn, _)| *turn));
    Ok([old, new].concat())
}

struct Progress<'a> {
    job: &'a JobContext,
    done: u64,
    total: u64,
}

struct Counted<'a, 'j>(File, &'a mut Progress<'j>);

impl Read for Counted<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Self(file, progress) = self;
        file.read(out).inspect(|&len| {
            progress.done += len as u64;
            progress.job.progress(progress.done, progress.total);
        })
    }
}
