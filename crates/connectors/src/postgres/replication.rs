//! Follows a table through logical replication.
//!
//! The slot is made before the snapshot is read, so the first changes may be in it already; applying them
//! again ends in the same rows. Changes are only peeked at. A job gives up those that the one before it has
//! committed.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};

use plimsoll_contract::{Digest, ErrorCode, JobError, Outcome};
use plimsoll_cursor::postgres::{ReplicationCursor, SlotState};
use plimsoll_cursor::{decode_for_node, encode};
use plimsoll_formats::{Cells, Sink};
use plimsoll_runtime::Resource;
use postgres::Client;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::{PgLsn, ToSql};

use super::connection::{failed, read, read_row};
use super::copy::push_value;
use super::pgoutput::{Message, Tuple, Value, parse};
use super::publication::check_publication;
use super::release::{Address, SLOT_KIND};
use super::slot::Slot;
use super::source::Reading;
use super::{identifier, list, literal};
use crate::tables::RowBuilder;

const FETCHED_AT_ONCE: usize = 500;
const UNREADABLE: &str = "a replication message cannot be read; is the database's encoding UTF8?";

/// The default name of a slot, or one like it. A node that once had this one's name may have kept the
/// default.
fn free_slot_name(default: &str, node: &str, resources: &[Resource]) -> String {
    let is_taken = |name: &str| {
        resources
            .iter()
            .any(|slot| slot.name == name && slot.node != node)
    };
    let mut name = default.to_owned();
    let mut number = 1;
    while is_taken(&name) {
        number += 1;
        name = format!("{default}_{number}");
    }
    name
}

pub(super) fn load(
    reading: &Reading<'_>,
    client: &mut Client,
    default_slot: &str,
    address: &Address,
) -> Result<Outcome, JobError> {
    let job = reading.job;
    let publication = reading.options.publication.as_deref().unwrap_or_default();
    let shape = Digest::of([
        reading.shape.as_str(),
        check_publication(reading, client, publication)?.as_str(),
    ]);
    let before: Option<ReplicationCursor> =
        decode_for_node(job.cursor()?, job.logic(), || job.state())?;
    let resources = job.resources().all()?;
    let name = match (&reading.options.slot, &before) {
        (Some(name), _) | (None, Some(ReplicationCursor { slot: name, .. })) => name.clone(),
        (None, None) => free_slot_name(default_slot, job.node(), &resources),
    };
    let name = name.as_str();
    let before = before.filter(|cursor| cursor.slot == name);
    let slot = Slot::find(client, name)?;
    let server = read_row(
        client,
        "SELECT system_identifier, pg_current_wal_flush_lsn() FROM pg_control_system()",
        &[],
    )?;
    let system: i64 = server.get(0);
    let end = u64::from(server.get::<_, PgLsn>(1));

    // Slots are named across a server, so the node's own is in the way once it has moved to another database
    // there.
    let is_kept = |kept: &Resource| {
        kept.node == job.node() && kept.name == name && kept.system == system.to_string()
    };
    let is_foreign = slot.as_ref().is_some_and(|slot| slot.is_foreign);
    if is_foreign && !resources.iter().any(is_kept) {
        return Err(JobError::permanent(format!(
            "the slot `{name}` is of another database or plugin; name another `slot`"
        )));
    }
    let standing = before.as_ref().filter(|own| own.shape == shape);
    let slot_state = slot.as_ref().map(|slot| SlotState {
        is_lost: slot.is_lost,
        is_foreign: slot.is_foreign,
        confirmed: slot.confirmed,
    });
    let gap = standing.and_then(|cursor| cursor.find_gap(slot_state, system, end));
    let broken = gap.map(|gap| gap.description());
    if let Some(how) = broken.filter(|_| {
        !job.state()
            .is_ok_and(|state| state.agenda.confirmed.is_some())
    }) {
        let cause = format!(
            "the replication slot `{name}` {how}, so changes may be missing; to start again from a new snapshot, run `plimsoll confirm {}`",
            job.node()
        );
        return Err(JobError::permanent(cause).with_code(ErrorCode::Held(0)));
    }
    job.confirm_lease()?;
    job.keep_resource(
        SLOT_KIND,
        name,
        &system.to_string(),
        serde_json::json!(address),
    )?;
    let (mut outcome, position) = match (standing.filter(|_| broken.is_none()), slot) {
        (Some(own), Some(slot)) => {
            if slot.confirmed < own.position {
                Slot::advance(client, name, own.position)?;
            }
            (follow(reading, client, [name, publication], end)?, end)
        }
        // One that this node has not used may be another's, and is not dropped.
        (_, Some(slot)) if before.is_none() && !slot.is_lost && !is_foreign => {
            (reading.select(client, None)?, slot.confirmed)
        }
        (_, slot) => {
            if slot.is_some() {
                Slot::remove(client, name)?;
            }
            let position = Slot::create(client, name)?;
            (reading.select(client, None)?, position)
        }
    };
    let cursor = ReplicationCursor {
        shape,
        slot: name.into(),
        system,
        position,
    };
    outcome.cursor = Some(encode(&cursor)?);
    Ok(outcome)
}

