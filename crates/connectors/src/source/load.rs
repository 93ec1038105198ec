//! One job of a source of files.

use std::collections::BTreeSet;

use plimsoll_contract::{Column, ColumnType, Digest, JobError, Outcome, Row, Schema};
use plimsoll_cursor::files::FileName;
use plimsoll_cursor::{decode_for_node, encode};
use plimsoll_formats::TableFile;
use plimsoll_rdf::{GraphBuilder, Source};
use plimsoll_runtime::JobContext;

use super::plan::{Plan, Scope, plan};
use super::replay::Replay;
use super::{Delivery, FileSource, Ledger};
use crate::graph_entities::for_each_entity;
use crate::tables::{Columns, Mode, Rows};

/// A name, and the digest of its content.
type File = (FileName, Digest);

pub(super) fn load(source: &FileSource, job: &JobContext) -> Result<Outcome, JobError> {
    let stored = decode_for_node(job.cursor()?, job.logic(), || job.state())?;
    let before = stored.unwrap_or_else(Ledger::empty);
    let has_history = !before.applied.is_empty() || before.forgotten.is_some();
    let listed = source
        .files
        .list(source.layout.mode == Mode::Changes && has_history)?;
    let mut stamps = source.files.settled_stamps(&listed, job.started_at());
    let delivery = source.delivery(&before, listed, job.started_at())?;
    let mut plan = plan(source, job, &before, &delivery)?;
    let observed = source.observed(&before, &delivery, source.layout.reports_malformed(job));

    let state = job.state()?;
    let last = state
        .last_success
        .filter(|last| last.spec.logic == *job.logic() && has_history);
    let reads_nothing = match (&delivery.unfinished, last) {
        // A success would claim that the dataset is as the project says.
        (Some(unfinished), None) => return Err(JobError::temporary(unfinished)),
        // Only files that come after all the applied ones can be taken without the unfinished one.
        (Some(_), _) => {
            plan.scope == Scope::Rebuild || plan.hold.is_some() || plan.arrivals.is_out_of_order()
        }
        (None, last) => {
            let is_unchanged =
                last.is_some_and(|last| last.outcome.observed.as_ref() == Some(&observed));
            source.layout.mode == Mode::Snapshot && is_unchanged && before.settings.is_some()
        }
    };
    let mut outcome = Outcome::default();
    outcome.observed = Some(observed);
    if !reads_nothing {
        if let Some(hold) = plan.hold.take()
            && !job.is_hold_confirmed(&hold)?
        {
            return Err(hold);
        }
        if let Some(hold) = &plan.hold_if_rows_differ
            && job.is_hold_confirmed(hold)?
        {
            plan.hold_if_rows_differ = None;
        }
        outcome = read(source, job, &before, &mut plan, &delivery)?;
        let ready = BTreeSet::from_iter(delivery.ready.iter().map(|(name, _)| &name.0));
        stamps.retain(|name, _| ready.contains(name));
        plan.ledger.stamps = stamps;
        plan.ledger.has_malformed_rows = outcome
            .schema
            .as_ref()
            .is_some_and(|schema| !schema.flaws.is_empty());
        outcome.observed = Some(delivery.observed(&plan.ledger.applied));
        outcome.cursor = Some(encode(&plan.ledger)?);
    }
    outcome.is_partial = delivery.unfinished.is_some();
    outcome.warnings.extend(delivery.unfinished);
    Ok(outcome)
}

fn read(
    source: &FileSource,
    job: &JobContext,
    before: &Ledger,
    plan: &mut Plan,
    delivery: &Delivery,
) -> Result<Outcome, JobError> {
    let mut files = Vec::new();
    for (name, digest) in &delivery.ready {
        let Some(file) = plan.ledger.applied.get_mut(name) else {
            continue;
        };
        file.size = file.size.or_else(|| size_of(source, name));
        if plan.scope.includes(name) && !file.is_copy {
            files.push((name.clone(), digest.clone()));
        }
    }
    let outcome = if source.is_graph {
        graphs(source, job, &files, plan)
    } else {
        tables(source, job, &files, before, plan)
    };
    // Whatever went wrong, that is why.
    for (name, digest) in &files {
        if source
            .files
            .digest(name, &Ledger::empty(), job.started_at())?
            != *digest
        {
            return Err(JobError::temporary(format!(
                "{} changed while it was read, so it is not taken yet",
                source.files.path(name).display()
            )));
        }
    }
    let mut outcome = outcome?;
    outcome
        .warnings
        .splice(..0, std::mem::take(&mut plan.arrivals.warnings));
    Ok(outcome)
}

fn size_of(source: &FileSource, name: &FileName) -> Option<u64> {
    source
        .files
        .path(name)
        .metadata()
        .ok()
        .map(|metadata| metadata.len())
}

