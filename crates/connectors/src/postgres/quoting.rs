//! Quotes names and values for use in the text of a PostgreSQL statement.

pub(super) fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Quotes each name, and joins them with commas.
pub(super) fn identifier_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = names
        .into_iter()
        .map(|name| quote_identifier(name.as_ref()));
    comma_list(quoted)
}

/// Quotes a string so that it means the same whatever `standard_conforming_strings` is set to.
pub(super) fn quote_literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

pub(super) fn comma_list(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    items.join(", ")
}
