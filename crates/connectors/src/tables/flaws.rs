//! Which flaws stand after a job. A flaw goes only when its own row, or what it came from, has been read
//! again.

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{ErrorCode, JobError, MalformedKind, MalformedRow};

use super::Rows;

/// Past this a table is not dirty but wrong.
pub(super) const MAX_MALFORMED: usize = 1000;
/// Flaws are part of the schema, which every reader of the dataset loads.
const MAX_STANDING: usize = 100_000;

/// Fails the job if more flaws would stand than a dataset can have.
pub(super) fn check_count(flaws: &[MalformedRow]) -> Result<(), JobError> {
    match flaws.last() {
        Some(last) if flaws.len() > MAX_STANDING => Err(JobError::permanent(format!(
            "{}: {}; more than {MAX_STANDING} rows are malformed or have a bad key, so check the option \
             `key`",
            last.place(),
            last.cause
        ))),
        _ => Ok(()),
    }
}

/// Adds to the breaker's hold which rows were left out, since that may be why so many would be deleted.
pub(super) fn explain_hold(error: JobError, flaws: &[MalformedRow]) -> JobError {
    if !matches!(error.code(), Some(ErrorCode::Held(_))) {
        return error;
    }
    let kinds = [
        (MalformedKind::RepeatedKey, "a repeated key"),
        (MalformedKind::MissingKey, "a missing key"),
        (MalformedKind::Malformed, "being malformed"),
    ];
    kinds.into_iter().fold(error, |error, (kind, fault)| {
        let mut of_kind = flaws.iter().filter(|flaw| flaw.kind == kind);
        let Some(first) = of_kind.next() else {
            return error;
        };
        let rows = match of_kind.count() {
            0 => "1 row is".into(),
            more => format!("{} rows are", more + 1),
        };
        error.reworded(|hold| {
            format!(
                "{hold}. {rows} left out for {fault} ({}: {})",
                first.place(),
                first.cause
            )
        })
    })
}

impl Rows<'_> {
    /// Drops the flaws that the latest table mends. The job's flaws from `first_new` on are that table's.
    pub(super) fn drop_mended_flaws(&mut self, first_new: usize) {
        let Some(name) = self.names.last() else {
            return;
        };
        let table = self.names.len() as u32 - 1;
        if self.is_snapshot() {
            self.old_flaws.retain(|flaw| flaw.file != *name);
            return;
        }
        let is_mended = |flaw: &MalformedRow| {
            let is_same_origin = flaw.file == *name;
            let is_replaced = flaw
                .key
                .as_ref()
                .is_some_and(|key| self.keys.table_of(key) == Some(table));
            let is_fetched_again = self
                .window
                .zip(flaw.window)
                .is_some_and(|(now, then)| now.covers(&then));
            is_replaced && (is_same_origin || self.tables_share_keys)
                || is_same_origin && is_fetched_again
        };
        self.old_flaws.retain(|flaw| !is_mended(flaw));
        let new = self.flaws.split_off(first_new);
        self.flaws.retain(|flaw| !is_mended(flaw));
        self.flaws.extend(new);
    }

    /// The flaws that stand: the old ones that nothing has mended, and then the new ones.
    pub(crate) fn take_flaws(&mut self) -> Vec<MalformedRow> {
        let mut standing = std::mem::take(&mut self.old_flaws);
        let mut new = std::mem::take(&mut self.flaws);
        self.outcome.warnings.extend(warnings(&new));

        // Windows of time overlap, so a bad record may come in several jobs.
        let known = HashSet::from_iter(
            standing
                .iter()
                .map(|flaw| (&flaw.file, &flaw.text, flaw.kind)),
        );
        new.retain(|flaw| {
            flaw.kind == MalformedKind::RepeatedKey
                || !known.contains(&(&flaw.file, &flaw.text, flaw.kind))
        });

        let mut next_ordinals: HashMap<(String, u64), u32> = HashMap::default();
        for flaw in &standing {
            let next = next_ordinals
                .entry((flaw.file.clone(), flaw.line))
                .or_default();
            *next = (*next).max(flaw.ordinal + 1);
        }
        for mut flaw in new {
            let next = next_ordinals
                .entry((flaw.file.clone(), flaw.line))
                .or_default();
            flaw.ordinal = *next;
            *next += 1;
            standing.push(flaw);
        }
        standing
    }
}

/// One for each kind of flaw.
fn warnings(flaws: &[MalformedRow]) -> impl Iterator<Item = String> {
    [
        MalformedKind::Malformed,
        MalformedKind::MissingKey,
        MalformedKind::RepeatedKey,
    ]
    .into_iter()
    .filter_map(|kind| {
        let mut of_kind = flaws.iter().filter(|flaw| flaw.kind == kind);
        let first = of_kind.next()?;
        let fate = if kind == MalformedKind::Malformed {
            "malformed and left out"
        } else {
            "left out"
        };
        let more = match of_kind.count() {
            0 => String::new(),
            count => format!(", as are {count} more"),
        };
        Some(format!(
            "{}: {}; the row is {fate}{more}",
            first.place(),
            first.cause
        ))
    })
}
