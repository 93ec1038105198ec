//! Parses the `Link` header of RFC 8288, such as `</items?page=2>; rel="next"`.

/// Returns the target of the link whose relation is `next`.
pub(crate) fn next(header: &str) -> Option<&str> {
    let mut rest = header;
    loop {
        // A target may contain commas and semicolons, but no angle brackets.
        let (_, link) = rest.split_once('<')?;
        let (target, after_target) = link.split_once('>')?;

        let parameters = split_unquoted(after_target, '<').next()?;
        if split_unquoted(parameters, ';').any(is_next_relation) {
            return Some(target);
        }
        rest = &after_target[parameters.len()..];
    }
}

/// Returns whether a link's parameter is `rel`, with `next` among its values.
fn is_next_relation(parameter: &str) -> bool {
    let Some((name, value)) = parameter.split_once('=') else {
        return false;
    };
    let mut relations = value.split([' ', '"', ',']);
    name.trim().eq_ignore_ascii_case("rel")
        && relations.any(|relation| relation.eq_ignore_ascii_case("next"))
}

/// Splits the text at each separator that is outside double quotes.
fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    text.split(move |character: char| {
        if character == '"' && !is_escaped {
            is_quoted = !is_quoted;
        }
        is_escaped = character == '\\' && !is_escaped;
        character == separator && !is_quoted
    })
}

#[cfg(test)]
mod tests {
    use super::next;

    #[test]
    fn the_next_link_is_found_among_others() {
        assert_eq!(
            next(r#"</a?x=1,2;y>; title="next"; rel="prev", </b?x=3,4>; rel="last next""#),
            Some("/b?x=3,4")
        );
        assert_eq!(next("</b>;REL=next, </c>; rel=last"), Some("/b"));
        assert_eq!(next(r#"</a>; rel="prev""#), None);
        assert_eq!(
            next(r#"</a>; title="x; rel=next", </b>; title="1 < \" 2"; rel=next"#),
            Some("/b")
        );
    }
}
