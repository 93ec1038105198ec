//! XPath regular expressions, translated for `fancy-regex`.
//!
//! The dialects look alike and differ: in `\w`, `\s`, `.`, the `x` flag, class subtraction and more. Forms that
//! XPath refuses but real shapes use (look-around, `\b`, inline flags, any escaped punctuation) keep their usual meaning.

use std::iter::Peekable;
use std::str::Chars;

use fancy_regex::{Regex, RegexBuilder};

/// Only back-references and look-around backtrack. Everything else runs in linear time.
const MAX_BACKTRACKS: usize = 1_000_000;
const MAX_COMPILED_BYTES: usize = 128 << 20;
const MAX_CLASS_DEPTH: usize = 32;

const NAME_START: &str = r":A-Z_a-z\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{2FF}\x{370}-\x{37D}\x{37F}-\x{1FFF}\x{200C}-\x{200D}\x{2070}-\x{218F}\x{2C00}-\x{2FEF}\x{3001}-\x{D7FF}\x{F900}-\x{FDCF}\x{FDF0}-\x{FFFD}\x{10000}-\x{EFFFF}";
const NAME_REST: &str = r"\-.0-9\x{B7}\x{300}-\x{36F}\x{203F}-\x{2040}";

/// The Unicode blocks that `\p{IsName}` may name.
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

#[derive(Debug)]
pub(crate) struct Pattern(Regex);

impl Pattern {
    pub(crate) fn new(pattern: &str, flags: &str) -> Result<Self, String> {
        if let Some(flag) = flags.chars().find(|&flag| !"smixq".contains(flag)) {
            return Err(format!(
                "`{flag}` is not a flag; the flags are s, m, i, x and q"
            ));
        }
        let mut out: String = ['i', 'm']
            .iter()
            .filter(|&&flag| flags.contains(flag))
            .map(|flag| format!("(?{flag})"))
            .collect();
        if flags.contains('q') {
            out.extend(pattern.chars().map(literal));
        } else {
            let mut translator = Translator {
                chars: pattern.chars().peekable(),
                out,
                groups: 0,
            };
            translator.translate(flags.contains('s'), flags.contains('x'))?;
            out = translator.out;
        }
        let mut builder = RegexBuilder::new(&out);
        builder
            .backtrack_limit(MAX_BACKTRACKS)
            .delegate_size_limit(MAX_COMPILED_BYTES);
        builder.build().map(Self).map_err(|error| match error {
            // Its position is in the translation.
            fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
            other => other.to_string(),
        })
    }

    pub(crate) fn is_match(&self, text: &str) -> Result<bool, String> {
        self.0.is_match(text).map_err(gave_up)
    }

    /// Replaces every match, as XPath does: `$1` is a group, and `\` escapes. It stops once past `max_bytes`.
    pub(crate) fn replace(
        &self,
        text: &str,
        replacement: &str,
        max_bytes: usize,
    ) -> Result<String, String> {
        let (mut out, mut end) = (String::new(), 0);
        for groups in self.0.captures_iter(text) {
            let groups = groups.map_err(gave_up)?;
            let Some(whole) = groups.get(0).filter(|_| out.len() <= max_bytes) else {
                break;
            };
            out += &text[std::mem::replace(&mut end, whole.end())..whole.start()];
            let mut chars = replacement.chars().peekable();
            while let Some(c) = chars.next().filter(|_| out.len() <= max_bytes) {
                match (c, chars.peek().and_then(|next| next.to_digit(10))) {
                    ('\\', _) => out.extend(chars.next()),
                    ('$', Some(_)) => {
                        let mut number = None;
                        let longer = |number: Option<usize>, digit: &char| {
                            Some(number.unwrap_or(0) * 10 + digit.to_digit(10)? as usize)
                        };
                        while let Some(digit) = chars.next_if(|digit| {
                            longer(number, digit)
                                .is_some_and(|n| number.is_none() || n < groups.len())
                        }) {
                            number = longer(number, &digit);
                        }
                        out += number
                            .and_then(|number| groups.get(number))
                            .map_or("", |group| group.as_str());
                    }
                    _ => out.push(c),
                }
            }
        }
        Ok(out + &text[end..])
    }
}

