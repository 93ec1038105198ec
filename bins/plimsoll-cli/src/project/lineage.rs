//! `records --lineage`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::{Result, ensure};
use plimsoll::store::{RecordQuery, StoredRecord};
use serde_json::{Value, json};

use super::Opened;
use super::records::{field, read, record_json, text};
use crate::output::{self, Format, Out, printable};

/// Deeper causes are drawn at this depth.
const MAX_INDENT: usize = 40;

fn causes(stored: &StoredRecord) -> Vec<&str> {
    field(stored, "causedBy")
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|own| own["externalId"].as_str())
        .collect()
}

pub(super) fn show(opened: &Opened, id: &str, format: Format, out: &mut Out) -> Result<()> {
    let (mut found, mut order, mut asked, mut query) =
        (BTreeMap::new(), Vec::new(), BTreeSet::from([id.to_owned()]), RecordQuery::default());
    query.external_ids = vec![id.into()];
    while !query.external_ids.is_empty() {
        let level = read(opened, query.clone()).collect::<Result<Vec<_>>>()?;
        query.external_ids =
            level.iter().flat_map(causes).map(String::from).filter(|id| asked.insert(id.clone())).collect();
        order.extend(level.iter().map(record_json));
        found.extend(level.into_iter().map(|stored| (stored.record.external_id.clone(), stored)));
    }
    ensure!(found.contains_key(id), "there is no record `{id}`; `plimsoll records` lists them");
    if format == Format::Json {
        return output::json(
            out,
            &json!({ "items": order, "missing": Vec::from_iter(asked.iter().filter(|&id| !found.contains_key(id))) }),
        );
    }
    let (mut waiting, mut drawn) = (vec![(id, String::new(), "")], BTreeSet::new());
    while let Some((id, indent, branch)) = waiting.pop() {
        let (stored, is_new) = (found.get(id), drawn.insert(id));
        let about = |stored| {
            ["ruleId", "resultType", "resultValue", "focusNode"]
                .map(|name| field(stored, name))
                .into_iter()
                .filter(|own| **own != Value::Null)
                .map(text)
                .collect::<Vec<_>>()
                .join("  ")
        };
        let remark = stored.map_or("(not in this store)".into(), |stored| {
            if is_new { about(stored) } else { "(above)".into() }
        });
        writeln!(out, "{indent}{branch}{}  {}", printable(id), printable(&remark))?;
        let step = if branch.is_empty() || indent.chars().count() >= 3 * MAX_INDENT {
            ""
        } else if branch.starts_with('└') {
            "   "
        } else {
            "│  "
        };
        let below = stored.filter(|_| is_new).map(causes).unwrap_or_default().into_iter().rev().enumerate();
        waiting.extend(
            below.map(|(n, cause)| (cause, format!("{indent}{step}"), if n == 0 { "└─ " } else { "├─ " })),
        );
    }
    Ok(())
}
