//! The names of settings.

/// The longest name of a setting, in bytes.
pub(super) const MAX_NAME: usize = 128;

/// The canonical spelling: `Channel.3.max-size` becomes `channel_3_max_size`.
pub(super) fn normalise(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', '.'], "_")
}
