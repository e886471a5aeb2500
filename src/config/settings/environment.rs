//! Which environment variables are settings.

use strsim::damerau_levenshtein as distance;

use super::name::normalise;

const PREFIX: &str = "tickwire";
/// A setting with one of these words in its name may control who can connect, or name the file that
/// does.
const SECURITY_WORDS: [&str; 11] =
    ["key", "token", "secret", "password", "auth", "secur", "cipher", "cookie", "block", "public", "config"];

/// The setting that an environment variable names. For a security variable with a misspelt prefix, such
/// as `TICKWRE_TOKEN_KEY`, it returns the whole variable, so that this is reported as unknown.
pub(super) fn setting_name(variable: &str) -> Option<String> {
    let variable = normalise(variable);
    match variable.strip_prefix(PREFIX).and_then(|rest| rest.strip_prefix('_')) {
        Some(name) => Some(name.to_owned()),
        None => {
            let is_near = |len: usize| variable.get(..len).is_some_and(|start| distance(start, PREFIX) <= 1);
            ((PREFIX.len() - 1..=PREFIX.len() + 1).any(is_near) && is_about_security(&variable))
                .then_some(variable)
        }
    }
}

/// Whether ignoring a setting of this name could leave a server unprotected. It allows for one typo.
pub(super) fn is_about_security(name: &str) -> bool {
    let is_near = |known: &str| known.len() > 4 && name.split('_').any(|word| distance(word, known) <= 1);
    SECURITY_WORDS.iter().any(|known| name.contains(known) || is_near(known))
}

/// Whether a name ends as those that Kubernetes and Docker make for a service: `_SERVICE_HOST`,
/// `_SERVICE_PORT_HTTP`, `_PORT` or `_PORT_80_TCP_ADDR`.
pub(super) fn is_service_link(name: &str) -> bool {
    let words: Vec<&str> = name.split('_').collect();
    words.ends_with(&["port"])
        || words.windows(2).any(|pair| match pair {
            ["service", "host" | "port"] => true,
            ["port", number] => number.parse::<u16>().is_ok(),
            _ => false,
        })
}
