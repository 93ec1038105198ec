//! The `Link` header of RFC 8288.

/// The target whose relation is `next`.
pub(crate) fn next(header: &str) -> Option<&str> {
    let is_next = |parameter: &str| {
        parameter.split_once('=').is_some_and(|(name, value)| {
            name.trim().eq_ignore_ascii_case("rel")
                && value.split([' ', '"', ',']).any(|relation| relation.eq_ignore_ascii_case("next"))
        })
    };
    // A target may have commas and semicolons, and no angle brackets.
    header
        .split('<')
        .filter_map(|link| link.split_once('>'))
        .find(|(_, rest)| rest.split(';').any(is_next))
        .map(|(target, _)| target)
}

#[test]
fn the_next_link_is_found_among_others() {
    assert_eq!(
        next(r#"</a?x=1,2;y>; title="next"; rel="prev", </b?x=3,4>; rel="last next""#),
        Some("/b?x=3,4")
    );
    assert_eq!(next("</b>;REL=next, </c>; rel=last"), Some("/b"));
    assert_eq!(next(r#"</a>; rel="prev""#), None);
}
