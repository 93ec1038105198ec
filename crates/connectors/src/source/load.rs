//! One job of a source of files.

use std::collections::BTreeSet;

use plimsoll_contract::{Column, ColumnType, Digest, JobError, Outcome, Schema};
use plimsoll_rdf::{GraphBuilder, Source};
use plimsoll_runtime::JobContext;

use super::files::Applied;
use super::{Delivery, FileSource};
use crate::digests::about;
use crate::formats::{TableFile, rdf};
use crate::tables::{Columns, Mode, Rows};

/// A name, and the digest of its content.
type File = (String, Digest);

pub(super) fn load(source: &FileSource, job: &JobContext) -> Result<Outcome, JobError> {
    let (layout, mut applied) = (&source.layout, Applied::from_cursor(job.cursor()?.as_ref()));
    let has_history = layout.mode == Mode::Changes && !applied.files.is_empty();
    let stamps = source.files.settled_stamps(&source.files.list(has_history)?, job.started_at());
    let delivery = source.delivery(&applied, has_history, job.started_at())?;
    let observed = source.observed(applied.clone(), &delivery);
    let mut outcome = match unread(source, job, &applied, &delivery, &observed)? {
        Some(outcome) => outcome,
        None => {
            let mut outcome = read(source, job, &mut applied, &delivery.ready)?;
            applied.stamps = stamps;
            applied
                .stamps
                .retain(|name, _| delivery.ready.binary_search_by(|(own, _)| own.cmp(name)).is_ok());
            outcome.cursor = Some(serde_json::to_value(&applied).map_err(JobError::permanent)?);
            outcome
        }
    };
    (outcome.observed, outcome.is_partial) = (Some(observed), delivery.unfinished.is_some());
    outcome.warnings.extend(delivery.unfinished);
    Ok(outcome)
}

/// The outcome of a job that need not, or may not, read anything.
fn unread(
    source: &FileSource,
    job: &JobContext,
    applied: &Applied,
    delivery: &Delivery,
    observed: &Digest,
) -> Result<Option<Outcome>, JobError> {
    let last =
        job.state()?.last_success.filter(|last| last.spec.logic == *job.logic() && !applied.files.is_empty());
    let is_snapshot = source.layout.mode == Mode::Snapshot;
    match (&delivery.unfinished, last) {
        // A success would claim that the dataset is as the project says.
        (Some(unfinished), None) => Err(JobError::temporary(unfinished)),
        (unfinished, Some(last))
            if is_snapshot && (unfinished.is_some() || last.outcome.observed.as_ref() == Some(observed)) =>
        {
            Ok(Some(Outcome::default()))
        }
        _ => Ok(None),
    }
}

fn read(
    source: &FileSource,
    job: &JobContext,
    applied: &mut Applied,
    present: &[File],
) -> Result<Outcome, JobError> {
    let (layout, mut warnings) = (&source.layout, Vec::new());
    let (reading, dialect, pattern) = (layout.reading(), layout.dialect(), Digest::of(&layout.options.file));
    let (mut old, new): (Vec<_>, Vec<_>) =
        present.iter().cloned().partition(|(name, digest)| applied.has(name, digest));
    let has_history = layout.mode == Mode::Changes && !applied.files.is_empty();
    let gone = applied
        .files
        .keys()
        .find(|&name| old.binary_search_by(|(own, _)| own.cmp(name)).is_err())
        .or(applied.overwritten.as_ref())
        .filter(|_| has_history);
    let rereads = applied.reading != reading || applied.dialect != dialect && gone.is_none();
    match gone {
        Some(gone) if rereads => {
            return Err(about(&source.files.path(gone))(
                "`key` or `nulls` changed, so every file must be read again, and what this one held is gone; undo the change, or rename the node to start afresh",
            ));
        }
        Some(gone) if applied.dialect != dialect => {
            warnings.push(format!("the new options count only for new files, since what {gone} held is gone"))
        }
        _ => {}
    }
    let replaces = layout.mode == Mode::Snapshot || rereads;
    if !replaces && applied.pattern != pattern {
        warnings.push(
            "`file` changed, and the rows of the earlier files stay; rename the node to start afresh".into(),
        );
    }
    let files = if replaces {
        old.sort_by_key(|(name, _)| applied.files.get(name).map(|(turn, _)| *turn));
        (applied.files, applied.overwritten) = Default::default();
        if has_history { [old, new].concat() } else { present.to_vec() }
    } else {
        new
    };
    (applied.reading, applied.dialect, applied.pattern) = (reading, dialect, pattern);
    let is_wanted = |(name, digest): &File| {
        let (is_wanted, warning) =
            if layout.mode == Mode::Changes { applied.judge(name, digest) } else { (true, None) };
        warnings.extend(warning);
        applied.note_if_new(name, digest.clone());
        is_wanted
    };
    let files = Vec::from_iter(files.into_iter().filter(is_wanted));
    let outcome = if source.is_graph {
        graphs(source, job, &files, replaces)
    } else {
        tables(source, job, &files, replaces, rereads)
    };
    // Whatever went wrong, that is why.
    for (name, digest) in &files {
        if source.files.digest(name, &Applied::default(), job.started_at())? != *digest {
            return Err(JobError::temporary(format!(
                "{} changed while it was read, so it is not taken yet",
                source.files.path(name).display()
            )));
        }
    }
    let mut outcome = outcome?;
    outcome.warnings.splice(..0, warnings);
    Ok(outcome)
}

