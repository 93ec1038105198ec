//! The statements on records and their batches that all databases share.
//!
//! A *batch* publishes the records of one commit. To *compact* it is to delete the records that it
//! has made obsolete. The column `closes` is `Record::is_closing`, and `owns_id` is
//! `Record::replaces_by_id`.

/// The columns, of `records AS old`, from which the engine reads a stored record.
macro_rules! record_columns {
    () => {
        "old.id, subject, stream, space, external_id, container, closes, properties, owns_id"
    };
}
pub(crate) use record_columns;

/// The condition that the record `new` is a later version of the record `old`.
///
/// The two must have the same stream, space and external id. If `new` has `owns_id`, it replaces a
/// record of any node in its account. Otherwise it replaces only a record of the same node and
/// subject.
macro_rules! new_replaces_old {
    () => {
        "old.external_id = new.external_id
        AND old.id < new.id
        AND (old.stream, old.space) = (new.stream, new.space)
        AND CASE
            WHEN old.node = new.node THEN new.owns_id OR old.subject = new.subject
            ELSE new.owns_id
                AND (SELECT count(DISTINCT account) FROM nodes WHERE id IN (old.node, new.node)) = 1
        END"
    };
}
pub(crate) use new_replaces_old;

statements! {
    /// Inserts, unless it is known: account, stream, container.
    INSERT_CONTAINER = "INSERT INTO streams VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";

    SELECT_CONTAINERS = "SELECT container FROM streams WHERE account = $1 AND stream = $2";

    HAS_RECORDS = "SELECT EXISTS (SELECT 1 FROM records WHERE job = $1)";

    INSERT_BATCH = "INSERT INTO batches (node, job, at) VALUES ($1, $2, $3)";

    SELECT_LOWEST_JOB = "SELECT coalesce(min(job), 0) FROM batches";

    /// Selects the first millisecond after every batch, or null if there is no batch.
    SELECT_NEXT_BATCH_TIME = "SELECT max(at) + 1 FROM batches";

    /// Selects the last batch before a time, and the last batch of all. Either is 0 if none exists.
    SELECT_BATCH_BOUNDS = "
        SELECT coalesce((SELECT id FROM batches WHERE at < $1 ORDER BY at DESC LIMIT 1), 0),
               (SELECT coalesce(max(id), 0) FROM batches)";

    /// Selects the job of a node's oldest uncompacted batch, if that is no newer than the time `$2`
    /// in whole seconds, and the node has more than `$3` uncompacted batches.
    SELECT_BATCH_TO_COMPACT = "
        SELECT job
        FROM (
            SELECT job, at FROM batches WHERE node = $1 AND NOT compacted ORDER BY id LIMIT 1
        ) AS oldest
        WHERE at / 1000 <= $2 / 1000
          AND EXISTS (SELECT 1 FROM batches WHERE node = $1 AND NOT compacted LIMIT 1 OFFSET $3)";

    DELETE_BATCH_IF_EMPTY = "
        DELETE FROM batches WHERE job = $1 AND NOT EXISTS (SELECT 1 FROM records WHERE job = $1)";

    MARK_COMPACTED = "UPDATE batches SET compacted = true WHERE job = $1";
}
