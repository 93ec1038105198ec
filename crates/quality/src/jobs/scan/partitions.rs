//! Splits the keys of a dataset into the partitions of a scan.

use plimsoll_contract::JobError;
use plimsoll_cursor::scan::Partition;
use plimsoll_runtime::InputReader;

/// Up to `wanted` ranges that cover every key, and differ by at most one row.
pub(super) fn discover(input: &InputReader, wanted: u32) -> Result<Vec<Partition>, JobError> {
    let (size, mut partitions) = (input.size(), Vec::<Partition>::new());
    let count = u64::from(wanted).min(size).max(1);
    for number in 0..count {
        let rows = size / count + u64::from(number < size % count);
        let cursor = partitions.last().and_then(|before| before.through.clone());
        let through = match u32::try_from(rows) {
            Ok(rows) if number + 1 < count => input.skip(cursor.clone(), rows)?,
            _ => None,
        };
        let is_last = through.is_none();
        partitions.push(Partition {
            rows,
            cursor,
            through,
            ..Partition::default()
        });
        if is_last {
            break;
        }
    }
    Ok(partitions)
}
