//! Verdicts, as numbers.

use std::ffi::{CStr, c_char};

use engine::{Verdict, Way};

/// The likeliest cause of a connection's lag. Later versions may add others.
pub const TICKWIRE_VERDICT_HEALTHY: u32 = 0;
pub const TICKWIRE_VERDICT_SILENT: u32 = 1;
pub const TICKWIRE_VERDICT_LOSING: u32 = 2;
pub const TICKWIRE_VERDICT_LINK_FULL: u32 = 3;
pub const TICKWIRE_VERDICT_OVER_BUDGET: u32 = 4;
pub const TICKWIRE_VERDICT_NOT_READING: u32 = 5;
pub const TICKWIRE_VERDICT_OVERLOADED: u32 = 6;

/// Towards the peer, and from it.
pub const TICKWIRE_WAY_OUTBOUND: u32 = 1;
pub const TICKWIRE_WAY_INBOUND: u32 = 2;

/// By their numbers.
const NAMES: [&CStr; Verdict::NAMES.len()] =
    [c"healthy", c"silent", c"losing", c"link_full", c"over_budget", c"not_reading", c"overloaded"];

pub(crate) fn verdict_code(verdict: Verdict) -> u32 {
    NAMES
        .iter()
        .position(|name| name.to_bytes() == verdict.name().as_bytes())
        .map_or(u32::MAX, |code| code as u32)
}

pub(crate) fn way_bits(verdict: Verdict) -> u32 {
    match verdict.way() {
        None => 0,
        Some(Way::Outbound) => TICKWIRE_WAY_OUTBOUND,
        Some(Way::Inbound) => TICKWIRE_WAY_INBOUND,
        Some(_) => TICKWIRE_WAY_OUTBOUND | TICKWIRE_WAY_INBOUND,
    }
}

/// A verdict's name as the metrics have it, such as "link_full", or "unknown". The text is the library's.
#[unsafe(no_mangle)]
pub extern "C" fn tickwire_verdict_name(verdict: u32) -> *const c_char {
    NAMES.get(verdict as usize).unwrap_or(&c"unknown").as_ptr()
}
