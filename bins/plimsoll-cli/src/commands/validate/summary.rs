//! A validation report for people: each broken rule, with a few of the nodes that break it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use plimsoll::operations::validate::Validation;
use plimsoll::rdf::TermRef;
use plimsoll::shacl::{Prefixes, Report, Rule, Severity, ValidationResult};

use crate::output::Output;
use crate::output::text::{self, counted, printable};

/// The number of results that are shown for a rule, and of details for a result.
const MAX_EXAMPLES: usize = 3;
/// A longer term is cut off.
const MAX_TERM_CHARS: usize = 120;
const INDENT: &str = "    ";

pub(super) fn write_report(validation: &Validation, out: &mut Output) -> io::Result<()> {
    let report = &validation.report;
    let groups = group_by_rule(report);
    for results in &groups {
        write_group(results, &validation.prefixes, out)?;
    }

    let verdict = if report.conforms() {
        "Conforms"
    } else {
        "Does not conform"
    };
    let found = if groups.is_empty() {
        "no results".to_owned()
    } else {
        let results = counted(report.results().len() as u64, "result");
        format!("{results} under {}", counted(groups.len() as u64, "rule"))
    };
    let node_count: usize = report.focus_node_counts().map(|(_, count)| count).sum();
    let nodes = counted(node_count as u64, "focus node");
    let triples = counted(validation.triple_count as u64, "triple");
    writeln!(out, "{verdict}: {found}. Checked {nodes} in {triples}.")
}

/// Returns the results of each broken rule: the most severe rule first, and then the one with the
/// most results. No group is empty.
fn group_by_rule(report: &Report) -> Vec<Vec<&ValidationResult>> {
    let mut by_rule: BTreeMap<usize, Vec<&ValidationResult>> = BTreeMap::new();
    for result in report.results() {
        let group = by_rule.entry(result.rule().number()).or_default();
        group.push(result);
    }
    let mut groups: Vec<_> = by_rule.into_values().collect();
    groups.sort_by_key(|results| {
        let rank = severity_rank(results[0].rule().severity());
        Reverse((rank, results.len()))
    });
    groups
}

/// Returns a number that is larger for a more serious severity.
fn severity_rank(severity: &Severity) -> usize {
    let levels = [Severity::Violation, Severity::Warning, Severity::Info];
    let reached = levels.iter().filter(|level| severity.is_at_least(level));
    reached.count()
}

/// Writes the results of one rule.
fn write_group(
    results: &[&ValidationResult],
    prefixes: &Prefixes,
    out: &mut Output,
) -> io::Result<()> {
    let heading = describe_rule(results[0].rule(), results.len(), prefixes);
    writeln!(out, "{}", printable(&heading))?;

    for result in results.iter().take(MAX_EXAMPLES) {
        writeln!(out, "{INDENT}{}", describe_result(result, prefixes))?;
        write_details(result, &INDENT.repeat(2), prefixes, out)?;
    }
    if results.len() > MAX_EXAMPLES {
        let remaining = text::number((results.len() - MAX_EXAMPLES) as u64);
        writeln!(out, "{INDENT}and {remaining} more")?;
    }
    writeln!(out)
}

fn describe_rule(rule: &Rule, result_count: usize, prefixes: &Prefixes) -> String {
    let name = match rule.name() {
        Some(name) => format!("{name}: "),
        None => String::new(),
    };
    let subject = match rule.path() {
        Some(path) => path.shorten(prefixes),
        None => prefixes.shorten(rule.shape()),
    };
    let component = rule.component_name();
    format!(
        "{}: {name}{subject} {} ({}, {})",
        rule.severity(),
        rule.description(),
        component.trim_end_matches("ConstraintComponent"),
        counted(result_count as u64, "result")
    )
}

/// Writes the results of nested shapes that explain `result`, and theirs in turn.
fn write_details(
    result: &ValidationResult,
    indent: &str,
    prefixes: &Prefixes,
    out: &mut Output,
) -> io::Result<()> {
    for detail in result.details().iter().take(MAX_EXAMPLES) {
        let mut subject = abbreviate(detail.focus_node(), prefixes);
        if let Some(path) = detail.path() {
            subject += &format!(" {}", path.shorten(prefixes));
        }
        let line = format!("because {subject}: {}", detail.message());
        writeln!(out, "{indent}{}", printable(&line))?;
        write_details(detail, &format!("{indent}{INDENT}"), prefixes, out)?;
    }
    Ok(())
}

/// Writes a result's focus node, and whatever else its rule does not already say.
pub(super) fn describe_result(result: &ValidationResult, prefixes: &Prefixes) -> String {
    let mut parts = vec![abbreviate(result.focus_node(), prefixes)];
    if let Some(path) = result.path()
        && Some(path) != result.rule().path()
    {
        parts.push(path.shorten(prefixes));
    }
    // In a node shape the value is the focus node itself.
    if let Some(value) = result.value()
        && (value != result.focus_node() || result.path().is_some())
    {
        parts.push(abbreviate(value, prefixes));
    }
    let has_custom_message = !result.messages().is_empty();
    if has_custom_message {
        parts.push(result.message().to_owned());
    }
    printable(&parts.join("  "))
}

fn abbreviate(term: TermRef<'_>, prefixes: &Prefixes) -> String {
    let mut text = prefixes.shorten(term);
    if let Some((end, _)) = text.char_indices().nth(MAX_TERM_CHARS) {
        text.truncate(end);
        text.push('…');
    }
    text
}
