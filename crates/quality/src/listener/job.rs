//! One job of a listener. Its results, what it has consumed and its checkpoint are committed together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::thread;

use plimsoll_contract::{
    ClockReading, DependencyKey, JobError, Outcome, Outdated, Record, Timestamp,
};
use plimsoll_cursor::check::SweepCounter;
use plimsoll_cursor::listener::ListenerCursor;
use plimsoll_cursor::{decode_for_node, encode};
use plimsoll_records::{Checkpoint, Item, Records};
use plimsoll_runtime::{JobContext, Output};

use super::Listener;
use super::known::{State, States, results_fact};
use super::materialize::{Materializer, record_fact};
use crate::jobs::refuse_vanished_columns;
use crate::output::ResultChangelog;
use crate::row_graph::Tables;
use crate::spec::input_schemas;
use crate::validation::{Affected, find_affected};
use crate::validation::{is_retraction, text_property};

/// A chain that feeds itself through other projects ends here.
const MAX_RESULTS_PER_FOCUS: usize = 10_000;

pub(super) type Cursor = ListenerCursor<Checkpoint>;

/// Returns the checkpoint to read on from, if the stored one was made under the listener's options.
pub(super) fn resume(listener: &Listener, stored: Option<&Cursor>) -> Option<Checkpoint> {
    stored?
        .checkpoint_under(&listener.options.digests())
        .cloned()
}