fn tables(
    source: &FileSource,
    job: &JobContext,
    files: &[File],
    before: &Ledger,
    plan: &mut Plan,
) -> Result<Outcome, JobError> {
    let layout = &source.layout;
    let rebuilds = plan.scope == Scope::Rebuild;
    let columns = Columns::new(job.previous().schema(), &layout.options.columns, rebuilds);
    let mut rows = Rows::new(layout, columns);
    rows.reports_malformed = layout.reports_malformed(job);
    rows.tables_share_keys = true;
    if !rebuilds {
        carry_over(&mut rows, job, before, plan)?;
    }
    let size = |name| size_of(source, name).unwrap_or_default();
    let total = files.iter().map(|(name, _)| size(name)).sum();
    let mut done = 0;
    let mut replay = plan.hold_if_rows_differ.take().map(Replay::new);
    job.write(|output| {
        for (name, _) in files {
            let mut replay = replay
                .as_mut()
                .filter(|_| !plan.arrivals.new.contains(name));
            let put = &mut |key: String, row: Option<Row>| {
                if let Some(replay) = &mut replay {
                    replay.note(&key, row.as_ref());
                }
                output.put(key, row)
            };
            let path = source.files.path(name);
            let label = path.display().to_string();
            let expected = rows.expected();
            let progress = move |bytes| job.progress(done + bytes, total);
            let file = TableFile {
                progress: &progress,
                ..layout.file(&path, &label, &expected)
            };
            let known_columns = rows.columns.names_in_use().count();
            let newer = plan
                .ledger
                .introduced_by
                .iter()
                .filter(|(_, first_file)| *first_file > name);
            rows.newer_columns = newer.map(|(column, _)| column.clone()).collect();
            rows.file(file, &name.0, put)?;
            done += size(name);
            for column in rows.columns.names_in_use().skip(known_columns) {
                plan.ledger
                    .introduced_by
                    .insert(column.clone(), name.clone());
            }
        }
        if let Some(replay) = replay.take() {
            replay.compare(job.previous())?;
        }
        if rebuilds {
            rows.sweep(job, "", &mut |key, row| output.put(key, row))
        } else {
            Ok(())
        }
    })?;
    plan.ledger.censuses = rows.columns.censuses();
    rows.conclude(false)
}

/// Starts from the columns and the flaws of the files that the job does not read again.
fn carry_over(
    rows: &mut Rows<'_>,
    job: &JobContext,
    before: &Ledger,
    plan: &mut Plan,
) -> Result<(), JobError> {
    let Plan {
        scope,
        arrivals,
        ledger,
        ..
    } = plan;
    // Under store format 1 a column kept its first type, whatever came later.
    rows.columns
        .add_to(job.previous(), before.settings.is_none())?;
    rows.columns.carry_on_from(&before.censuses);

    let todays_name = |name: &FileName| arrivals.renamed.get(name).unwrap_or(name).clone();
    for (column, first_file) in &mut ledger.introduced_by {
        *first_file = todays_name(first_file);
        // Every file that could have the column is read again, so it goes unless one of them does.
        let is_in_doubt =
            arrivals.edited.contains(first_file) && arrivals.gone.last() < Some(first_file);
        if is_in_doubt && job.tracks_deletions() {
            rows.columns.withdraw(column);
        }
    }
    for flaw in &job.previous().schema().flaws {
        let name = todays_name(&FileName(flaw.file.clone()));
        let is_present = arrivals.applied.contains_key(&name) && !arrivals.gone.contains(&name);
        let is_read_again = is_present && scope.includes(&name) || arrivals.moved.contains(&name);
        if !is_read_again {
            let mut flaw = flaw.clone();
            flaw.file = name.0;
            rows.old_flaws.push(flaw);
        }
    }
    Ok(())
}

/// The files of a snapshot are one graph. In a file of changes, a subject's triples replace all that it had.
fn graphs(
    source: &FileSource,
    job: &JobContext,
    files: &[File],
    plan: &mut Plan,
) -> Result<Outcome, JobError> {
    let replaces = plan.scope == Scope::Rebuild;
    let mut replay = plan.hold_if_rows_differ.take().map(Replay::new);
    let (mut outcome, mut keys) = (Outcome::default(), BTreeSet::new());
    job.write(|output| {
        for together in files.chunks(if source.layout.mode == Mode::Snapshot {
            files.len().max(1)
        } else {
            1
        }) {
            let mut graph = GraphBuilder::new();
            for (name, _) in together {
                job.carry_on()?;
                // Keys must not change when the project is moved.
                graph
                    .read(Source::file(source.files.path(name)).with_base(&source.base))
                    .map_err(JobError::permanent)?;
            }
            let is_new = together
                .iter()
                .any(|(name, _)| plan.arrivals.new.contains(name));
            for_each_entity(&graph, job.node(), |key, row| {
                if let Some(replay) = replay.as_mut().filter(|_| !is_new) {
                    replay.note(&key, Some(&row));
                }
                outcome.read += 1;
                keys.extend(replaces.then(|| key.clone()));
                output.put(key, Some(row))
            })?;
        }
        if let Some(replay) = replay.take() {
            replay.compare(job.previous())?;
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
        ["subject", "triples"]
            .map(|name| Column::new(name, Some(ColumnType::Text)))
            .into(),
    );
    (schema.is_graph, schema.key) = (true, vec!["subject".into()]);
    schema
}
