//! Helpers that several of the test modules share.

use std::io::Write;
use std::ops::Range;

use flate2::Compression;
use flate2::write::GzEncoder;
use plimsoll_harness::Scratch;
use plimsoll_harness::http::Request;

/// The options of a source that applies files of changes.
pub(crate) const CHANGES: &str = "file: 'in*.csv', mode: changes, key: id";

/// Steps for a project from [`plimsoll_harness::copying`] whose source is held.
pub(crate) trait HeldSource {
    /// Runs twice, and returns why the source is held. Asserts that the export stays as it was.
    fn source_hold(&self) -> String;

    /// Confirms the source's hold.
    fn confirm_source(&self) -> &Self;
}

impl HeldSource for Scratch {
    #[track_caller]
    fn source_hold(&self) -> String {
        let export_before = self.read("out/copy.csv");
        let reason = self.error();
        assert_eq!(self.error(), reason);

        let state = self.store().node("rows").unwrap();
        assert!(state.held_deletions().is_some(), "{reason}");
        assert_eq!(self.read("out/copy.csv"), export_before);
        reason
    }

    fn confirm_source(&self) -> &Self {
        self.confirm("rows")
    }
}

pub(crate) fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Returns a file's text: the header and then the rows, each on a line.
pub(crate) fn table_text(header: &str, rows: impl Iterator<Item = String>) -> String {
    let mut text = format!("{header}\n");
    for row in rows {
        text.push_str(&row);
        text.push('\n');
    }
    text
}

/// Returns ids such as `k07`, which sort as their numbers do.
pub(crate) fn ids(range: Range<usize>) -> Vec<String> {
    range.map(|number| format!("k{number:02}")).collect()
}

/// Returns the value of a request's query parameter, which must be a number if it is there.
pub(crate) fn query_number(request: &Request, name: &str) -> Option<usize> {
    request.query.get(name).map(|text| text.parse().unwrap())
}

/// Returns the rule of each finding of the check `quality`.
pub(crate) fn failed_rules(scratch: &Scratch) -> Vec<String> {
    let findings = scratch.findings("quality").into_iter();
    findings.map(|(_, finding)| finding.rule).collect()
}
