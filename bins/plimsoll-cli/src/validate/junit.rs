//! The report as JUnit XML: a test case for each shape that had focus nodes.

use std::collections::HashMap;
use std::io::{self, Write};

use plimsoll::shacl::{Prefixes, Report, Severity, ValidationResult};

use super::summary::sample;
use crate::output::{Out, counted, printable};

pub(super) fn write(
    out: &mut Out,
    report: &Report,
    prefixes: &Prefixes,
    threshold: &Severity,
) -> io::Result<()> {
    // By shape: the results that fail, and the others.
    let mut by_shape: HashMap<_, [Vec<&ValidationResult>; 2]> = HashMap::new();
    for result in report.results() {
        by_shape.entry(result.targeting_shape()).or_default()
            [usize::from(!result.rule().severity().is_at_least(threshold))]
        .push(result);
    }
    let shapes: Vec<_> = report.checked().filter(|&(_, nodes)| nodes > 0).collect();
    let counts = format!(
        r#"tests="{}" failures="{}" errors="0""#,
        shapes.len(),
        by_shape
            .values()
            .filter(|[failing, _]| !failing.is_empty())
            .count()
    );
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(
        out,
        "<testsuites {counts}>\n  <testsuite name=\"SHACL\" {counts}>"
    )?;
    for (shape, _) in shapes {
        writeln!(
            out,
            r#"    <testcase classname="SHACL" name="{}">"#,
            escape(&prefixes.shorten(shape))
        )?;
        let [failing, others] = by_shape.remove(&shape).unwrap_or_default();
        let attributes = format!(r#" message="{}""#, counted(failing.len() as u64, "result"));
        for (element, attributes, results) in [
            ("failure", attributes.as_str(), failing),
            ("system-out", "", others),
        ] {
            if !results.is_empty() {
                writeln!(out, "      <{element}{attributes}>")?;
                results
                    .into_iter()
                    .try_for_each(|result| writeln!(out, "{}", escape(&line(result, prefixes))))?;
                writeln!(out, "      </{element}>")?;
            }
        }
        writeln!(out, "    </testcase>")?;
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}

fn line(result: &ValidationResult, prefixes: &Prefixes) -> String {
    let rule = result.rule();
    let path = rule
        .path()
        .map(|path| path.shorten(prefixes) + " ")
        .unwrap_or_default();
    format!(
        "{}: {path}{}: {}",
        rule.severity(),
        rule.description(),
        sample(result, prefixes)
    )
}

/// XML has no way to write most control characters, or the two non-characters.
fn escape(text: &str) -> String {
    let text = printable(text).replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}");
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
