//! Replaces what differs from run to run with placeholders such as `<time>`.
//!
//! The binary reads the real clock. So the scenarios' data is dated 2021 or 2099, and any time
//! between those years is taken to have come from the clock. All other times are pinned.

use std::path::Path;

use regex::Regex;
use serde_json::Value;

/// Patterns of text, each with its placeholder. They apply in this order.
const VOLATILE_TEXT: [(&str, &str); 6] = [
    (
        r"20(2[2-9]|[3-8]\d)-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z",
        "<time>",
    ),
    (
        r"20(2[2-9]|[3-8]\d)-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?\+00:00",
        "<time>+00:00",
    ),
    (r"(\b|_)(1[7-9]|[23]\d)\d{14}\b", "${1}<microseconds>"),
    (r"(\b|_)(1[7-9]|[23]\d)\d{11}\b", "${1}<milliseconds>"),
    (r"(\b|_)(1[7-9]|[23]\d)\d{8}\b", "${1}<seconds>"),
    (r"127\.0\.0\.1:\d+", "<address>"),
];

/// Rewrites JSON so that every run of a scenario gives the same.
pub(super) struct Normalizer {
    replacements: Vec<(Regex, &'static str)>,
    masks: Vec<Regex>,
}

impl Normalizer {
    /// Makes a normalizer for a scenario that runs in `folder`.
    pub(super) fn new(folder: &Path) -> Self {
        let mut replacements = Vec::new();
        for spelling in [folder.canonicalize().unwrap(), folder.to_owned()] {
            let pattern = regex::escape(spelling.to_str().unwrap());
            replacements.push((Regex::new(&pattern).unwrap(), "<project>"));
        }
        for (pattern, placeholder) in VOLATILE_TEXT {
            replacements.push((Regex::new(pattern).unwrap(), placeholder));
        }
        Self {
            replacements,
            masks: Vec::new(),
        }
    }

    /// Hides each value whose path ends in a match of `pattern`, and keeps only its type.
    ///
    /// A path is the keys and indexes that lead to the value, each after a `/`.
    pub(super) fn mask(&mut self, pattern: &str) {
        self.masks
            .push(Regex::new(&format!("/({pattern})$")).unwrap());
    }

    /// Returns the normalized form of the value at `path`.
    pub(super) fn normalize(&self, path: &str, value: &Value) -> Value {
        if self.masks.iter().any(|mask| mask.is_match(path)) {
            return type_placeholder(value);
        }
        match value {
            Value::Null | Value::Bool(_) => value.clone(),
            Value::Number(number) => {
                let digits = number.to_string();
                let normalized = self.normalize_text(&digits);
                if number.is_f64() || normalized == digits {
                    value.clone()
                } else {
                    format!("{normalized} as a number").into()
                }
            }
            Value::String(text) => self.normalize_text(text).into(),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| self.normalize(&format!("{path}/{index}"), item))
                .collect(),
            Value::Object(members) => members
                .iter()
                .map(|(key, member)| {
                    let member = self.normalize(&format!("{path}/{key}"), member);
                    (self.normalize_text(key), member)
                })
                .collect(),
        }
    }

    fn normalize_text(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (pattern, placeholder) in &self.replacements {
            text = pattern.replace_all(&text, *placeholder).into_owned();
        }
        text
    }
}

/// Returns a placeholder that names the type of a value. A null stays as it is.
pub(super) fn type_placeholder(value: &Value) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Bool(_) => "<a boolean>".into(),
        Value::Number(_) => "<a number>".into(),
        Value::String(_) => "<a string>".into(),
        Value::Array(_) => "<an array>".into(),
        Value::Object(_) => "<an object>".into(),
    }
}
