//! Refuses the RDF/XML and JSON-LD that their parsers would take too long over, or accept though it is cut off.

use foldhash::HashMap;

use super::Fault;

const MAX_ATTRIBUTES: usize = 1000;
const MAX_ENTITY_BYTES: usize = 4096;
const MAX_JSON_DEPTH: usize = 128;
/// The parser recurses on terms that are defined by other terms.
const MAX_CONTEXT_KEYS: usize = 20_000;

/// A context file may not name another, which rules out cycles and fan-out.
pub(super) fn check_json(text: &[u8], is_context_file: bool) -> Result<(), Fault> {
    // For each open bracket: whether a string directly inside it names a context.
    let (mut open, mut at, mut last_string, mut after_context_key) =
        (Vec::new(), 0, &[][..], false);
    // The depth at which the outermost context began, and its keys so far.
    let mut context: Option<(usize, usize)> = None;
    while let Some(&byte) = text.get(at) {
        let refuse = |cause: String| Err(fault_at(text, at, cause));
        let is_context =
            byte != b':' && !byte.is_ascii_whitespace() && std::mem::take(&mut after_context_key);
        match byte {
            b'"' if is_context_file && (is_context || open.last() == Some(&true)) => {
                return refuse("a context file may not name another".into());
            }
            b'"' => {
                let start = at + 1;
                at = start;
                while text.get(at).is_some_and(|&byte| byte != b'"') {
                    at += 1 + usize::from(text[at] == b'\\');
                }
                last_string = &text[start..at.min(text.len())];
            }
            // An escape could spell either keyword.
            b':' if is_context_file && last_string.windows(2).any(|pair| pair == b"\\u") => {
                return refuse("a context file may not have \\u in a key".into());
            }
            b':' => {
                after_context_key = matches!(last_string, b"@context" | b"@import");
                context = context.map(|(depth, keys)| (depth, keys + 1));
                if context.is_some_and(|(_, keys)| keys > MAX_CONTEXT_KEYS) {
                    return refuse(format!("a context has more than {MAX_CONTEXT_KEYS} keys"));
                }
            }
            b'[' | b'{' if open.len() == MAX_JSON_DEPTH => {
                return refuse(format!("JSON is nested more than {MAX_JSON_DEPTH} deep"));
            }
            b'[' | b'{' => {
                context = context.or(is_context.then_some((open.len(), 0)));
                open.push(is_context && byte == b'[');
            }
            b']' | b'}' => {
                open.pop();
                context = context.filter(|&(depth, _)| depth < open.len());
            }
            _ => {}
        }
        at += 1;
    }
    Ok(())
}

pub(super) fn check_xml(text: &str) -> Result<(), Fault> {
    check_entities(text)?;
    let (mut open, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find('<') {
        rest = &rest[start..];
        let skipped = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>")]
            .into_iter()
            .find(|(opener, _)| rest.starts_with(opener));
        let Some((len, attributes)) = skipped.map_or_else(
            || tag(rest),
            |(_, closer)| Some((rest.find(closer)? + closer.len(), 0)),
        ) else {
            break;
        };
        if attributes > MAX_ATTRIBUTES {
            return Err(fault_at(
                text.as_bytes(),
                text.len() - rest.len(),
                format!("an element has more than {MAX_ATTRIBUTES} attributes"),
            ));
        }
        let markup;
        (markup, rest) = rest.split_at(len);
        if markup.starts_with("</") {
            open.pop();
        } else if !markup.starts_with("<!") && !markup.starts_with("<?") && !markup.ends_with("/>")
        {
            open.extend(
                markup[1..]
                    .split(|c: char| c == '>' || c.is_whitespace())
                    .next(),
            );
        }
    }
    open.first().map_or(Ok(()), |root| {
        Err(fault_at(
            text.as_bytes(),
            text.len(),
            format!("the file is cut off: <{root}> is never closed"),
        ))
    })
}

/// The length of the tag or declaration that starts the text, and how many quoted values it has.
fn tag(text: &str) -> Option<(usize, usize)> {
    let (mut at, mut values) = (1, 0);
    loop {
        at += text[at..].find(['"', '\'', '>', '['])?;
        match &text[at..=at] {
            ">" | "[" => return Some((at + 1, values)),
            quote => (at, values) = (at + 2 + text[at + 1..].find(quote)?, values + 1),
        }
    }
}

/// Wherever they stand, even in a comment, since the parser finds them there too.
fn check_entities(text: &str) -> Result<(), Fault> {
    let mut sizes: HashMap<&str, usize> = HashMap::default();
    for (at, keyword) in text.match_indices("<!ENTITY") {
        let declaration = text[at + keyword.len()..]
            .split('<')
            .next()
            .unwrap_or_default();
        let Some((name, value)) = declaration
            .trim_start_matches(|c: char| c == '%' || c.is_whitespace())
            .split_once(char::is_whitespace)
        else {
            continue;
        };
        let used = value
            .split('&')
            .skip(1)
            .filter_map(|reference| sizes.get(reference.split(';').next()?));
        let size = value.trim().len() + used.sum::<usize>();
        if size > MAX_ENTITY_BYTES {
            return Err(fault_at(
                text.as_bytes(),
                at,
                format!("the entity {name} expands to more than {MAX_ENTITY_BYTES} bytes"),
            ));
        }
        sizes.insert(name, size);
    }
    Ok(())
}

pub(super) fn fault_at(text: &[u8], at: usize, cause: String) -> Fault {
    Fault {
        line: Some(1 + newlines(&text[..at])),
        cause,
    }
}

pub(super) fn newlines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
