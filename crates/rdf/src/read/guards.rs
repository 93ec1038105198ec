//! Rejects RDF/XML and JSON-LD that their parsers would handle badly.
//!
//! Those parsers take very long over some small inputs, overflow the stack on others, and accept
//! XML that is cut off. The checks here are single passes that know just enough of the syntax to
//! find such input. Every other error is left to the parser.

use foldhash::HashMap;

use super::DocumentError;

const MAX_ATTRIBUTES: usize = 1000;
const MAX_ENTITY_BYTES: usize = 4096;
const MAX_JSON_DEPTH: usize = 128;
/// The JSON-LD parser recurses on terms that are defined by other terms, so their number is capped.
const MAX_CONTEXT_KEYS: usize = 20_000;

/// What a JSON-LD text is used as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum JsonRole {
    Document,
    /// A file that a `@context` names. It may not name another, which rules out cycles and fan-out.
    ContextFile,
}

/// Fails if JSON-LD is nested too deeply, has too large a context, or is a context file that names
/// another.
pub(super) fn check_json(text: &[u8], role: JsonRole) -> Result<(), DocumentError> {
    let mut checker = JsonChecker {
        text,
        role,
        position: 0,
        open_brackets: Vec::new(),
        last_string: &[],
        is_after_context_key: false,
        context: None,
    };
    while let Some(&byte) = text.get(checker.position) {
        checker.check_token(byte)?;
        checker.position += 1;
    }
    Ok(())
}

struct JsonChecker<'a> {
    text: &'a [u8],
    role: JsonRole,
    position: usize,
    open_brackets: Vec<Bracket>,
    /// The contents of the latest string. At a colon, this is the key.
    last_string: &'a [u8],
    /// Whether the next value is that of a `@context` or an `@import`.
    is_after_context_key: bool,
    /// The outermost context that is still open.
    context: Option<OpenContext>,
}

#[derive(PartialEq, Eq)]
enum Bracket {
    /// An array of contexts, in which a string names a context file.
    ContextList,
    Other,
}

#[derive(Clone, Copy)]
struct OpenContext {
    /// The number of brackets around the context.
    depth: usize,
    key_count: usize,
}

impl JsonChecker<'_> {
    /// Checks the token that starts with `byte`, and leaves the position on its last byte.
    fn check_token(&mut self, byte: u8) -> Result<(), DocumentError> {
        if byte.is_ascii_whitespace() {
            return Ok(());
        }
        let starts_context = std::mem::take(&mut self.is_after_context_key);
        match byte {
            b'"' => {
                let in_context_list = self.open_brackets.last() == Some(&Bracket::ContextList);
                if self.role == JsonRole::ContextFile && (starts_context || in_context_list) {
                    return Err(self.error("a context file may not name another"));
                }
                self.skip_string();
            }
            b':' => self.check_key()?,
            b'[' if starts_context => self.open_context(Bracket::ContextList)?,
            b'{' if starts_context => self.open_context(Bracket::Other)?,
            b'[' | b'{' => self.open(Bracket::Other)?,
            b']' | b'}' => {
                self.open_brackets.pop();
                let depth = self.open_brackets.len();
                self.context.take_if(|context| context.depth >= depth);
            }
            _ => {}
        }
        Ok(())
    }

    fn skip_string(&mut self) {
        let start = self.position + 1;
        let mut end = start;
        loop {
            match self.text.get(end) {
                None | Some(b'"') => break,
                Some(b'\\') => end += 2,
                Some(_) => end += 1,
            }
        }
        self.last_string = &self.text[start..end.min(self.text.len())];
        self.position = end;
    }

    fn check_key(&mut self) -> Result<(), DocumentError> {
        let key = self.last_string;
        // An escape could disguise `@context` or `@import`.
        if self.role == JsonRole::ContextFile && key.windows(2).any(|pair| pair == b"\\u") {
            return Err(self.error("a context file may not have \\u in a key"));
        }
        self.is_after_context_key = matches!(key, b"@context" | b"@import");

        if let Some(context) = &mut self.context {
            context.key_count += 1;
            if context.key_count > MAX_CONTEXT_KEYS {
                return Err(self.error(format!("a context has more than {MAX_CONTEXT_KEYS} keys")));
            }
        }
        Ok(())
    }

    fn open_context(&mut self, bracket: Bracket) -> Result<(), DocumentError> {
        self.context.get_or_insert(OpenContext {
            depth: self.open_brackets.len(),
            key_count: 0,
        });
        self.open(bracket)
    }

    fn open(&mut self, bracket: Bracket) -> Result<(), DocumentError> {
        if self.open_brackets.len() == MAX_JSON_DEPTH {
            return Err(self.error(format!("JSON is nested more than {MAX_JSON_DEPTH} deep")));
        }
        self.open_brackets.push(bracket);
        Ok(())
    }

    fn error(&self, cause: impl Into<String>) -> DocumentError {
        DocumentError::at_offset(self.text, self.position, cause)
    }
}

