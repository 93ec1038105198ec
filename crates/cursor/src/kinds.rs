//! The names of the built-in kinds of cursor, and how to tell the kind of an untagged one.
//!
//! A stored cursor normally has the *tags* `$kind` and `$version`, but old stores hold cursors
//! without them. The field names of such a value tell which built-in handler wrote it. The table
//! here describes what old stores hold, so it does not follow later changes to the types.

use serde_json::{Map, Value};

pub(crate) const CDF_INSTANCES: &str = "plimsoll.cdf_instances";
pub(crate) const CDF_RECORDS: &str = "plimsoll.cdf_records";
pub(crate) const CHECK_SYNC: &str = "plimsoll.check_sync";
pub(crate) const FILES: &str = "plimsoll.files";
pub(crate) const JOB_CHECKPOINT: &str = "plimsoll.job_checkpoint";
pub(crate) const LISTENER: &str = "plimsoll.listener";
pub(crate) const MODEL: &str = "plimsoll.model";
pub(crate) const POSTGRES_COLUMN: &str = "plimsoll.postgres_column";
pub(crate) const POSTGRES_REPLICATION: &str = "plimsoll.postgres_replication";
pub(crate) const PULL: &str = "plimsoll.pull";
pub(crate) const PUSH: &str = "plimsoll.push";
pub(crate) const RECORDS: &str = "plimsoll.records";
pub(crate) const SCAN: &str = "plimsoll.scan";
pub(crate) const SENT_CHANGES: &str = "plimsoll.sent_changes";
pub(crate) const STREAMS: &str = "plimsoll.streams";
pub(crate) const WRITTEN_FILE: &str = "plimsoll.written_file";

/// The start of every built-in kind's name.
const RESERVED_PREFIX: &str = "plimsoll.";

const BUILT_IN: [&str; 16] = [
    CDF_INSTANCES,
    CDF_RECORDS,
    CHECK_SYNC,
    FILES,
    JOB_CHECKPOINT,
    LISTENER,
    MODEL,
    POSTGRES_COLUMN,
    POSTGRES_REPLICATION,
    PULL,
    PUSH,
    RECORDS,
    SCAN,
    SENT_CHANGES,
    STREAMS,
    WRITTEN_FILE,
];

/// Each built-in kind, with the names of all the fields of an untagged value. A kind that had two
/// layouts is listed twice.
const UNTAGGED_LAYOUTS: [(&str, &str); 13] = [
    (CDF_INSTANCES, "cursor definition loaded_at query"),
    (CDF_RECORDS, "after records results target"),
    (
        CHECK_SYNC,
        "inputs job_run_id judged_at processed_count tables tracked unswept",
    ),
    (
        FILES,
        "dialect files overwritten pattern reading stamps turns",
    ),
    (
        FILES,
        "applied awaits_rebuild censuses dialect forgotten has_flaws introduced_by overwritten \
         pattern reading settings stamps",
    ),
    (
        LISTENER,
        "checkpoint digests inputs is_tracked job logic newest_ms response runs unswept",
    ),
    (POSTGRES_COLUMN, "high open shape"),
    (POSTGRES_REPLICATION, "position shape slot system"),
    (PULL, "reading watermark"),
    (PULL, "history reading watermark"),
    (PUSH, "reading through"),
    (
        SENT_CHANGES,
        "address dataset generation inputs logic resent schema target",
    ),
    (WRITTEN_FILE, "columns file is_quarantine"),
];

/// The number of hexadecimal digits in a digest.
const DIGEST_LENGTH: usize = 32;

/// Whether a name is reserved for the built-in kinds, and yet is none of them.
pub(crate) fn is_unknown_built_in(kind: &str) -> bool {
    kind.starts_with(RESERVED_PREFIX) && !BUILT_IN.contains(&kind)
}

/// Returns the built-in kind that an untagged object has the fields of.
pub(crate) fn recognize(value: &Value) -> Option<&'static str> {
    let fields = value.as_object()?;
    let kind = kind_with_fields(fields);

    // The cursor of a source with streams is keyed by their names, which may match any layout by
    // chance. So a field that holds a stream's cursor overrides such a match. One stream's cursor
    // is evidence enough: release 0.1.0 left the fields of the node's earlier cursor beside the
    // streams. A file ledger is the exception, because its maps are keyed by column names.
    if kind != Some(FILES) && fields.values().any(is_pull_cursor) {
        return Some(STREAMS);
    }
    kind
}

/// Whether an untagged value is a bare digest, which is what a SQL model stored.
pub(crate) fn looks_like_model_cursor(value: &Value) -> bool {
    let Some(text) = value.as_str() else {
        return false;
    };
    text.len() == DIGEST_LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_pull_cursor(value: &Value) -> bool {
    let Some(fields) = value.as_object() else {
        return false;
    };
    // The `inputs` of a check or a destination could be datasets with the same names as these
    // fields, but their values are numbers.
    kind_with_fields(fields) == Some(PULL) && !fields.values().any(Value::is_number)
}

fn kind_with_fields(fields: &Map<String, Value>) -> Option<&'static str> {
    for (kind, names) in UNTAGGED_LAYOUTS {
        let has_same_count = names.split(' ').count() == fields.len();
        if has_same_count && names.split(' ').all(|name| fields.contains_key(name)) {
            return Some(kind);
        }
    }
    None
}
