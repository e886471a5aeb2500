//! Turns SIGINT and SIGTERM into a request to stop.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

const SIGNALS: [i32; 2] = [SIGINT, SIGTERM];
/// Signals this close together are one request: `timeout` signals its child, and then the child's group.
const SAME_REQUEST: Duration = Duration::from_millis(500);

/// Returns a flag that SIGINT and SIGTERM set, for a loop that should stop cleanly on Ctrl-C.
///
/// Another signal, half a second or more after the first, ends the process with status 1. The handlers
/// stay installed for the life of the process.
pub fn interrupt_flag() -> io::Result<Arc<AtomicBool>> {
    static IS_INSTALLED: Mutex<bool> = Mutex::new(false);
    let mut is_installed = IS_INSTALLED.lock().unwrap_or_else(PoisonError::into_inner);
    let stop = Arc::new(AtomicBool::new(false));
    for signal in SIGNALS {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    if !*is_installed {
        exit_on_later_signal()?;
        *is_installed = true;
    }
    Ok(stop)
}

fn exit_on_later_signal() -> io::Result<()> {
    let ((mut signals, notifier), is_armed) = (UnixStream::pair()?, Arc::new(AtomicBool::new(false)));
    for signal in SIGNALS {
        signal_hook::flag::register_conditional_shutdown(signal, 1, is_armed.clone())?;
        signal_hook::low_level::pipe::register(signal, notifier.try_clone()?)?;
    }
    let arm = move || {
        if signals.read_exact(&mut [0]).is_ok() {
            std::thread::sleep(SAME_REQUEST);
            is_armed.store(true, Ordering::SeqCst);
            // A write to a closed socket would raise SIGPIPE in the handler.
            std::mem::forget(signals);
        }
    };
    std::thread::Builder::new().name("interrupt".to_owned()).spawn(arm).map(drop)
}
