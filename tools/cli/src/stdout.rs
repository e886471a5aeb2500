//! Standard output, where the results go.

use std::fmt::Display;
use std::io::Write;

/// Prints a result. Unlike `println!`, a closed pipe is an error and not a panic.
pub fn say(line: impl Display) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{line}")
}
