//! Writes YAML values.
//!
//! The project file is put together as text, because a serializer cannot write its comments.

/// Writes a string, in quotes only if it needs them.
pub(super) fn scalar(text: &str) -> String {
    let has_only_plain_characters = text
        .chars()
        .all(|character| character.is_alphanumeric() || "_./-".contains(character));
    if has_only_plain_characters && !["", "-", "null"].contains(&text) {
        return text.into();
    }
    // A JSON string is valid YAML. In a project file, `${` would start a variable.
    let quoted = serde_json::Value::from(text).to_string();
    quoted.replace("${", "$\\u007b")
}

/// Writes a list of strings on one line.
pub(super) fn list(items: &[impl AsRef<str>]) -> String {
    let scalars: Vec<String> = items.iter().map(|item| scalar(item.as_ref())).collect();
    format!("[{}]", scalars.join(", "))
}

/// Writes a single string by itself, and any other number of them as a list.
pub(super) fn scalar_or_list(items: &[&str]) -> String {
    match items {
        [only] => scalar(only),
        _ => list(items),
    }
}