fn tables(
    source: &FileSource,
    job: &JobContext,
    files: &[File],
    replaces: bool,
    rereads: bool,
) -> Result<Outcome, JobError> {
    let (layout, before) = (&source.layout, job.previous().schema());
    let mut rows = Rows::new(layout, Columns::new(before, &layout.options.columns, replaces, rereads));
    rows.reports_malformed = layout.reports_malformed(job);
    if !replaces {
        rows.notice_stored_rows(job.previous())?;
        rows.old_flaws.clone_from(&before.flaws);
    }
    let size = |name: &str| source.files.path(name).metadata().map_or(0, |own| own.len());
    let (mut done, total) = (0, files.iter().map(|(name, _)| size(name)).sum());
    job.write(|output| {
        let put = &mut |key, row| output.put(key, row);
        for (name, _) in files {
            let (path, expected) = (source.files.path(name), rows.expected());
            let (label, progress) =
                (path.display().to_string(), move |bytes| job.progress(done + bytes, total));
            rows.file(TableFile { progress: &progress, ..layout.file(&path, &label, &expected) }, name, put)?;
            done += size(name);
        }
        if replaces { rows.sweep(job, "", put) } else { Ok(()) }
    })?;
    rows.conclude(false)
}

/// The files of a snapshot are one graph. In a file of changes, a subject's triples replace all that it had.
fn graphs(
    source: &FileSource,
    job: &JobContext,
    files: &[File],
    replaces: bool,
) -> Result<Outcome, JobError> {
    let (mut outcome, mut keys) = (Outcome::default(), BTreeSet::new());
    job.write(|output| {
        for together in
            files.chunks(if source.layout.mode == Mode::Snapshot { files.len().max(1) } else { 1 })
        {
            let mut graph = GraphBuilder::new();
            for (name, _) in together {
                job.carry_on()?;
                // Keys must not change when the project is moved.
                graph
                    .read(Source::file(source.files.path(name)).with_base(&source.base))
                    .map_err(JobError::permanent)?;
            }
            rdf::entities(&graph, job.node(), |key, row| {
                outcome.read += 1;
                keys.extend(replaces.then(|| key.clone()));
                output.put(key, Some(row))
            })?;
        }
        match replaces {
            true => job.sweep(
                source.layout.max_deletions(),
                "",
                outcome.read,
                |key| keys.contains(key),
                |key, row| output.put(key, row),
            ),
            false => Ok(()),
        }
    })?;
    outcome.schema = Some(graph_schema());
    Ok(outcome)
}

pub(super) fn graph_schema() -> Schema {
    let mut schema = Schema::new(
        None,
        ["subject", "triples"].map(|name| Column::new(name, Some(ColumnType::Text))).into(),
    );
    (schema.is_graph, schema.key) = (true, vec!["subject".into()]);
    schema
}