fn gave_up(_: fancy_regex::Error) -> String {
    format!("the pattern backtracks more than {MAX_BACKTRACKS} times")
}

struct Translator<'a> {
    chars: Peekable<Chars<'a>>,
    out: String,
    groups: usize,
}

enum Escape {
    Char(char),
    Class(String),
}

impl Translator<'_> {
    fn translate(&mut self, dot_matches_all: bool, ignore_space: bool) -> Result<(), String> {
        while let Some(c) = self.chars.next() {
            let piece = match c {
                ' ' | '\t' | '\n' | '\r' if ignore_space => continue,
                '.' if dot_matches_all => "(?s:.)".into(),
                '.' => r"[^\n\r]".into(),
                '[' => self.class(0)?,
                '(' => {
                    self.groups += usize::from(self.chars.peek() != Some(&'?'));
                    "(".into()
                }
                '\\' => match self.chars.next_if(|c| matches!(c, '1'..='9' | 'b' | 'B')) {
                    Some(digit @ '1'..='9') => self.back_reference(digit),
                    Some(kept) => format!("\\{kept}"),
                    None => match self.escape()? {
                        Escape::Char(c) => literal(c),
                        // The flag `i` leaves categories as they are.
                        Escape::Class(class) => format!("(?-i:{class})"),
                    },
                },
                other => other.into(),
            };
            self.out += &piece;
        }
        Ok(())
    }

    /// It takes as many digits as name a group. A group that took no part counts as empty.
    fn back_reference(&mut self, first: char) -> String {
        let mut number = first.to_string();
        while let Some(digit) = self.chars.next_if(|digit| {
            format!("{number}{digit}")
                .parse()
                .is_ok_and(|longer: usize| longer <= self.groups)
        }) {
            number.push(digit);
        }
        format!("(?({number})\\{number})")
    }

    /// From after the `[`.
    fn class(&mut self, depth: usize) -> Result<String, String> {
        const UNCLOSED: &str = "a `[` is never closed";
        if depth > MAX_CLASS_DEPTH {
            return Err(format!(
                "character classes are nested more than {MAX_CLASS_DEPTH} deep"
            ));
        }
        let mut class = String::from(if self.chars.next_if_eq(&'^').is_some() {
            "[^"
        } else {
            "["
        });
        // Whether a `-` here would make a range, and whether one has just been opened.
        let (mut after_char, mut in_range) = (false, false);
        loop {
            let item = match self.chars.next().ok_or(UNCLOSED)? {
                ']' if class.ends_with(['[', '^']) => {
                    return Err("a character class is empty".into());
                }
                ']' => return Ok(class + "]"),
                '-' if self.chars.next_if_eq(&'[').is_some() => {
                    let subtracted = self.class(depth + 1)?;
                    self.chars.next_if_eq(&']').ok_or(UNCLOSED)?;
                    return Ok(format!("[{class}]--{subtracted}]"));
                }
                '-' if after_char && self.chars.peek() != Some(&']') => {
                    class.push('-');
                    (after_char, in_range) = (false, true);
                    continue;
                }
                '[' if self.chars.peek() == Some(&':') => {
                    return Err("XPath has no POSIX classes such as [:alpha:]".into());
                }
                '\\' => self.escape()?,
                other => Escape::Char(other),
            };
            after_char = matches!(item, Escape::Char(_)) && !in_range;
            in_range = false;
            class += &match item {
                Escape::Char(c) => literal(c),
                Escape::Class(inner) => inner,
            };
        }
    }

    /// From after the `\`.
    fn escape(&mut self) -> Result<Escape, String> {
        let c = self.chars.next().ok_or("the pattern ends with `\\`")?;
        let members = match c.to_ascii_lowercase() {
            _ if matches!(c, 'n' | 'r' | 't') => {
                return Ok(Escape::Char(if c == 'n' {
                    '\n'
                } else if c == 'r' {
                    '\r'
                } else {
                    '\t'
                }));
            }
            's' => r" \t\n\r".into(),
            'd' => r"\p{Nd}".into(),
            'w' => r"\p{L}\p{M}\p{N}\p{S}".into(),
            'i' => NAME_START.into(),
            'c' => format!("{NAME_START}{NAME_REST}"),
            'p' => self.property()?,
            _ if c.is_ascii_alphanumeric() => {
                return Err(format!("`\\{c}` is not an escape in XPath"));
            }
            _ => return Ok(Escape::Char(c)),
        };
        Ok(Escape::Class(format!(
            "[{}{members}]",
            if c.is_ascii_uppercase() { "^" } else { "" }
        )))
    }

    fn property(&mut self) -> Result<String, String> {
        self.chars
            .next_if_eq(&'{')
            .ok_or("`\\p` needs a name in braces")?;
        let name: String = self.chars.by_ref().take_while(|&c| c != '}').collect();
        let Some(block) = name.strip_prefix("Is") else {
            return Ok(format!("\\p{{{name}}}"));
        };
        let (_, first, last) = BLOCKS
            .iter()
            .find(|known| known.0 == block)
            .ok_or(format!("the block {name} is not supported"))?;
        Ok(format!("\\x{{{first:X}}}-\\x{{{last:X}}}"))
    }
}

