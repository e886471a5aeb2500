//! Runs a target under libFuzzer, with the flags in `FUZZ_FLAGS`.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;

use libfuzzer_sys as _;

type Callback = unsafe extern "C" fn(*const u8, usize) -> c_int;

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        arguments: *mut *const *const c_char,
        callback: Callback,
    ) -> c_int;
}

static TARGET: OnceLock<fn(&[u8])> = OnceLock::new();

/// A panic cannot leave this function, so it aborts, which libFuzzer takes for a crash.
unsafe extern "C" fn call_target(bytes: *const u8, len: usize) -> c_int {
    // SAFETY: libFuzzer passes its own copy of an input, which is never null.
    TARGET.wait()(unsafe { std::slice::from_raw_parts(bytes, len) });
    0
}

/// Ends the process when libFuzzer is done.
pub fn run(name: &str, target: fn(&[u8])) {
    TARGET.set(target).expect("a process runs one target");
    // To merge, libFuzzer starts itself again with other flags, which the test harness would refuse.
    let program = std::env::current_exe().expect("a test has a program");
    let command = format!("sh -c 'FUZZ_FLAGS=$* exec \"$0\" --nocapture fuzz_{name}' {program:?}");
    let flags = std::env::var("FUZZ_FLAGS").unwrap_or_default();
    let words = std::iter::once(&*command).chain(flags.split_whitespace());
    let arguments: Vec<CString> = words.flat_map(CString::new).collect();
    let pointers: Vec<*const c_char> = arguments.iter().map(|argument| argument.as_ptr()).collect();
    // SAFETY: the count is that of the pointers, and their strings outlive the call.
    std::process::exit(unsafe {
        LLVMFuzzerRunDriver(&mut (pointers.len() as c_int), &mut pointers.as_ptr(), call_target)
    });
}
