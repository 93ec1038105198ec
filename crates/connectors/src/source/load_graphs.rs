//! Reads the RDF files that a job has planned, and writes one row for each subject.
//!
//! The files of a snapshot are one graph. Each file of changes is a graph by itself, in which a
//! subject's triples replace all that the subject had.

use std::collections::BTreeSet;

use plimsoll_contract::{Column, ColumnType, JobError, Outcome, Schema};
use plimsoll_rdf::{GraphBuilder, Source};

use super::load::{FileLoad, PlannedFile};
use super::plan::{Plan, Scope};
use super::replay::Replay;
use crate::graph_entities::for_each_entity;

/// Writes the entities of the files. A rebuild, which reads every file, also deletes the stored
/// rows that the files lack.
pub(super) fn load(
    load: FileLoad<'_>,
    files: &[PlannedFile<'_>],
    plan: &mut Plan,
) -> Result<Outcome, JobError> {
    let FileLoad { source, job, .. } = load;
    let is_rebuild = plan.scope == Scope::Rebuild;
    let files_per_graph = if source.is_snapshot() {
        files.len().max(1)
    } else {
        1
    };

    let mut replay = plan.hold_if_rows_differ.take().map(Replay::new);
    let mut outcome = Outcome::default();
    let mut rebuilt_keys = BTreeSet::new();
    job.write(|output| {
        for graph_files in files.chunks(files_per_graph) {
            let graph = read_graph(load, graph_files)?;
            let new_files = &plan.arrivals.new;
            let was_applied = !graph_files.iter().any(|file| new_files.contains(file.name));
            for_each_entity(&graph, job.node(), |key, row| {
                if was_applied && let Some(replay) = &mut replay {
                    replay.note(&key, Some(&row));
                }
                outcome.read += 1;
                if is_rebuild {
                    rebuilt_keys.insert(key.clone());
                }
                output.put(key, Some(row))
            })?;
        }

        if let Some(replay) = replay {
            replay.require_same_as(job.previous())?;
        }
        if is_rebuild {
            job.deletions().delete_missing(
                source.spec.max_deletions(),
                "",
                outcome.read,
                |key| rebuilt_keys.contains(key),
                |key, row| output.put(key, row),
            )?;
        }
        Ok(())
    })?;
    outcome.schema = Some(graph_schema());
    Ok(outcome)
}

fn read_graph(load: FileLoad<'_>, files: &[PlannedFile<'_>]) -> Result<GraphBuilder, JobError> {
    let mut graph = GraphBuilder::new();
    for file in files {
        load.job.carry_on()?;
        // The base is not the file's location, so keys stay the same when the project is moved.
        let path = load.source.files.path(file.name);
        let input = Source::file(path).with_base(&load.source.base_iri);
        graph.read(input).map_err(JobError::permanent)?;
    }
    Ok(graph)
}

/// Returns the schema of every dataset that is a graph.
pub(super) fn graph_schema() -> Schema {
    let columns = vec![
        Column::new("subject", Some(ColumnType::Text)),
        Column::new("triples", Some(ColumnType::Text)),
    ];
    let mut schema = Schema::new(None, columns);
    schema.is_graph = true;
    schema.key = vec!["subject".into()];
    schema
}
