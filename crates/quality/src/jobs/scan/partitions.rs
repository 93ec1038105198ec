//! Splits the keys of a dataset into the partitions of a scan.

use plimsoll_contract::JobError;
use plimsoll_cursor::scan::Partition;
use plimsoll_handler::InputReader;

/// Returns up to `wanted` ranges that cover every key, and differ in size by at most one row.
pub(super) fn split_into_partitions(
    input: &InputReader,
    wanted: u32,
) -> Result<Vec<Partition>, JobError> {
    let row_count = input.size();
    let count = u64::from(wanted).min(row_count).max(1);
    let mut partitions = Vec::new();
    let mut after = None;
    for number in 0..count {
        // If the rows do not divide evenly, each of the first partitions takes one more.
        let rows = row_count / count + u64::from(number < row_count % count);
        // The last partition has no upper bound.
        let through = match u32::try_from(rows) {
            Ok(rows) if number + 1 < count => input.key_after(after.clone(), rows)?,
            _ => None,
        };
        partitions.push(Partition {
            rows,
            cursor: after,
            through: through.clone(),
            ..Partition::default()
        });
        if through.is_none() {
            break;
        }
        after = through;
    }
    Ok(partitions)
}
