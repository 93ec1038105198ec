//! Finds what identifies a table's rows, and which columns refer to other tables.

use foldhash::HashSet;
use plimsoll::contract::{ColumnType, fold_name};

use super::profile::{Profile, Reference, Table};

/// A key is sought among so many of the likeliest columns, and has at most so many.
const CANDIDATES: usize = 12;
const WIDEST: usize = 4;
/// Of a hundred distinct values, so many must be found: with the name as a hint, and without.
const SHARES: [usize; 2] = [50, 80];

pub(super) fn singular(name: &str) -> String {
    let stem = name.strip_suffix("ies").map(|stem| format!("{stem}y"));
    let plain = || {
        ["sses", "xes", "ches", "shes"]
            .iter()
            .find(|&end| name.ends_with(end))
            .map_or(
                name.strip_suffix('s').filter(|own| !own.ends_with('s')),
                |_| name.strip_suffix("es"),
            )
    };
    stem.unwrap_or_else(|| plain().unwrap_or(name).into())
}

/// Whether it is called `id`, or after its table.
fn is_own_id(table: &Table, column: &Profile) -> bool {
    let (name, own) = (fold_name(&column.name), fold_name(&singular(&table.name)));
    ["id", "key", "uuid"].contains(&name.as_str())
        || name
            .strip_prefix(&own)
            .is_some_and(|rest| ["id", "key", "no", "number", "code"].contains(&rest))
}

/// The column that is meant to identify its rows, even if it has a few repeats.
pub(super) fn identifier(table: &Table) -> Option<usize> {
    let is_whole = |own: &Profile| own.values.len() == table.rows;
    let named = table
        .columns
        .iter()
        .position(|own| is_own_id(table, own) && own.values.len() * 2 > table.rows);
    let is_label = |(at, own): &(usize, &Profile)| {
        is_whole(own)
            && (own.kind == ColumnType::Text
                || *at == 0 && own.kind != ColumnType::Decimal && own.kind != ColumnType::Float)
    };
    match table.key[..] {
        [only] => Some(only),
        [] => named.or_else(|| {
            table
                .columns
                .iter()
                .enumerate()
                .find(is_label)
                .map(|(at, _)| at)
        }),
        _ => None,
    }
}

pub(super) fn find_references(tables: &mut [Table]) {
    let targets = Vec::from_iter(
        tables
            .iter()
            .enumerate()
            .filter_map(|(at, table)| Some((at, identifier(table)?))),
    );
    for at in 0..tables.len() {
        let table = &tables[at];
        let best = |(place, column): (usize, &Profile)| {
            let score = |&(other, key): &(usize, usize)| {
                let (target, name) = (&tables[other].columns[key], fold_name(&column.name));
                let (key_name, table_name) = (
                    fold_name(&target.name),
                    fold_name(&singular(&tables[other].name)),
                );
                let is_named = name == key_name && name != "id" && other != at
                    || [&key_name, "id", "key", "code", "no", ""]
                        .iter()
                        .any(|end| name.ends_with(&format!("{table_name}{end}")));
                let found = column
                    .values
                    .keys()
                    .filter(|&value| target.values.contains_key(value))
                    .count();
                // Small numbers are in any list of ids, and a sample need not have any value.
                let is_likely = match (
                    is_named,
                    tables[other].table.is_some() && tables[other].rows >= 10_000,
                ) {
                    (true, true) => column.kind == target.kind,
                    (true, false) => found > 0 && found * 100 >= column.values.len() * SHARES[0],
                    (false, _) => {
                        column.kind == ColumnType::Text
                            && found > 1
                            && found * 100 >= column.values.len() * SHARES[1]
                    }
                };
                let is_itself = identifier(table) == Some(place)
                    && (other >= at || !is_named || name == key_name && is_own_id(table, column));
                (is_likely && !is_itself).then_some((is_named, found, (other, key)))
            };
            let (_, found, to) = targets
                .iter()
                .filter_map(score)
                .max()
                .filter(|_| table.references.iter().all(|own| own.column != place))?;
            Some(Reference {
                column: place,
                to,
                reason: format!("{found} of its {} values are there", column.values.len()),
            })
        };
        let found = Vec::from_iter(table.columns.iter().enumerate().filter_map(best));
        tables[at].references.extend(found);
    }
}

/// The references must have been found.
pub(super) fn find_key(table: &mut Table) {
    let is_unique = |key: &[usize]| {
        let mut seen = HashSet::default();
        key.iter().all(|&at| table.columns[at].missing == 0)
            && (0..table.rows).all(|row| {
                seen.insert(key.iter().fold(0_u128, |all, &at| {
                    all << 32 | u128::from(table.columns[at].codes[row])
                }))
            })
    };
    let likelihood = |&at: &usize| {
        let own = &table.columns[at];
        let is_named = [
            "id",
            "key",
            "no",
            "number",
            "code",
            "line",
            &fold_name(&singular(&table.name)),
        ]
        .iter()
        .any(|end| fold_name(&own.name).ends_with(end));
        let is_time = matches!(own.kind, ColumnType::Date | ColumnType::Timestamp);
        (
            !(is_named || is_time || table.references.iter().any(|own| own.column == at)),
            own.kind != ColumnType::Text,
        )
    };
    let mut candidates = Vec::from_iter((0..table.columns.len()).filter(|&at| {
        table.columns[at].missing == 0
            && !matches!(
                table.columns[at].kind,
                ColumnType::Decimal | ColumnType::Float | ColumnType::Json
            )
    }));
    candidates.sort_by_key(likelihood);
    candidates.truncate(CANDIDATES);
    // The likeliest columns first, however many it takes of them.
    let unlikely = |key: &Vec<usize>| key.iter().filter(|at| likelihood(at).0).count();
    let mut keys = Vec::from_iter(
        (1..1_usize << candidates.len())
            .filter(|set| set.count_ones() as usize <= WIDEST)
            .map(|set| {
                Vec::from_iter(
                    (0..candidates.len())
                        .filter(|bit| set >> bit & 1 == 1)
                        .map(|bit| candidates[bit]),
                )
            }),
    );
    keys.sort_by_key(|key| (unlikely(key), key.len()));
    let key = match identifier(table) {
        _ if !table.key.is_empty() => return,
        Some(only) => Some(vec![only]).filter(|key| is_unique(key)),
        None => keys.into_iter().find(|key| is_unique(key)),
    };
    table.key = key.unwrap_or_default();
    table.key.sort_unstable();
    if table.key.is_empty() && table.table.is_some() {
        table
            .notes
            .push("nothing identifies its rows, so it is paused until you give it a `key`".into());
    }
}