pub(super) fn run(listener: &Listener, job: &JobContext) -> Result<Outcome, JobError> {
    let before: Option<Cursor> = decode_for_node(job.cursor()?, job.logic(), || job.state())?;
    let now = job.started_at();
    let mut outcome = Outcome::default();
    let (client, published) = (listener.client(job.records().client())?, job.published());
    let resumed = resume(listener, before.as_ref());
    outcome.warnings.extend(
        resumed
            .is_none()
            .then(|| listener.skipped(&*client, now))
            .flatten(),
    );
    outcome
        .warnings
        .extend(listener.unproduced(&published.clone().unwrap_or_default()));
    let mut checkpoint = resumed.unwrap_or_else(|| listener.options.start(now).0);
    refuse_vanished_columns(
        &listener.shapes,
        &listener.namespace,
        None,
        &input_schemas(job),
    )?;
    if listener.shapes.reads_clock() {
        job.depends_on_clock(ClockReading::new(now, None));
    }
    let (mut reading, strays) = listener.read(
        &*client,
        &mut checkpoint,
        published.as_ref(),
        job.previous().size() > 0,
        now,
    )?;
    if listener.author.rule_set == job.node() {
        // Its rule set goes by its name, so what it wrote before a rename has another.
        let former_names = job.former_names(job.node())?;
        reading.items.retain(|item| {
            !former_names
                .iter()
                .any(|name| listener.has_written(item, name))
        });
    }
    (outcome.read, outcome.expires_at) =
        (reading.items.len() as u64, reading.has_more.then_some(now));
    let mut cursor = Cursor {
        response: listener.respond(&reading, &checkpoint),
        checkpoint,
        digests: listener.options.digests(),
        logic: job.logic().clone(),
        inputs: job.versions().clone(),
        is_tracked: true,
        unswept: SweepCounter::default(),
        runs: 1,
        newest_ms: reading.items.last().map(|item| item.updated_ms),
        job: job.id(),
    };
    if let Some(before) = &before {
        cursor.continue_from(before);
    }
    let mut states = States {
        changed: BTreeMap::new(),
        stored: job.previous(),
    };
    if before
        .as_ref()
        .is_none_or(|own| own.digests != cursor.digests)
    {
        drop_unwanted(
            listener,
            &mut states,
            before
                .as_ref()
                .is_some_and(|own| own.digests.origin == cursor.digests.origin),
        )?;
    }
    if listener.rules.count > 0 {
        outcome.warnings.extend(take_in(
            job,
            &mut states,
            strays.into_iter().chain(reading.items).collect(),
        )?);
    }
    let work = || {
        derive(
            listener,
            job,
            &*client,
            &states,
            before.as_ref(),
            &mut cursor,
            &mut outcome,
        )
    };
    thread::scope(|scope| {
        let worker = thread::Builder::new()
            .stack_size(plimsoll_shacl::STACK_BYTES)
            .spawn_scoped(scope, work)
            .map_err(JobError::temporary)?;
        worker
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    cursor.response["records_written"] = outcome.written.into();
    outcome.cursor = Some(encode(&cursor)?);
    Ok(outcome)
}

/// After a change of options: what it has consumed stays only if it would consume it now.
fn drop_unwanted(
    listener: &Listener,
    states: &mut States<'_>,
    is_same_origin: bool,
) -> Result<(), JobError> {
    let passes = listener.options.filter.matcher();
    for page in states.stored.pages() {
        for entity in page? {
            let mut state = State::of(Some(&entity.row))?;
            if state
                .consumed
                .extract_if(.., |record| {
                    !is_same_origin || listener.rules.count == 0 || !passes(record)
                })
                .count()
                > 0
            {
                states.changed.insert(entity.key, state);
            }
        }
    }
    Ok(())
}

/// Returns a warning about the records that cannot be used.
fn take_in(
    job: &JobContext,
    states: &mut States<'_>,
    items: Vec<Item>,
) -> Result<Option<String>, JobError> {
    let (mut unusable, mut news) = (Vec::new(), BTreeMap::<String, BTreeMap<_, _>>::new());
    let facts = items
        .iter()
        .filter(|_| states.stored.size() > 0)
        .map(|item| record_fact(&item.record));
    let (noted, mut foci) = (
        job.readers_of_each(&Vec::from_iter(facts))?,
        BTreeMap::new(),
    );
    for Item {
        record, is_deleted, ..
    } in items
    {
        let id = (record.space.clone(), record.external_id.clone());
        for focus in noted
            .get(&record_fact(&record))
            .into_iter()
            .flatten()
            .chain(foci.get(&id))
            .cloned()
        {
            news.entry(focus).or_default().insert(id.clone(), None);
        }
        if is_deleted {
        } else if let Some(focus) = text_property(&record, "ruleId")
            .and(text_property(&record, "focusNode"))
            .map(String::from)
        {
            foci.insert(id.clone(), focus.clone());
            news.entry(focus)
                .or_default()
                .insert(id, Some(record).filter(|own| !is_retraction(own)));
        } else {
            unusable.push(record.external_id);
        }
    }
    let rows = states.stored.get(&Vec::from_iter(news.keys().cloned()))?;
    for ((focus, own), row) in news.into_iter().zip(rows) {
        let mut state = states
            .changed
            .remove(&focus)
            .map_or_else(|| State::of(row.as_ref()), Ok)?;
        state.consumed.retain(|record| {
            !own.contains_key(&(record.space.clone(), record.external_id.clone()))
        });
        state.consumed.extend(own.into_values().flatten());
        if state.consumed.len() > MAX_RESULTS_PER_FOCUS {
            return Err(JobError::permanent(format!(
                "{focus} has more than {MAX_RESULTS_PER_FOCUS} results; if the chain feeds itself, narrow the `filter`"
            )));
        }
        states.changed.insert(focus, state);
    }
    Ok(unusable.first().map(|first| {
        format!("no rule sees {} of the records, such as `{first}`, for lack of a `ruleId` or a `focusNode`; mend their writer, or narrow the `filter`", unusable.len())
    }))
}

fn derive(
    listener: &Listener,
    job: &JobContext,
    client: &dyn Records,
    states: &States<'_>,
    before: Option<&Cursor>,
    cursor: &mut Cursor,
    outcome: &mut Outcome,
) -> Result<(), JobError> {
    let (pulse, is_remote, unconfirmed) = (
        AtomicU64::new(0),
        listener.options.url.is_some(),
        DependencyKey::of(&["unconfirmed"]),
    );
    let tables = Tables::for_listener(&listener.namespace, &listener.shapes, job, &pulse);
    let mut changes = match before.filter(|own| own.is_tracked && own.logic == cursor.logic) {
        Some(own) => find_affected(job, &tables, &own.inputs)?,
        None => None,
    };
    if let Some(Affected {
        keys,
        dependencies: facts,
    }) = &mut changes
    {
        let news = Vec::from_iter(states.changed.keys().map(|focus| results_fact(focus)));
        *keys = BTreeSet::from_iter(
            keys.drain(..)
                .chain(job.readers(&news)?)
                .chain(states.changed.keys().cloned()),
        )
        .into_iter()
        .collect();
        facts.push(unconfirmed);
    }
    let all = if changes.is_none() {
        states.keys()?
    } else {
        Vec::new()
    };
    // A server drops a repeat only if it is the same to the byte, so a job that is done again must not tell the time.
    let produced_at = cursor
        .newest_ms
        .filter(|_| is_remote)
        .and_then(|ms| Timestamp::from_millisecond(ms).ok())
        .unwrap_or(job.started_at());
    let mut journal = ResultChangelog::new(
        format!("job_{}_{}", listener.id.to_lowercase(), cursor.runs),
        produced_at,
        listener.rules.may_share,
    );
    let sent = job
        .readers(&[unconfirmed])?
        .into_iter()
        .filter_map(|note| serde_json::from_str::<(u64, Record)>(&note).ok());
    sent.filter(|(run, _)| *run == cursor.runs)
        .for_each(|(_, record)| journal.mark_unconfirmed(record));
    let (mut work, mut outgoing) = (
        Materializer {
            listener,
            job,
            journal,
            is_tracked: true,
            untargeted: None,
        },
        Vec::new(),
    );
    job.write(|output| {
        // A job that fails after writing to a server leaves these notes, so that the next can put things right.
        let mut emit = |output: &mut Output<'_>, record: Record| {
            if is_remote {
                output.note_reads(vec![(
                    unconfirmed,
                    serde_json::json!([cursor.runs, record]).to_string(),
                )])?;
                outgoing.push(record.clone());
            }
            outcome.written += 1;
            output.append(record)
        };
        work.run(
            &tables,
            states,
            changes.as_ref().map_or(&all, |own| &own.keys),
            output,
            &mut emit,
        )?;
        let rest = work
            .journal
            .finish(job, |row| Ok(State::of(Some(row))?.derived))?;
        rest.into_iter().try_for_each(|record| emit(output, record))
    })?;
    for batch in outgoing.chunks(10 * plimsoll_records::MAX_PAGE as usize) {
        job.carry_on().and_then(|()| job.confirm_lease())?;
        client.write(&listener.author.target, batch)?;
    }
    cursor.is_tracked = work.is_tracked;
    outcome.outdated = changes.map_or(Outdated::ReadsBefore(job.id()), |mut own| {
        own.keys
            .retain(|focus| !states.changed.get(focus).is_some_and(|state| state.is_new));
        own.into_obsolete(&mut cursor.unswept, job.previous().size())
    });
    outcome.warnings.extend(work.untargeted.map(|(count, first)| {
        format!("no rule's shape targets {count} of the focus nodes, such as {first}; see that their rows are in the project, or narrow the `filter`")
    }));
    Ok(())
}
