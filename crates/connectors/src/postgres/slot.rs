//! A replication slot, and the publication that it reads.

use std::time::Duration;

use plimsoll_contract::{Digest, JobError};
use postgres::Client;
use postgres::error::SqlState;
use postgres::types::PgLsn;

use super::connection::failed;
use super::source::Reading;

/// The session of a job that was killed keeps the slot until it notices.
const PATIENCE: (u32, Duration) = (100, Duration::from_millis(100));

pub(super) struct Slot {
    /// Up to where its changes have been given up.
    pub(super) confirmed: u64,
    pub(super) is_lost: bool,
}

impl Slot {
    /// It waits for any other session to let go of it.
    pub(super) fn find(client: &mut Client, name: &str) -> Result<Option<Self>, JobError> {
        let sql = "SELECT confirmed_flush_lsn, coalesce(wal_status, 'lost') = 'lost', active, coalesce(plugin = 'pgoutput' AND database = current_database(), false)
                   FROM pg_replication_slots WHERE slot_name::text = $1";
        for _ in 0..PATIENCE.0 {
            match client.query_opt(sql, &[&name]).map_err(failed)? {
                None => return Ok(None),
                Some(row) if !row.get::<_, bool>(3) => {
                    return Err(JobError::permanent(format!(
                        "the slot `{name}` is of another database or plugin; name another `slot`"
                    )));
                }
                Some(row) if row.get(2) => std::thread::sleep(PATIENCE.1),
                Some(row) => {
                    return Ok(Some(Self {
                        confirmed: row.get::<_, Option<PgLsn>>(0).map_or(0, u64::from),
                        is_lost: row.get(1),
                    }));
                }
            }
        }
        Err(JobError::temporary(format!("the slot `{name}` is in use by another session")))
    }

    /// Returns where its changes start. Whatever was committed before that is seen by any later statement.
    pub(super) fn create(client: &mut Client, name: &str, exists: bool) -> Result<u64, JobError> {
        if exists {
            client.execute("SELECT pg_drop_replication_slot($1::text::name)", &[&name]).map_err(failed)?;
        }
        match client.query_one(
            "SELECT lsn FROM pg_create_logical_replication_slot($1::text::name, 'pgoutput')",
            &[&name],
        ) {
            Ok(row) => Ok(row.get::<_, PgLsn>(0).into()),
            Err(error) if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                Err(failed(error).reworded(|cause| format!("{cause}; run `ALTER ROLE ROLE REPLICATION`")))
            }
            Err(error) => Err(failed(error)),
        }
    }
}

/// Makes sure that every change of the table is published with its key. The digest differs if it may have ceased to be meanwhile.
pub(super) fn check_publication(
    reading: &Reading<'_>,
    client: &mut Client,
    publication: &str,
) -> Result<Digest, JobError> {
    let (relation, table) = (&reading.relation, &reading.relation.name);
    let sql = "
        SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate,
          (SELECT to_jsonb(own) ->> 'rowfilter' IS NULL FROM pg_publication_tables own WHERE own.pubname = p.pubname AND format('%I.%I', schemaname, tablename) = $3),
          concat(p.oid, '/', p.xmin, '/', (SELECT string_agg(oid::text, ',' ORDER BY oid) FROM pg_publication_rel WHERE (prpubid, prrelid) = (p.oid, $2))),
          (SELECT relrowsecurity OR relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = $2) FROM pg_class WHERE oid = $2),
          (SELECT min(c.oid::regclass::text) FROM pg_class c WHERE (c.oid = $2 OR c.oid IN (SELECT relid FROM pg_partition_tree($2::regclass))) AND relreplident <> 'f'
            AND NOT $4 <@ ARRAY(SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
              WHERE indrelid = c.oid AND (relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident))),
          EXISTS (SELECT FROM pg_index WHERE indrelid = $2 AND indisunique AND indimmediate AND indpred IS NULL AND indexprs IS NULL
            AND $4 @> ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = $2 AND attnum = ANY (indkey[0:indnkeyatts - 1])))
        FROM pg_publication p WHERE pubname::text = $1";
    let key = reading
        .layout
        .options
        .key
        .0
        .iter()
        .map(|name| relation.column(name).map(|own| &own.name))
        .collect::<Result<Vec<_>, _>>()?;
    let found = client.query_opt(sql, &[&publication, &relation.oid, table, &key]).map_err(failed)?;
    let refuse = |cause: String| Err(JobError::permanent(cause));
    let Some(row) = found else {
        return refuse(format!(
            "there is no publication `{publication}`; as the table's owner, run `CREATE PUBLICATION {publication} FOR TABLE {table}`"
        ));
    };

    match (row.get(0), row.get(1)) {
        (_, None) => refuse(format!(
            "the publication `{publication}` lacks {table}; add it, and if it is partitioned set `publish_via_partition_root`"
        )),
        (false, _) | (_, Some(false)) => refuse(format!(
            "the publication `{publication}` leaves out some changes of {table}; it must publish inserts, updates, deletes and truncates, of all rows"
        )),
        _ if row.get(3) => refuse(format!(
            "{table} has row security or child tables, so its changes are not of the rows that it shows; use another mode"
        )),
        _ if let Some(part) = row.get::<_, Option<&str>>(4) => refuse(format!(
            "a delete from {part} would not say its key; run `ALTER TABLE {part} REPLICA IDENTITY FULL`"
        )),
        _ if !row.get::<_, bool>(5) => refuse(format!(
            "two rows of {table} could have one key for a moment, which loses one; the key needs a unique index that is not deferrable"
        )),
        _ => Ok(Digest::of([row.get::<_, &str>(2)])),
    }
}