/// Applies the transactions that were committed before `end`.
fn follow(
    reading: &Reading<'_>,
    client: &mut Client,
    [slot, publication]: [&str; 2],
    end: u64,
) -> Result<Outcome, JobError> {
    let (job, mut rows, written) = (
        reading.job,
        reading.rows(false),
        RefCell::new(HashSet::new()),
    );
    let mut stream = Stream {
        reading,
        written: &written,
        places: Vec::new(),
        unread: BTreeMap::new(),
        is_truncated: false,
    };
    rows.allows_repeats = true;
    job.write(|output| {
        let (output, mut gone) = (RefCell::new(output), Vec::new());
        let put = &mut |key: String, row: Option<_>| {
            if row.is_some() { written.borrow_mut().insert(key.clone()) } else { written.borrow_mut().remove(&key) };
            if row.is_some() || job.tracks_deletions() { output.borrow_mut().put(key, row) } else { Ok(()) }
        };
        rows.stream(&reading.relation.name, put, |intake| {
            reading.announce(intake)?;
            let sql = "SELECT data FROM pg_logical_slot_peek_binary_changes($1::text::name, $2, NULL, 'proto_version', '1', 'publication_names', $3)";
            let parameters: [&dyn ToSql; 3] = [&slot, &PgLsn::from(end), &identifier(publication)];
            read(client, |transaction| {
                let mut messages = transaction.query_raw(sql, parameters).map_err(failed)?;
                while let Some(message) = messages.next().map_err(failed)? {
                    job.carry_on()?;
                    let message = parse(message.get(0)).ok_or_else(|| JobError::permanent(UNREADABLE))?;
                    stream.apply(message, intake, &mut gone)?;
                    for key in gone.drain(..).filter(|_| job.tracks_deletions()) {
                        output.borrow_mut().put(key, None)?;
                    }
                }
                Ok(())
            })?;
            stream.fetch_unread(client, intake)
        })?;
        let written = written.take();
        match stream.is_truncated {
            true => job.sweep(reading.layout.max_deletions(), "", written.len() as u64, |key| written.contains(key), |key, row| output.borrow_mut().put(key, row)),
            false => Ok(()),
        }
    })?;
    rows.conclude(false)
}

struct Stream<'a> {
    reading: &'a Reading<'a>,
    /// The keys that the job has given a row since the last truncation.
    written: &'a RefCell<HashSet<String>>,
    /// For each column, its place in a tuple, if that has it with today's type.
    places: Vec<Option<usize>>,
    /// The rows whose latest change lacks some value, each with the condition that finds it.
    unread: BTreeMap<String, String>,
    is_truncated: bool,
}

