//! Expands `${NAME}` and `${NAME:-default}` in the scalars of a YAML file.
//!
//! Variables are expanded after parsing, so that a value can never change the file's structure.
//! But the `}` of `{ url: ${URL} }` would end the mapping. So before parsing, the braces of each
//! variable are *masked* with two characters from Unicode's private use area.

const MASKED_OPEN: char = '\u{E000}';
const MASKED_CLOSE: char = '\u{E001}';

/// Looks up an environment variable by name.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Why the variables of a scalar cannot be expanded.
#[derive(Debug, thiserror::Error)]
pub(super) enum VariableError {
    #[error("a `${{` is never closed")]
    Unclosed,
    /// The parser has split the variable between two scalars, at a comma or a colon.
    #[error("this `${{...}}` needs quotes around the whole value")]
    Split,
    #[error("the environment variable {0} is not set")]
    Unset(String),
}

/// Expands the variables in a text. Returns `None` if one is not set, or is not closed.
pub fn expand_variables(text: &str, variables: Variables<'_>) -> Option<String> {
    expand_masked(&mask(text), variables).ok()
}

/// Masks the braces of each `${...}` that is closed on its line.
pub(super) fn mask(text: &str) -> String {
    let mut parts = text.split("${");
    let mut masked = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}') {
            Some((variable, rest)) if !variable.contains('\n') => {
                masked += &format!("${MASKED_OPEN}{variable}{MASKED_CLOSE}{rest}");
            }
            _ => masked.extend(["${", part]),
        }
    }
    masked
}

/// Undoes [`mask`].
pub(super) fn unmask(masked: &str) -> String {
    masked.replace(MASKED_OPEN, "{").replace(MASKED_CLOSE, "}")
}

/// Replaces each masked variable with its value.
pub(super) fn expand_masked(
    masked: &str,
    variables: Variables<'_>,
) -> Result<String, VariableError> {
    let mut after_unmasked_openings = masked.split("${").skip(1);
    if after_unmasked_openings.any(|rest| !rest.contains('}')) {
        return Err(VariableError::Unclosed);
    }

    let mut parts = masked.split(MASKED_OPEN);
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (variable, rest) = part.split_once(MASKED_CLOSE).ok_or(VariableError::Split)?;
        let value = look_up(variable, variables)?;
        // The text so far ends with the variable's `$`.
        text.pop();
        text.extend([&value, rest]);
    }
    Ok(text)
}

/// Returns the value of `NAME` or of `NAME:-default`. As in a shell, the default also stands in
/// for an empty value.
fn look_up(variable: &str, variables: Variables<'_>) -> Result<String, VariableError> {
    let Some((name, default)) = variable.split_once(":-") else {
        return variables(variable).ok_or_else(|| VariableError::Unset(variable.into()));
    };
    match variables(name) {
        Some(value) if !value.is_empty() => Ok(value),
        _ => Ok(default.into()),
    }
}
