//! Translates an XPath regular expression to the syntax of `fancy-regex`.
//!
//! The two syntaxes look alike, but differ in `\w`, `\s`, `.`, the `x` flag, class subtraction and
//! more. Some forms that XPath rejects are common in real shapes, and keep their usual meaning
//! here: look-around, `\b`, inline flags, and any escaped punctuation.

use std::iter::Peekable;
use std::str::Chars;

use super::PatternError;

/// The deepest nesting of class subtractions, as in `[a-z-[aeiou]]`. Each level uses the stack.
pub(super) const MAX_CLASS_DEPTH: usize = 32;

/// The characters that may start an XML name, which `\i` matches.
const NAME_START: &str = concat!(
    r":A-Z_a-z\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{2FF}\x{370}-\x{37D}\x{37F}-\x{1FFF}",
    r"\x{200C}-\x{200D}\x{2070}-\x{218F}\x{2C00}-\x{2FEF}\x{3001}-\x{D7FF}\x{F900}-\x{FDCF}",
    r"\x{FDF0}-\x{FFFD}\x{10000}-\x{EFFFF}",
);

/// The other characters that may occur in an XML name. `\c` matches these and [`NAME_START`].
const NAME_REST: &str = r"\-.0-9\x{B7}\x{300}-\x{36F}\x{203F}-\x{2040}";

/// The Unicode blocks that `\p{IsName}` may name, each with its first and last code point.
const BLOCKS: &[(&str, u32, u32)] = &[
    ("BasicLatin", 0, 0x7F),
    ("Latin-1Supplement", 0x80, 0xFF),
    ("LatinExtended-A", 0x100, 0x17F),
    ("LatinExtended-B", 0x180, 0x24F),
    ("IPAExtensions", 0x250, 0x2AF),
    ("CombiningDiacriticalMarks", 0x300, 0x36F),
    ("Greek", 0x370, 0x3FF),
    ("GreekandCoptic", 0x370, 0x3FF),
    ("Cyrillic", 0x400, 0x4FF),
    ("Armenian", 0x530, 0x58F),
    ("Hebrew", 0x590, 0x5FF),
    ("Arabic", 0x600, 0x6FF),
    ("Devanagari", 0x900, 0x97F),
    ("Thai", 0xE00, 0xE7F),
    ("LatinExtendedAdditional", 0x1E00, 0x1EFF),
    ("GreekExtended", 0x1F00, 0x1FFF),
    ("GeneralPunctuation", 0x2000, 0x206F),
    ("CurrencySymbols", 0x20A0, 0x20CF),
    ("Hiragana", 0x3040, 0x309F),
    ("Katakana", 0x30A0, 0x30FF),
    ("CJKUnifiedIdeographs", 0x4E00, 0x9FFF),
    ("HangulSyllables", 0xAC00, 0xD7AF),
];

/// Returns a `fancy-regex` pattern that means what `pattern` and `flags` mean in XPath.
pub(super) fn translate(pattern: &str, flags: &str) -> Result<String, PatternError> {
    if let Some(flag) = flags.chars().find(|&flag| !"smixq".contains(flag)) {
        return Err(PatternError::UnknownFlag(flag));
    }

    let mut output = String::new();
    if flags.contains('i') {
        output.push_str("(?i)");
    }
    if flags.contains('m') {
        output.push_str("(?m)");
    }

    // Under the flag `q`, no character has a special meaning.
    if flags.contains('q') {
        output.extend(pattern.chars().map(quote));
        return Ok(output);
    }

    let mut translator = Translator {
        chars: pattern.chars().peekable(),
        dot_matches_all: flags.contains('s'),
        ignores_whitespace: flags.contains('x'),
        group_count: 0,
    };
    translator.translate_into(&mut output)?;
    Ok(output)
}

struct Translator<'a> {
    /// The part of the XPath pattern that has not been read.
    chars: Peekable<Chars<'a>>,
    dot_matches_all: bool,
    ignores_whitespace: bool,
    /// The number of capturing groups that have been opened so far.
    group_count: usize,
}

/// What an escape, or one item of a character class, stands for.
enum Atom {
    Char(char),
    /// A translated character class, with its brackets.
    Class(String),
}

