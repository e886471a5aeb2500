//! Writes strings into TOML and JSON that is safe to print on a terminal.

use std::fmt::{Display, Write};

use toml_writer::{ToTomlValue, TomlStringBuilder};

use crate::base::text::is_layout_control;

/// Writes `text` as a TOML string in double quotes, with [control characters escaped](escape_controls).
///
/// ```
/// assert_eq!(tickwire::settings::quote(r"C:\keys"), r#""C:\\keys""#);
/// ```
pub fn quote(text: impl Display) -> String {
    escape_controls(&TomlStringBuilder::new(&text.to_string()).as_basic().to_toml_value())
}

/// Takes one line of JSON, or a TOML string in double quotes, and writes as `\uXXXX` each character
/// that [`escaped`](crate::escaped) would escape. The result reads back as the same value.
///
/// Both formats allow direction characters and some control characters in a string, and a terminal
/// would act on them.
///
/// ```
/// assert_eq!(tickwire::settings::escape_controls("\"é\u{202e}\""), r#""é\u202E""#);
/// ```
pub fn escape_controls(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    for c in line.chars() {
        if is_layout_control(c) {
            // Each of these characters fits in four digits, and writing to a string cannot fail.
            let _ = write!(escaped, "\\u{:04X}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
