//! Draws a record's lineage as a tree, with the causes of each record under it.
//!
//! A record that causes several others has its causes drawn only the first time.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use plimsoll::operations::{Lineage, RecordReport};

use crate::output::Output;
use crate::output::text::printable;

/// Causes below this many levels are not indented any further.
const MAX_INDENT_LEVELS: usize = 40;
/// The number of characters that each level adds to the indent.
const LEVEL_WIDTH: usize = 3;

/// The properties that describe a record on its line.
const SHOWN_PROPERTIES: [&str; 4] = ["ruleId", "resultType", "resultValue", "focusNode"];

/// A line of the tree that is yet to be drawn.
struct Branch<'a> {
    record_id: &'a str,
    indent: String,
    position: Position,
}

/// Where a record stands among the causes of its parent.
#[derive(Clone, Copy)]
enum Position {
    Root,
    NotLast,
    Last,
}

/// Draws the tree under the record `root_id`.
pub(super) fn write_tree(root_id: &str, lineage: &Lineage, out: &mut Output) -> io::Result<()> {
    let records: BTreeMap<&str, &RecordReport> = lineage
        .items
        .iter()
        .map(|record| (record.external_id.as_str(), record))
        .collect();
    let mut drawn_ids = BTreeSet::new();
    // A chain of causes can be very long, so this keeps a stack and does not recurse.
    let mut stack = vec![Branch {
        record_id: root_id,
        indent: String::new(),
        position: Position::Root,
    }];

    while let Some(branch) = stack.pop() {
        let Some(record) = records.get(branch.record_id) else {
            branch.write("(not in this store)", out)?;
            continue;
        };
        if !drawn_ids.insert(branch.record_id) {
            branch.write("(above)", out)?;
            continue;
        }
        branch.write(&describe(record), out)?;

        // The last cause is pushed first, so that it is drawn last.
        let mut position = Position::Last;
        for cause in record.causes().rev() {
            stack.push(Branch {
                record_id: cause,
                indent: branch.indent_of_causes(),
                position,
            });
            position = Position::NotLast;
        }
    }
    Ok(())
}

impl Branch<'_> {
    fn write(&self, description: &str, out: &mut Output) -> io::Result<()> {
        let connector = match self.position {
            Position::Root => "",
            Position::NotLast => "├─ ",
            Position::Last => "└─ ",
        };
        let id = printable(self.record_id);
        let description = printable(description);
        writeln!(out, "{}{connector}{id}  {description}", self.indent)
    }

    fn indent_of_causes(&self) -> String {
        if self.indent.chars().count() >= MAX_INDENT_LEVELS * LEVEL_WIDTH {
            return self.indent.clone();
        }
        let level = match self.position {
            Position::Root => "",
            Position::NotLast => "│  ",
            Position::Last => "   ",
        };
        format!("{}{level}", self.indent)
    }
}

fn describe(record: &RecordReport) -> String {
    let values: Vec<&str> = SHOWN_PROPERTIES
        .into_iter()
        .filter_map(|name| record.properties.get(name)?.as_str())
        .collect();
    values.join("  ")
}
