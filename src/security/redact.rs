//! Keeps keys and tokens out of messages that quote what a user gave.

use std::fmt::Display;

use super::keys::{SERVER_LABEL, TOKEN_LABEL};

/// A key has 64 hex digits and a token over 130 characters. These also catch one that was cut short.
const HEX_DIGITS: usize = 40;
const TOKEN_CHARACTERS: usize = 64;

/// `text` with `<secret>` in place of whatever looks like a key or a connect token. Pass an error
/// through it if it quotes a path or a value, since people paste a secret where its file is meant.
///
/// ```
/// let error = format!("cannot open {}", tickwire::TokenKey::generate()?.to_secret_string());
/// assert_eq!(tickwire::redacted(error), "cannot open tickwire-token-key:<secret>");
/// # Ok::<(), tickwire::KeyError>(())
/// ```
pub fn redacted(text: impl Display) -> String {
    let mut shown = String::new();
    for piece in text.to_string().split_inclusive(|c| !is_base64url(c)) {
        let word = piece.trim_end_matches(|c| !is_base64url(c));
        let is_secret = looks_secret(word) || !word.is_empty() && ends_with_label(&shown);
        shown.extend([if is_secret { "<secret>" } else { word }, &piece[word.len()..]]);
    }
    shown
}

fn is_base64url(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

fn looks_secret(word: &str) -> bool {
    word.len() >= TOKEN_CHARACTERS
        || word.split(|c: char| !c.is_ascii_hexdigit()).any(|digits| digits.len() >= HEX_DIGITS)
}

fn ends_with_label(text: &str) -> bool {
    let tail = |label: &str| text.get(text.len().saturating_sub(label.len())..);
    [SERVER_LABEL, TOKEN_LABEL]
        .iter()
        .any(|label| tail(label).is_some_and(|tail| tail.eq_ignore_ascii_case(label)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ServerKey, TokenClaims, TokenKey};

    #[test]
    fn keys_and_tokens_are_hidden_whole_or_cut_short() {
        let (server, token_key) = (ServerKey::from_bytes([0xAB; 32]), TokenKey::from_bytes([0xCD; 32]));
        let address = "127.0.0.1:7777".parse().unwrap();
        let claims = TokenClaims::new(1, address, server.public_key(), std::time::SystemTime::UNIX_EPOCH);
        let token = claims.seal(&token_key).unwrap().to_secret_string();
        let labelled = server.to_secret_string();
        for (given, shown) in [
            (&labelled[..], "tickwire-server-key:<secret>"),
            (&labelled.to_uppercase()[..30], "TICKWIRE-SERVER-KEY:<secret>"),
            (&labelled[20..], "<secret>"),
            (&labelled[20..70], "<secret>"),
            (&token[..], "<secret>"),
            (&token[..80], "<secret>"),
        ] {
            assert_eq!(redacted(format_args!("é \"{given}\": no")), format!("é \"{shown}\": no"));
        }
    }

    #[test]
    fn paths_and_the_names_of_settings_are_left_alone() {
        let text = "/etc/tickwire/server.key: TICKWIRE_CHANNEL_31_MAX_MESSAGE_SIZE_UNRELIABLE_SEQUENCED, \
                    `tickwire-token-key:` and 64 hex digits";
        assert_eq!(redacted(text), text);
    }
}
