//! Errors, and the guard that keeps a panic from crossing into C.

use std::cell::RefCell;
use std::ffi::c_char;
use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use engine::lockstep::FileError;
use engine::{Error, SendError, replication};

/// `TICKWIRE_OK`, or one of the `TICKWIRE_ERROR` constants. Later versions may add errors.
pub type tickwire_status = i32;

pub const TICKWIRE_OK: tickwire_status = 0;
/// A pointer is null, a number is not one of its constants, or a text is not what it should be.
pub const TICKWIRE_ERROR_ARGUMENT: tickwire_status = -1;
/// A setting is unknown or impossible.
pub const TICKWIRE_ERROR_CONFIG: tickwire_status = -2;
/// The system refused an address, memory or a thread.
pub const TICKWIRE_ERROR_SYSTEM: tickwire_status = -3;
/// There is no room now. Try again after a poll.
pub const TICKWIRE_ERROR_FULL: tickwire_status = -4;
pub const TICKWIRE_ERROR_NOT_CONNECTED: tickwire_status = -5;
/// The message is over its size limit.
pub const TICKWIRE_ERROR_TOO_LARGE: tickwire_status = -6;
/// The host has failed, or is a forked child's copy, and should be destroyed.
pub const TICKWIRE_ERROR_FAILED: tickwire_status = -7;
/// Packed bits, a replicated update saved bytes or a file are not what they should be.
pub const TICKWIRE_ERROR_MALFORMED: tickwire_status = -8;
/// The server, or a saved world, has another schema.
pub const TICKWIRE_ERROR_SCHEMA: tickwire_status = -9;
/// The entity is gone, or not in view.
pub const TICKWIRE_ERROR_NO_SUCH_ENTITY: tickwire_status = -10;

thread_local! {
    static LAST_ERROR: RefCell<[u8; 512]> = const { RefCell::new([0; _]) };
}

/// An error whose message has been left for `tickwire_last_error`.
pub(crate) struct Failure(tickwire_status);

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

pub(crate) fn failure(status: tickwire_status, message: impl Display) -> Failure {
    LAST_ERROR.with_borrow_mut(|buffer| {
        buffer.fill(0);
        let [text @ .., _] = buffer;
        // A longer message is cut short.
        let _ = write!(&mut text[..], "{message}");
    });
    Failure(status)
}

/// The engine's errors use Rust's names for what C does with these functions.
const C_NAMES: [(&str, &str); 7] = [
    ("`require_tokens`", "`tickwire_config_add_token_key`"),
    ("`token_key`", "`tickwire_config_add_token_key`"),
    ("`server_key`", "`tickwire_config_set_server_key`"),
    ("`key`", "`tickwire_config_set_server_key`"),
    ("`require_approval`", "`tickwire_config_require_approval`"),
    ("`block`", "`tickwire_server_block`"),
    ("`Server::polled`", "`tickwire_server_polled`"),
];

pub(crate) fn in_c_terms(message: impl Display) -> String {
    let message = message.to_string();
    // The name of an unknown setting is the caller's own text.
    let (start, rest) = message.split_at(
        message.find("there is no setting").and_then(|at| Some(at + message[at..].find(';')?)).unwrap_or(0),
    );
    start.to_owned() + &C_NAMES.iter().fold(rest.to_owned(), |text, (rust, c)| text.replace(rust, c))
}

pub(crate) fn bad_argument(message: impl Display) -> Failure {
    failure(TICKWIRE_ERROR_ARGUMENT, message)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Config { .. } => TICKWIRE_ERROR_CONFIG,
            Error::Resolve(_) => TICKWIRE_ERROR_ARGUMENT,
            Error::NotConnected => TICKWIRE_ERROR_NOT_CONNECTED,
            Error::Full(_) => TICKWIRE_ERROR_FULL,
            Error::ShardFailed { .. } | Error::Forked => TICKWIRE_ERROR_FAILED,
            _ => TICKWIRE_ERROR_SYSTEM,
        };
        failure(status, in_c_terms(error))
    }
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        let status = match error {
            SendError::Full => return failure(TICKWIRE_ERROR_FULL, "the send queue is full"),
            SendError::NotConnected | SendError::Moving => TICKWIRE_ERROR_NOT_CONNECTED,
            SendError::TooLarge { .. } => TICKWIRE_ERROR_TOO_LARGE,
            _ => TICKWIRE_ERROR_ARGUMENT,
        };
        failure(status, error)
    }
}

impl From<replication::Error> for Failure {
    fn from(error: replication::Error) -> Self {
        use replication::Error::{Full, Malformed, NoSuchEntity, OutOfOrder, SchemaMismatch, TooManyGroups};
        let status = match error {
            Malformed | OutOfOrder => TICKWIRE_ERROR_MALFORMED,
            SchemaMismatch(_) => TICKWIRE_ERROR_SCHEMA,
            NoSuchEntity => TICKWIRE_ERROR_NO_SUCH_ENTITY,
            Full | TooManyGroups => TICKWIRE_ERROR_FULL,
            _ => TICKWIRE_ERROR_ARGUMENT,
        };
        failure(status, error)
    }
}

impl From<engine::lobby::Refusal> for Failure {
    fn from(refusal: engine::lobby::Refusal) -> Self {
        bad_argument(refusal)
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        failure(
            if matches!(error, FileError::Io(_)) { TICKWIRE_ERROR_SYSTEM } else { TICKWIRE_ERROR_MALFORMED },
            error,
        )
    }
}

impl From<engine::settings::SettingsError> for Failure {
    fn from(error: engine::settings::SettingsError) -> Self {
        failure(TICKWIRE_ERROR_CONFIG, in_c_terms(error))
    }
}

pub(crate) fn guard(call: impl FnOnce() -> Outcome) -> tickwire_status {
    let outcome = catch_unwind(AssertUnwindSafe(call));
    outcome
        .unwrap_or_else(|_| Err(failure(TICKWIRE_ERROR_FAILED, "Tickwire panicked")))
        .map_or_else(|failure| failure.0, |()| TICKWIRE_OK)
}

/// What this thread's last error was, in words. The text is the library's, and changes with the next error.
#[unsafe(no_mangle)]
pub extern "C" fn tickwire_last_error() -> *const c_char {
    LAST_ERROR.with(|buffer| buffer.as_ptr().cast_const().cast())
}

/// The library's version, such as "0.2.0".
#[unsafe(no_mangle)]
pub extern "C" fn tickwire_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
