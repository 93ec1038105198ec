//! Recognises the valid text of the XML Schema datatypes that have no order: binary data, tokens
//! and XML names.

/// The whitespace that `xsd:normalizedString` and `xsd:token` forbid.
const TAB_AND_LINE_BREAKS: [char; 3] = ['\t', '\n', '\r'];

/// Returns whether `lexical` is valid for the datatype with this local name, such as `hexBinary`.
/// Any text is valid for a datatype that is not known here.
pub(super) fn is_valid(lexical: &str, datatype: &str) -> bool {
    match datatype {
        "hexBinary" => is_hex(lexical),
        "base64Binary" => is_base64(lexical),
        "normalizedString" => !lexical.contains(TAB_AND_LINE_BREAKS),
        "token" => is_token(lexical),
        "language" => is_language(lexical),
        "NMTOKEN" => !lexical.is_empty() && lexical.chars().all(is_name_char),
        "Name" => is_name(lexical),
        "NCName" => is_name(lexical) && !lexical.contains(':'),
        _ => true,
    }
}

fn is_hex(lexical: &str) -> bool {
    lexical.len().is_multiple_of(2) && lexical.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_base64(lexical: &str) -> bool {
    let bytes: Vec<u8> = lexical.bytes().filter(|&byte| byte != b' ').collect();
    // The bits that padding leaves over must be zero, which limits the digit before it.
    let body = match bytes.as_slice() {
        [body @ .., last, b'=', b'='] if b"AQgw".contains(last) => body,
        [body @ .., last, b'='] if b"AEIMQUYcgkosw048".contains(last) => body,
        body => body,
    };
    let is_digit = |&byte: &u8| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/';
    bytes.len().is_multiple_of(4) && body.iter().all(is_digit)
}

/// A token is words with single spaces between them.
fn is_token(lexical: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && !word.contains(TAB_AND_LINE_BREAKS);
    lexical.is_empty() || lexical.split(' ').all(is_word)
}

/// A language is subtags of one to eight letters. All but the first may also have digits.
fn is_language(lexical: &str) -> bool {
    lexical.split('-').enumerate().all(|(index, subtag)| {
        let is_allowed =
            |byte: u8| byte.is_ascii_alphabetic() || (index > 0 && byte.is_ascii_digit());
        (1..=8).contains(&subtag.len()) && subtag.bytes().all(is_allowed)
    })
}

fn is_name(lexical: &str) -> bool {
    lexical.starts_with(is_name_start) && lexical.chars().all(is_name_char)
}

/// This is the `NameStartChar` production of XML.
fn is_name_start(character: char) -> bool {
    matches!(
        character,
        ':' | '_'
            | 'A'..='Z'
            | 'a'..='z'
            | '\u{C0}'..='\u{D6}'
            | '\u{D8}'..='\u{F6}'
            | '\u{F8}'..='\u{2FF}'
            | '\u{370}'..='\u{37D}'
            | '\u{37F}'..='\u{1FFF}'
            | '\u{200C}'..='\u{200D}'
            | '\u{2070}'..='\u{218F}'
            | '\u{2C00}'..='\u{2FEF}'
            | '\u{3001}'..='\u{D7FF}'
            | '\u{F900}'..='\u{FDCF}'
            | '\u{FDF0}'..='\u{FFFD}'
            | '\u{10000}'..='\u{EFFFF}'
    )
}

/// This is the `NameChar` production of XML.
fn is_name_char(character: char) -> bool {
    is_name_start(character)
        || matches!(
            character,
            '-' | '.' | '0'..='9' | '\u{B7}' | '\u{300}'..='\u{36F}' | '\u{203F}'..='\u{2040}'
        )
}
