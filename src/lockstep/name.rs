//! Names and text that are safe to display. They are validated wherever they are read: from a client, a
//! server or a file.

use std::fmt;
use std::ops::Deref;

use unicode_normalization::UnicodeNormalization;
use unicode_security::skeleton;

use crate::base::bits::Text;
use crate::base::bytes::{Reader, VecWriter};

/// Whether the text has no control characters, Unicode separators or bidirectional formatting
/// characters.
pub(crate) fn is_printable(text: &str) -> bool {
    let is_mark = |c: char| matches!(c, '\u{61C}' | '\u{200E}' | '\u{200F}');
    let is_layout = |c: char| matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{206F}');
    !text.chars().any(|c| c.is_control() || is_mark(c) || is_layout(c))
}

/// Whether the character is displayed as nothing or as a space, which would let one name imitate
/// another.
fn is_invisible(c: char) -> bool {
    let filler = matches!(c, '\u{115F}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{FFA0}');
    let invisible = matches!(
        c,
        '\u{AD}' | '\u{34F}' | '\u{17B4}' | '\u{17B5}' | '\u{180B}'..='\u{180F}' | '\u{200B}'..='\u{200D}'
            | '\u{2060}'..='\u{2065}' | '\u{FE00}'..='\u{FE0F}' | '\u{FEFF}' | '\u{FFF0}'..='\u{FFFB}'
            | '\u{1BCA0}'..='\u{1BCA3}' | '\u{1D173}'..='\u{1D17A}' | '\u{E0000}'..='\u{E0FFF}'
    );
    filler || invisible || (c.is_whitespace() && c != ' ')
}

/// Replaces each character with the one that Unicode's list of confusables gives for its shape. ASCII stays, since
/// that list would also join such names as `corn` and `com`.
fn shapes(text: &str) -> String {
    let shape = |c: char| if c.is_ascii() { c.to_string() } else { skeleton(&c.to_string()).collect() };
    text.nfd().map(shape).collect()
}

/// The name of a player, a room or a game.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Name(Text<32>);

impl Name {
    pub fn new(text: &str) -> Option<Self> {
        let is_valid =
            !text.is_empty() && text.trim() == text && is_printable(text) && !text.contains(is_invisible);
        text.try_into().ok().filter(|_| is_valid).map(Self)
    }

    /// The name in lower case and in Unicode's form NFKC, so that every way to type it gives the same.
    pub fn key(&self) -> String {
        self.nfkc().collect::<String>().to_lowercase().nfkc().collect()
    }

    /// Whether one player could pass for the other: by case, by form, or with another script's letters.
    pub fn looks_like(&self, other: &Self) -> bool {
        if self.is_ascii() && other.is_ascii() {
            return self.eq_ignore_ascii_case(other);
        }
        let (own, other) = (self.key(), other.key());
        shapes(&own) == shapes(&other) || shapes(&own.to_uppercase()) == shapes(&other.to_uppercase())
    }

    pub fn write(&self, out: &mut VecWriter) {
        out.u8(self.len() as u8).bytes(self.as_bytes());
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        let len = reader.u8()?;
        Self::new(str::from_utf8(reader.bytes(len.into())?).ok()?)
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