/// Fails if XML has an entity that expands too far, has too many attributes, or is cut off.
pub(super) fn check_xml(text: &str) -> Result<(), DocumentError> {
    check_entities(text)?;

    let mut open_elements = Vec::new();
    let mut position = 0;
    while let Some(distance) = text[position..].find('<') {
        position += distance;
        let Some(markup) = Markup::leading(&text[position..]) else {
            break;
        };
        if markup.attribute_count > MAX_ATTRIBUTES {
            let cause = format!("an element has more than {MAX_ATTRIBUTES} attributes");
            return Err(DocumentError::at_offset(text.as_bytes(), position, cause));
        }
        if markup.text.starts_with("</") {
            open_elements.pop();
        } else if let Some(name) = markup.opened_element() {
            open_elements.push(name);
        }
        position += markup.text.len();
    }

    if let Some(root) = open_elements.first() {
        let cause = format!("the file is cut off: <{root}> is never closed");
        return Err(DocumentError::at_offset(text.as_bytes(), text.len(), cause));
    }
    Ok(())
}

/// An XML tag, declaration, comment, CDATA section or processing instruction.
struct Markup<'a> {
    text: &'a str,
    /// The number of quoted values in a tag or declaration.
    attribute_count: usize,
}

impl<'a> Markup<'a> {
    /// Returns the markup at the start of `text`, or `None` if it never ends.
    fn leading(text: &'a str) -> Option<Self> {
        debug_assert!(text.starts_with('<'), "markup starts with an angle bracket");
        for (opener, closer) in [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>")] {
            if text.starts_with(opener) {
                let end = text.find(closer)? + closer.len();
                return Some(Self {
                    text: &text[..end],
                    attribute_count: 0,
                });
            }
        }

        let mut end = 1;
        let mut attribute_count = 0;
        loop {
            end += text[end..].find(['"', '\'', '>', '['])?;
            let delimiter = &text[end..=end];
            end += 1;
            // A square bracket opens the declarations inside a `DOCTYPE`, which are markup too.
            if matches!(delimiter, ">" | "[") {
                return Some(Self {
                    text: &text[..end],
                    attribute_count,
                });
            }
            end += text[end..].find(delimiter)? + 1;
            attribute_count += 1;
        }
    }

    /// Returns the name of the element that this opens, given that it is not an end tag.
    fn opened_element(&self) -> Option<&'a str> {
        let text = self.text;
        if text.starts_with("<!") || text.starts_with("<?") || text.ends_with("/>") {
            return None;
        }
        text[1..]
            .split(|c: char| c == '>' || c.is_whitespace())
            .next()
    }
}

/// Fails if an entity expands too far. Declarations count wherever they stand, even in a comment,
/// since the parser finds them there too.
fn check_entities(text: &str) -> Result<(), DocumentError> {
    let mut expanded_sizes: HashMap<&str, usize> = HashMap::default();
    for (offset, keyword) in text.match_indices("<!ENTITY") {
        let rest = &text[offset + keyword.len()..];
        let declaration = rest.split('<').next().unwrap_or_default();
        let declaration = declaration.trim_start_matches(|c: char| c == '%' || c.is_whitespace());
        let Some((name, value)) = declaration.split_once(char::is_whitespace) else {
            continue;
        };

        let referenced_size: usize = value
            .split('&')
            .skip(1)
            .filter_map(|reference| expanded_sizes.get(reference.split(';').next()?))
            .sum();
        let size = value.trim().len() + referenced_size;
        if size > MAX_ENTITY_BYTES {
            let cause = format!("the entity {name} expands to more than {MAX_ENTITY_BYTES} bytes");
            return Err(DocumentError::at_offset(text.as_bytes(), offset, cause));
        }
        expanded_sizes.insert(name, size);
    }
    Ok(())
}
