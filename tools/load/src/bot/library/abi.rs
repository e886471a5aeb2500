//! The types of `tickwire_bot.h`, which describes each field.

use std::ffi::{c_char, c_void};

#[repr(C)]
pub struct Client {
    pub number: u64,
    pub seed: u64,
    pub group: *const c_char,
}

#[repr(C)]
pub struct Message {
    pub data: *const u8,
    pub size: usize,
    pub mode: u8,
    pub channel: u8,
}

#[repr(C)]
pub struct Context {
    pub due_us: u64,
    pub phase: f64,
    pub is_measuring: bool,
    pub internal: *mut c_void,
    pub wake_at: unsafe extern "C" fn(*mut Self, u64),
    pub send: unsafe extern "C" fn(*mut Self, u8, u8, *const u8, usize) -> bool,
    pub start: unsafe extern "C" fn(*mut Self, *const c_char, u64) -> u64,
    pub start_unreliable: unsafe extern "C" fn(*mut Self, *const c_char, u64) -> u64,
    pub end: unsafe extern "C" fn(*mut Self, u64) -> bool,
    pub fail: unsafe extern "C" fn(*mut Self, u64, *const c_char),
    pub expect: unsafe extern "C" fn(*mut Self, u8),
    pub answered: unsafe extern "C" fn(*mut Self, u64),
    pub leave: unsafe extern "C" fn(*mut Self),
}

/// The bot's functions may unwind, so that a C++ exception ends the process with a message, and is not
/// undefined behaviour.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bot {
    pub size: usize,
    pub create: Option<unsafe extern "C-unwind" fn(*const Client) -> *mut c_void>,
    pub destroy: Option<unsafe extern "C-unwind" fn(*mut c_void)>,
    pub hello: Option<unsafe extern "C-unwind" fn(*const Client, *mut u8, usize) -> usize>,
    pub wake: Option<unsafe extern "C-unwind" fn(*mut c_void, *mut Context)>,
    pub message: Option<unsafe extern "C-unwind" fn(*mut c_void, *mut Context, *const Message)>,
    pub early_message: Option<unsafe extern "C-unwind" fn(*mut c_void, *const Message)>,
    pub timed_out: Option<unsafe extern "C-unwind" fn(*mut c_void, *mut Context, u64)>,
}

pub type Main = unsafe extern "C-unwind" fn() -> *const Bot;