fn literal(c: char) -> String {
    if c.is_ascii_alphanumeric() {
        c.into()
    } else {
        format!("\\x{{{:X}}}", u32::from(c))
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn patterns_mean_what_xpath_says() {
        let cases = [
            (r"^[a-z-[aeiou]]+$", "", "xyz", "xaz"),
            (r"^[^a-[b]]$", "", "c", "b"),
            (r"^\w+$", "", "é$1", "a_b"),
            (r"^\s$", "", "\t", "\u{a0}"),
            (r"^a.b$", "", "a-b", "a\rb"),
            (r"^a.b$", "s", "a\nb", "ab"),
            (r"^a$", "", "a", "a\n"),
            (r"^b$", "m", "a\nb", "ab"),
            (r"^a b [ ]#$", "x", "ab #", "a b #"),
            (r"a.B", "qi", "A.b", "a-b"),
            (r"^[a&&b~~-]+$", "", "a&~-", "c"),
            (r"^[+--]$", "", ",", "."),
            (r"^\i\c*$", "", "a-1", "1a"),
            (r"^\p{IsBasicLatin}\P{Lu}$", "", "aé", "éa"),
            (r"^(a|b)\1$", "", "aa", "ab"),
            (r"^(a)?\1b$", "", "b", "ab"),
            (r"^(a)\10$", "", "aa0", "a"),
            (r"^\p{Lu}$", "i", "A", "a"),
            (r"^(?!x)[^\/]+\/\w{1,255}$", "", "a/b", "x/b"),
        ];
        for (pattern, flags, yes, no) in cases {
            let compiled = Pattern::new(pattern, flags).unwrap();
            assert_eq!(
                (compiled.is_match(yes), compiled.is_match(no)),
                (Ok(true), Ok(false)),
                "{pattern}"
            );
        }
    }

    #[test]
    fn ill_formed_patterns_are_refused() {
        for (pattern, flags) in [
            ("[a", ""),
            ("(a", ""),
            ("[]", ""),
            (r"\e", ""),
            ("a", "g"),
            ("[z-a]", ""),
            ("[[:alpha:]]", ""),
        ] {
            assert!(Pattern::new(pattern, flags).is_err(), "{pattern}");
        }
    }
}
