//! Passes the library's log to a C function.

use std::ffi::{CString, c_char, c_void};
use std::sync::{Mutex, Once, PoisonError};

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::status::{guard, tickwire_status};

pub const TICKWIRE_LOG_ERROR: u32 = 1;
pub const TICKWIRE_LOG_WARNING: u32 = 2;
pub const TICKWIRE_LOG_INFO: u32 = 3;

/// Takes one line, which is valid during the call. Calls come one at a time, from any thread but a
/// shard's. It must not call the library, throw or longjmp.
pub type tickwire_logger =
    Option<unsafe extern "C" fn(context: *mut c_void, level: u32, message: *const c_char)>;

/// The function, and the address of its context.
static LOGGER: Mutex<(tickwire_logger, usize)> = Mutex::new((None, 0));

struct Forwarder;

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= Level::INFO
    }

    fn event(&self, event: &Event) {
        let mut line = String::new();
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            line += &format!("{value:?}")
        });
        let level = match *event.metadata().level() {
            Level::ERROR => TICKWIRE_LOG_ERROR,
            Level::WARN => TICKWIRE_LOG_WARNING,
            _ => TICKWIRE_LOG_INFO,
        };
        let logger = LOGGER.lock().unwrap_or_else(PoisonError::into_inner);
        if let ((Some(call), context), Ok(line)) = (*logger, CString::new(line)) {
            // SAFETY: the caller of `tickwire_set_logger` guarantees that both are valid, and the lock keeps them current.
            unsafe { call(std::ptr::with_exposed_provenance_mut(context), level, line.as_ptr()) };
        }
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

/// Sets the one log function of the process. Null turns logging off. When this returns, the old
/// function is not running and will not be called again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_set_logger(
    logger: tickwire_logger,
    context: *mut c_void,
) -> tickwire_status {
    guard(|| {
        static INSTALL: Once = Once::new();
        // If Rust code in the process has a subscriber already, the log goes there.
        INSTALL.call_once(|| _ = tracing::subscriber::set_global_default(Forwarder));
        *LOGGER.lock().unwrap_or_else(PoisonError::into_inner) = (logger, context.expose_provenance());
        Ok(())
    })
}