impl Stream<'_> {
    /// Adds to `gone` the keys that a truncation deletes, of those that the job has written.
    fn apply(
        &mut self,
        message: Message<'_>,
        intake: &mut RowBuilder<'_, '_>,
        gone: &mut Vec<String>,
    ) -> Result<(), JobError> {
        let (table, number) = (&self.reading.relation, intake.distinct() + 1);
        match message {
            Message::Relation(oid, sent) if oid == table.oid => {
                self.places = table
                    .columns
                    .iter()
                    .map(|own| {
                        sent.iter()
                            .position(|&column| column == (&own.name, own.declared))
                    })
                    .collect();
            }
            Message::Truncate(oids) if oids.contains(&table.oid) => {
                gone.extend(self.written.take());
                (self.is_truncated, self.unread) = (true, BTreeMap::new());
            }
            Message::Change { relation, old, new } if relation == table.oid => {
                let mut after = new
                    .as_ref()
                    .map(|new| self.values(new, old.as_ref()))
                    .map(|values| (self.cells(&values), values));
                let key = after
                    .as_ref()
                    .map(|(cells, _)| intake.key(number, &mut cells.clone()))
                    .transpose()?;
                if let Some(mut before) =
                    old.as_ref().map(|old| self.cells(&self.values(old, None)))
                    && Some(intake.key(number, &mut before.clone())?) != key
                {
                    self.unread.remove(&intake.delete(number, &mut before)?);
                }
                match after.as_mut().zip(key) {
                    Some(((_, values), key)) if values.contains(&None) => {
                        drop(self.unread.insert(key, self.condition(values)?))
                    }
                    Some(((cells, _), key)) => intake
                        .row(number, cells)
                        .map(|()| drop(self.unread.remove(&key)))?,
                    None => {}
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// For each column its value or null, if the change tells.
    fn values<'t>(
        &self,
        tuple: &Tuple<'t>,
        old: Option<&Tuple<'t>>,
    ) -> Vec<Option<Option<&'t str>>> {
        let value = |place: usize| match (tuple.get(place)?, old.and_then(|old| old.get(place))) {
            (Value::Text(text), _) | (Value::Unchanged, Some(Value::Text(text))) => {
                Some(Some(*text))
            }
            (Value::Null, _) => Some(None),
            (Value::Unchanged, _) => None,
        };
        self.places.iter().map(|place| value((*place)?)).collect()
    }

    fn cells(&self, values: &[Option<Option<&str>>]) -> Cells {
        let mut cells = Cells::default();
        values
            .iter()
            .zip(&self.reading.kinds)
            .for_each(|(value, kind)| push_value(&mut cells, kind, value.flatten()));
        cells
    }

    fn key_columns(&self) -> impl Iterator<Item = Result<&String, JobError>> {
        self.reading
            .layout
            .options
            .key
            .0
            .iter()
            .map(|name| self.reading.relation.column(name).map(|own| &own.name))
    }

    fn condition(&self, values: &[Option<Option<&str>>]) -> Result<String, JobError> {
        let value = |name: &String| {
            self.reading
                .relation
                .columns
                .iter()
                .zip(values)
                .find(|(own, _)| own.name == *name)
                .and_then(|(_, value)| value.flatten())
        };
        let parts = self
            .key_columns()
            .map(|name| Ok(literal(value(name?).unwrap_or_default())));
        Ok(format!(
            "({})",
            list(parts.collect::<Result<Vec<_>, JobError>>()?)
        ))
    }

    /// They come as they are now. If that is newer than the stream, or they have gone, a later change says so
    /// too.
    fn fetch_unread(
        &mut self,
        client: &mut Client,
        intake: &mut RowBuilder<'_, '_>,
    ) -> Result<(), JobError> {
        let key = list(
            self.key_columns()
                .map(|name| name.map(|name| identifier(name)))
                .collect::<Result<Vec<_>, _>>()?,
        );
        let unread = Vec::from_iter(std::mem::take(&mut self.unread).into_values());
        unread.chunks(FETCHED_AT_ONCE).try_for_each(|rows| {
            self.reading
                .copy(client, &format!("({key}) IN ({})", rows.join(", ")), intake)
        })
    }
}