impl Translator<'_> {
    fn translate_into(&mut self, output: &mut String) -> Result<(), PatternError> {
        while let Some(character) = self.chars.next() {
            match character {
                ' ' | '\t' | '\n' | '\r' if self.ignores_whitespace => {}
                '.' if self.dot_matches_all => output.push_str("(?s:.)"),
                '.' => output.push_str(r"[^\n\r]"),
                '[' => output.push_str(&self.read_class(0)?),
                '(' => {
                    let is_capturing = self.chars.peek() != Some(&'?');
                    if is_capturing {
                        self.group_count += 1;
                    }
                    output.push('(');
                }
                '\\' => output.push_str(&self.read_escape_outside_class()?),
                other => output.push(other),
            }
        }
        Ok(())
    }

    /// Translates what follows a `\` outside a character class, where it may also be a
    /// back-reference or a word boundary.
    fn read_escape_outside_class(&mut self) -> Result<String, PatternError> {
        if let Some(digit) = self.chars.next_if(|next| matches!(next, '1'..='9')) {
            return Ok(self.read_back_reference(digit));
        }
        if let Some(boundary) = self.chars.next_if(|next| matches!(next, 'b' | 'B')) {
            return Ok(format!("\\{boundary}"));
        }
        Ok(match self.read_escape()? {
            Atom::Char(character) => quote(character),
            // In XPath the flag `i` does not apply to categories such as `\p{Lu}`.
            Atom::Class(class) => format!("(?-i:{class})"),
        })
    }

    /// Translates a back-reference, whose number has as many digits as still name a group.
    fn read_back_reference(&mut self, first_digit: char) -> String {
        let mut number = first_digit.to_string();
        while let Some(&next) = self.chars.peek() {
            let longer = format!("{number}{next}");
            let names_group = longer
                .parse::<usize>()
                .is_ok_and(|group| group <= self.group_count);
            if !names_group {
                break;
            }
            number = longer;
            self.chars.next();
        }
        // In XPath a reference to a group that took no part in the match matches the empty
        // string. So the reference is made conditional on the group.
        format!("(?({number})\\{number})")
    }

    /// Translates a character class whose `[` has been read.
    fn read_class(&mut self, depth: usize) -> Result<String, PatternError> {
        if depth > MAX_CLASS_DEPTH {
            return Err(PatternError::ClassTooDeep);
        }
        let mut class = String::from("[");
        if self.skip_if('^') {
            class.push('^');
        }

        // A `-` makes a range only after a single character that does not itself end a range.
        let mut can_start_range = false;
        let mut is_in_range = false;
        loop {
            let character = self.chars.next().ok_or(PatternError::UnclosedClass)?;
            let atom = match character {
                ']' if class.ends_with(['[', '^']) => return Err(PatternError::EmptyClass),
                ']' => return Ok(class + "]"),
                '-' if self.skip_if('[') => {
                    let subtracted = self.read_class(depth + 1)?;
                    if !self.skip_if(']') {
                        return Err(PatternError::UnclosedClass);
                    }
                    return Ok(format!("[{class}]--{subtracted}]"));
                }
                '-' if can_start_range && self.chars.peek() != Some(&']') => {
                    class.push('-');
                    can_start_range = false;
                    is_in_range = true;
                    continue;
                }
                '[' if self.chars.peek() == Some(&':') => return Err(PatternError::PosixClass),
                '\\' => self.read_escape()?,
                other => Atom::Char(other),
            };

            can_start_range = matches!(atom, Atom::Char(_)) && !is_in_range;
            is_in_range = false;
            match atom {
                Atom::Char(character) => class.push_str(&quote(character)),
                Atom::Class(inner) => class.push_str(&inner),
            }
        }
    }

    /// Reads an escape whose `\` has been read.
    fn read_escape(&mut self) -> Result<Atom, PatternError> {
        let character = self.chars.next().ok_or(PatternError::TrailingBackslash)?;
        let members = match character {
            'n' => return Ok(Atom::Char('\n')),
            'r' => return Ok(Atom::Char('\r')),
            't' => return Ok(Atom::Char('\t')),
            's' | 'S' => r" \t\n\r".into(),
            'd' | 'D' => r"\p{Nd}".into(),
            'w' | 'W' => r"\p{L}\p{M}\p{N}\p{S}".into(),
            'i' | 'I' => NAME_START.into(),
            'c' | 'C' => format!("{NAME_START}{NAME_REST}"),
            'p' | 'P' => self.read_unicode_property()?,
            _ if character.is_ascii_alphanumeric() => {
                return Err(PatternError::UnknownEscape(character));
            }
            _ => return Ok(Atom::Char(character)),
        };

        let is_complement = character.is_ascii_uppercase();
        let negation = if is_complement { "^" } else { "" };
        Ok(Atom::Class(format!("[{negation}{members}]")))
    }

    /// Reads the `{Name}` after `\p`, and returns the category or block as members of a class.
    fn read_unicode_property(&mut self) -> Result<String, PatternError> {
        if !self.skip_if('{') {
            return Err(PatternError::MissingPropertyName);
        }
        let name: String = self
            .chars
            .by_ref()
            .take_while(|&next| next != '}')
            .collect();
        let Some(block_name) = name.strip_prefix("Is") else {
            return Ok(format!("\\p{{{name}}}"));
        };
        match BLOCKS.iter().find(|(known, ..)| *known == block_name) {
            Some((_, first, last)) => Ok(format!("\\x{{{first:X}}}-\\x{{{last:X}}}")),
            None => Err(PatternError::UnsupportedBlock(name)),
        }
    }

    /// Skips the next character if it is `expected`, and returns whether it was.
    fn skip_if(&mut self, expected: char) -> bool {
        self.chars.next_if_eq(&expected).is_some()
    }
}

/// Returns a pattern that matches exactly `character`, inside or outside a character class.
fn quote(character: char) -> String {
    if character.is_ascii_alphanumeric() {
        character.into()
    } else {
        format!("\\x{{{:X}}}", u32::from(character))
    }
}
