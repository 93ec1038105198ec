//! `records --lineage`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::Result;
use plimsoll::operations::{Lineage, RecordReport};

use super::Opened;
use crate::output::{self, Format, Out, printable};

/// Deeper causes are drawn at this depth.
const MAX_INDENT: usize = 40;

pub(super) fn show(opened: &Opened, id: &str, format: Format, out: &mut Out) -> Result<()> {
    let lineage = Lineage::of(opened.existing_store()?.as_deref(), id)?;
    if format == Format::Json {
        return output::json(out, &lineage);
    }
    let found = BTreeMap::from_iter(
        lineage
            .items
            .iter()
            .map(|item| (item.external_id.as_str(), item)),
    );
    let (mut waiting, mut drawn) = (vec![(id, String::new(), "")], BTreeSet::new());
    while let Some((id, indent, branch)) = waiting.pop() {
        let (stored, is_new) = (found.get(id).copied(), drawn.insert(id));
        let about = |own: &RecordReport| {
            let fields = ["ruleId", "resultType", "resultValue", "focusNode"].into_iter();
            Vec::from_iter(fields.filter_map(|name| own.properties.get(name)?.as_str())).join("  ")
        };
        let remark = stored.map_or("(not in this store)".into(), |stored| {
            if is_new {
                about(stored)
            } else {
                "(above)".into()
            }
        });
        writeln!(
            out,
            "{indent}{branch}{}  {}",
            printable(id),
            printable(&remark)
        )?;
        let step = if branch.is_empty() || indent.chars().count() >= 3 * MAX_INDENT {
            ""
        } else if branch.starts_with('└') {
            "   "
        } else {
            "│  "
        };
        let below = stored
            .filter(|_| is_new)
            .into_iter()
            .flat_map(RecordReport::causes)
            .rev()
            .enumerate();
        waiting.extend(below.map(|(n, cause)| {
            (
                cause,
                format!("{indent}{step}"),
                if n == 0 { "└─ " } else { "├─ " },
            )
        }));
    }
    Ok(())
}
