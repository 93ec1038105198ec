//! The `Link` header of RFC 8288.

/// The target whose relation is `next`.
pub(crate) fn next(header: &str) -> Option<&str> {
    let mut rest = header;
    loop {
        // A target may have commas and semicolons, and no angle brackets.
        let (target, after) = rest.split_once('<')?.1.split_once('>')?;
        let parameters = split_unquoted(after, '<').next()?;
        if split_unquoted(parameters, ';').any(is_next) {
            return Some(target);
        }
        rest = &after[parameters.len()..];
    }
}

fn is_next(parameter: &str) -> bool {
    parameter.split_once('=').is_some_and(|(name, value)| {
        name.trim().eq_ignore_ascii_case("rel")
            && value
                .split([' ', '"', ','])
                .any(|relation| relation.eq_ignore_ascii_case("next"))
    })
}

/// Splits at each separator that is outside double quotes.
fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    text.split(move |c: char| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        c == separator && !is_quoted
    })
}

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
