//! Passes events to a game's callback, with a host that it can use meanwhile.

use std::ffi::c_void;

use crate::events::tickwire_event;
use crate::host::{Role, tickwire_host};

/// Takes one event, which is valid during the call. It may use `host` for anything but a poll, and must not throw or longjmp.
pub type tickwire_event_handler = Option<
    unsafe extern "C" fn(context: *mut c_void, host: *mut tickwire_host, event: *const tickwire_event),
>;

/// Runs a callback while `host`, which is away, stands for `role`.
pub(crate) unsafe fn lend<T>(host: *mut tickwire_host, role: Role, call: impl FnOnce() -> T) -> T {
    (*host).role = role;
    let result = call();
    (*host).role = Role::Away;
    result
}

pub(crate) unsafe fn pass_event(
    (handler, context): (tickwire_event_handler, *mut c_void),
    (host, role): (*mut tickwire_host, Role),
    event: tickwire_event,
) {
    let event = (*host).events.users.attach(event);
    lend(host, role, || handler.into_iter().for_each(|handler| handler(context, host, &raw const event)));
}
