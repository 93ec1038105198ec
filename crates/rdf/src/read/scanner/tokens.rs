//! Recognises the tokens that the fast scanner can be sure of. Whatever these functions reject is
//! not invalid, but left to the complete parser.

/// Returns whether a token certainly ends before `rest`. A full stop counts only if whitespace
/// follows it, since names and numbers can have one inside.
#[inline]
pub(super) fn is_token_end(rest: &[u8]) -> bool {
    matches!(
        rest,
        [b' ' | b'\t' | b'\n' | b'\r' | b';' | b',', ..] | [b'.', b' ' | b'\t' | b'\n' | b'\r', ..]
    )
}

/// Resolves the common escapes of a string into `buffer`.
pub(super) fn unescape<'a>(written: &str, buffer: &'a mut String) -> Option<&'a str> {
    buffer.clear();
    let mut rest = written;
    while let Some((before, escape)) = rest.split_once('\\') {
        buffer.push_str(before);
        let (character, escape_len) = match *escape.as_bytes().first()? {
            b'n' => ('\n', 1),
            b'r' => ('\r', 1),
            b't' => ('\t', 1),
            byte @ (b'"' | b'\\' | b'\'') => (byte.into(), 1),
            b'u' => (parse_code_point(escape.get(1..5)?)?, "uXXXX".len()),
            _ => return None,
        };
        buffer.push(character);
        rest = &escape[escape_len..];
    }
    buffer.push_str(rest);
    Some(buffer)
}

fn parse_code_point(hex: &str) -> Option<char> {
    // `from_str_radix` would also accept a sign.
    if !hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    char::from_u32(u32::from_str_radix(hex, 16).ok()?)
}

/// Returns whether a tag in lower case is just a language, or a language and a region.
pub(super) fn is_plain_language_tag(tag: &str) -> bool {
    let is_letters = |subtag: &str, max_len: usize| {
        (2..=max_len).contains(&subtag.len())
            && subtag.bytes().all(|byte| byte.is_ascii_lowercase())
    };
    match tag.split_once('-') {
        Some((language, region)) => is_letters(language, 3) && is_letters(region, 2),
        None => is_letters(tag, 3),
    }
}

/// Returns whether an IRI is valid, absolute, and unchanged by resolution against a base.
pub(super) fn is_plain_iri(iri: &str) -> bool {
    if is_simple_http_iri(iri) {
        return true;
    }
    // Resolution removes the segments `.` and `..`.
    let may_have_dot_segment = iri.contains("/.") || iri.contains(":.");
    !may_have_dot_segment && oxiri::Iri::parse(iri).is_ok()
}

/// Recognises the commonest IRIs without a full parse: a host, a path and perhaps a fragment, all
/// made of name bytes, with dots only in the host.
fn is_simple_http_iri(iri: &str) -> bool {
    let Some(rest) = iri
        .strip_prefix("http://")
        .or_else(|| iri.strip_prefix("https://"))
    else {
        return false;
    };
    let rest = rest.as_bytes();
    let host_len = rest
        .iter()
        .position(|&byte| !is_name_byte(byte) && byte != b'.')
        .unwrap_or(rest.len());
    let mut path_and_fragment = rest[host_len..].splitn(2, |&byte| byte == b'#');
    path_and_fragment.all(|part| part.iter().all(|&byte| is_name_byte(byte) || byte == b'/'))
}

/// Returns whether a byte is an ASCII letter or digit, `_` or `-`.
#[inline]
pub(super) fn is_name_byte(byte: u8) -> bool {
    IS_NAME_BYTE[usize::from(byte)]
}

static IS_NAME_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0_u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        byte += 1;
    }
    table
};
