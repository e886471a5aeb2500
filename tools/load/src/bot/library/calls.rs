//! The functions that a C bot calls through its context.
//!
//! All have the same contract: `cx` is the context of the callback that is running, and each other pointer is
//! null or points to what the header says.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::time::Duration;

use tickwire::{Message, Mode, SendError};

use super::abi;
use crate::bot::{Context, Operation};
use crate::error::invalid;

/// What `internal` points to during a callback.
struct Call<'a, 'b> {
    cx: &'a mut Context<'b>,
    /// The message that the callback is for, until the bot has counted it.
    uncounted: Option<&'a Message<'a>>,
}

/// Runs a callback of the bot's. If it is for a message that the bot does not count, counts it as unsolicited.
pub fn with_context(cx: &mut Context, message: Option<&Message>, callback: impl FnOnce(*mut abi::Context)) {
    let (due_us, phase, is_measuring) = (cx.due().as_micros() as u64, cx.phase(), cx.is_playing());
    let mut call = Call { cx, uncounted: message };
    callback(&mut abi::Context {
        due_us,
        phase,
        is_measuring,
        internal: (&raw mut call).cast(),
        wake_at,
        send,
        start,
        start_unreliable,
        end,
        fail,
        expect,
        answered,
        leave,
    });
    if let Some(message) = call.uncounted.filter(|_| is_measuring) {
        call.cx.count_unsolicited(message);
    }
}

/// # Safety
/// `cx` is as the module says, and the result is dropped before the bot's code goes on.
unsafe fn call_of<'a>(cx: *mut abi::Context) -> &'a mut Call<'a, 'a> {
    // SAFETY: `with_context` made both, and does not touch them until the callback returns.
    unsafe { &mut *(*cx).internal.cast() }
}

/// Runs `action`, and ends the test if it finds a wrong argument.
///
/// # Safety
/// `cx` is as the module says.
unsafe fn act<T: Default>(
    cx: *mut abi::Context,
    name: &str,
    action: impl FnOnce(&mut Call) -> Result<T, &'static str>,
) -> T {
    // SAFETY: the caller's promise.
    let call = unsafe { call_of(cx) };
    action(call).unwrap_or_else(|problem| {
        call.cx.abort(invalid(format_args!("the bot called `{name}` with {problem}")));
        T::default()
    })
}

/// # Safety
/// `text` is null, or a C string that outlives the result.
unsafe fn text_of<'a>(text: *const c_char) -> Result<Cow<'a, str>, &'static str> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy()).ok_or("a null text")
}

fn mode_of(mode: u8) -> Result<Mode, &'static str> {
    Mode::ALL.get(usize::from(mode)).copied().ok_or("a mode that does not exist")
}

unsafe extern "C" fn wake_at(cx: *mut abi::Context, time_us: u64) {
    // SAFETY: the module's contract.
    unsafe { call_of(cx) }.cx.wake_at(Duration::from_micros(time_us));
}

unsafe extern "C" fn send(
    cx: *mut abi::Context,
    mode: u8,
    channel: u8,
    data: *const u8,
    size: usize,
) -> bool {
    let action = |call: &mut Call| {
        let bytes: &[u8] = match size {
            0 => &[],
            _ if data.is_null() || size > isize::MAX as usize => {
                return Err("null data, or a size that nothing has");
            }
            // SAFETY: the module's contract.
            _ => unsafe { std::slice::from_raw_parts(data, size) },
        };
        let channel = Some(channel).filter(|&channel| channel < 32).ok_or("a channel above 31")?;
        let mode = mode_of(mode)?;
        call.cx.offer(mode);
        match call.cx.try_send(mode.on(channel), bytes) {
            Ok(()) => return Ok(true),
            Err(SendError::Full | SendError::NotConnected) => {}
            Err(error) => call.cx.abort(invalid(format_args!("the bot's message cannot be sent: {error}"))),
        }
        Ok(false)
    };
    // SAFETY: the module's contract.
    unsafe { act(cx, "send", action) }
}

unsafe extern "C" fn start(cx: *mut abi::Context, name: *const c_char, timeout_us: u64) -> u64 {
    // SAFETY: the module's contract.
    unsafe {
        act(cx, "start", |call| Ok(call.cx.start(&text_of(name)?, Duration::from_micros(timeout_us)).0))
    }
}

unsafe extern "C" fn start_unreliable(cx: *mut abi::Context, name: *const c_char, timeout_us: u64) -> u64 {
    let timeout = Duration::from_micros(timeout_us);
    // SAFETY: the module's contract.
    unsafe { act(cx, "start_unreliable", |call| Ok(call.cx.start_unreliable(&text_of(name)?, timeout).0)) }
}

unsafe extern "C" fn end(cx: *mut abi::Context, operation: u64) -> bool {
    // SAFETY: the module's contract.
    unsafe { call_of(cx) }.cx.end(Operation(operation)).is_some()
}

unsafe extern "C" fn fail(cx: *mut abi::Context, operation: u64, reason: *const c_char) {
    // SAFETY: the module's contract.
    unsafe {
        act(cx, "fail", |call| text_of(reason).map(|reason| call.cx.fail(Operation(operation), &reason)))
    }
}

unsafe extern "C" fn expect(cx: *mut abi::Context, mode: u8) {
    // SAFETY: the module's contract.
    unsafe { act(cx, "expect", |call| mode_of(mode).map(|mode| call.cx.expect(mode))) }
}

unsafe extern "C" fn answered(cx: *mut abi::Context, asked_at_us: u64) {
    let action = |call: &mut Call| {
        call.cx
            .count(call.uncounted.take().ok_or("no message to count; call it once, from `message`")?, None);
        call.cx.answered(Duration::from_micros(asked_at_us));
        Ok(())
    };
    // SAFETY: the module's contract.
    unsafe { act(cx, "answered", action) }
}

unsafe extern "C" fn leave(cx: *mut abi::Context) {
    // SAFETY: the module's contract.
    unsafe { call_of(cx) }.cx.leave();
}
