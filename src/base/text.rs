//! Shows text from outside on a terminal or in a log.

use std::fmt::{self, Display, Formatter, Write};

/// Displays `text` with every character that a terminal would act on written as an escape: control
/// characters, line separators, and those that change the direction of writing.
///
/// ```
/// assert_eq!(tickwire::escaped("Åsa\n\u{1b}[2J\u{202e}").to_string(), r"Åsa\n\u{1b}[2J\u{202e}");
/// ```
pub fn escaped(text: impl Display) -> impl Display {
    fmt::from_fn(move |f| write!(Escaper(f), "{text}"))
}

/// Whether a character moves or reorders the text around it, instead of being shown.
pub(crate) fn is_layout_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

struct Escaper<'a, 'b>(&'a mut Formatter<'b>);

impl Write for Escaper<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| {
            if is_layout_control(c) { write!(self.0, "{}", c.escape_default()) } else { self.0.write_char(c) }
        })
    }
}
