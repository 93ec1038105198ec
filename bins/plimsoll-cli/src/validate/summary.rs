//! The report for people: each broken rule, with a few of the nodes that break it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use plimsoll::shacl::{Prefixes, Report, Severity, ValidationResult};

use crate::output::{Out, counted, printable};

const SAMPLES: usize = 3;
const LONGEST_TERM: usize = 120;

pub(super) fn write(
    out: &mut Out,
    report: &Report,
    prefixes: &Prefixes,
    triples: usize,
) -> io::Result<()> {
    let mut by_rule: BTreeMap<usize, Vec<&ValidationResult>> = BTreeMap::new();
    for result in report.results() {
        by_rule
            .entry(result.rule().number())
            .or_default()
            .push(result);
    }
    let mut groups: Vec<_> = by_rule.into_values().collect();
    groups.sort_by_key(|results| {
        let severity = results[0].rule().severity();
        Reverse((
            [Severity::Violation, Severity::Warning, Severity::Info]
                .map(|level| severity.is_at_least(&level)),
            results.len(),
        ))
    });
    for results in &groups {
        let rule = results[0].rule();
        let name = rule
            .name()
            .map(|name| format!("{name}: "))
            .unwrap_or_default();
        let about = rule.path().map_or_else(
            || prefixes.shorten(rule.shape()),
            |path| path.shorten(prefixes),
        );
        let component = rule
            .component_name()
            .trim_end_matches("ConstraintComponent");
        let heading = format!(
            "{}: {name}{about} {} ({component}, {})",
            rule.severity(),
            rule.description(),
            counted(results.len() as u64, "result")
        );
        writeln!(out, "{}", printable(&heading))?;
        for result in results.iter().take(SAMPLES) {
            writeln!(out, "    {}", sample(result, prefixes))?;
            write_details(out, result, prefixes, 2)?;
        }
        if results.len() > SAMPLES {
            writeln!(
                out,
                "    and {} more",
                indicatif::HumanCount((results.len() - SAMPLES) as u64)
            )?;
        }
        writeln!(out)?;
    }
    let checked = report.checked().map(|(_, count)| count).sum();
    let [results, rules, nodes, triples] = [
        (report.results().len(), "result"),
        (groups.len(), "rule"),
        (checked, "focus node"),
        (triples, "triple"),
    ]
    .map(|(count, noun)| counted(count as u64, noun));
    let found = if groups.is_empty() {
        "no results".into()
    } else {
        format!("{results} under {rules}")
    };
    writeln!(
        out,
        "{}: {found}. Checked {nodes} in {triples}.",
        if report.conforms() {
            "Conforms"
        } else {
            "Does not conform"
        }
    )
}

fn write_details(
    out: &mut Out,
    result: &ValidationResult,
    prefixes: &Prefixes,
    depth: usize,
) -> io::Result<()> {
    for detail in result.details().iter().take(SAMPLES) {
        let path = detail
            .path()
            .map(|path| format!(" {}", path.shorten(prefixes)))
            .unwrap_or_default();
        let line = format!(
            "because {}{path}: {}",
            shorten(detail.focus_node(), prefixes),
            detail.message()
        );
        writeln!(out, "{}{}", "    ".repeat(depth), printable(&line))?;
        write_details(out, detail, prefixes, depth + 1)?;
    }
    Ok(())
}

/// The node, and whatever sets this result apart from its rule.
pub(super) fn sample(result: &ValidationResult, prefixes: &Prefixes) -> String {
    let path = result
        .path()
        .filter(|&path| Some(path) != result.rule().path())
        .map(|path| path.shorten(prefixes));
    let value = result
        .value()
        .filter(|&value| value != result.focus_node() || result.path().is_some())
        .map(|value| shorten(value, prefixes));
    let message = (!result.messages().is_empty()).then(|| result.message().to_owned());
    printable(
        &[
            Some(shorten(result.focus_node(), prefixes)),
            path,
            value,
            message,
        ]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("  "),
    )
}

fn shorten(term: plimsoll::rdf::TermRef<'_>, prefixes: &Prefixes) -> String {
    let text = prefixes.shorten(term);
    text.char_indices()
        .nth(LONGEST_TERM)
        .map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
}
