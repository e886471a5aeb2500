//! Bots in C or C++, from a shared library.
#![allow(unsafe_code, reason = "it calls C")]

mod abi;
mod calls;

use std::ffi::{CString, c_void};
use std::io::Write;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use calls::with_context;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use tickwire::{Credentials, Message};

use super::{Bot, Context, NewClient, Operation, SessionBot};
use crate::error::{Error, invalid};

/// A shared library with a bot that follows `tickwire_bot.h`. It stays loaded for the life of the process,
/// since it may have started threads.
#[derive(Clone, Copy)]
pub struct BotLibrary(abi::Bot, OneThread);

/// The header promises that every call comes from one thread, so a library is not `Send`.
type OneThread = PhantomData<*const ()>;

impl std::fmt::Debug for BotLibrary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BotLibrary").finish_non_exhaustive()
    }
}

/// How many bots exist. A test ends with none.
static BOTS: AtomicUsize = AtomicUsize::new(0);

/// A game's code may call `exit(0)`, as when it cannot find its data, and a gate must not take that for a pass.
extern "C" fn refuse_exit_of_a_bot() {
    if BOTS.load(Relaxed) > 0 {
        let _ = writeln!(std::io::stderr(), "error: a bot ended the process in the middle of the test");
        signal_hook::low_level::exit(1);
    }
}

fn with_client<T>(client: NewClient, call: impl FnOnce(*const abi::Client) -> T) -> T {
    let group = CString::new(client.group.replace('\0', "")).unwrap_or_default();
    call(&abi::Client { number: client.number as u64, seed: client.seed, group: group.as_ptr() })
}

fn c_message(message: &Message) -> abi::Message {
    let bytes = message.bytes();
    abi::Message {
        data: bytes.as_ptr(),
        size: bytes.len(),
        mode: message.mode() as u8,
        channel: message.channel(),
    }
}

impl BotLibrary {
    /// Loads the file at this path. Unlike `dlopen`, it does not search for a bare name.
    ///
    /// # Safety
    /// This runs the library's code, which must be sound and keep to the header.
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = Path::new(".").join(path);
        let wrong = |problem: &dyn std::fmt::Display| invalid(format_args!("cannot load the bot: {problem}"));
        // SAFETY: the caller's promise. A missing symbol is found now, and not in the middle of a test.
        let library =
            unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) }.map_err(|cause| wrong(&cause))?;
        // SAFETY: the header gives this function's type.
        let main =
            *unsafe { library.get::<abi::Main>(b"tickwire_bot_main") }.map_err(|cause| wrong(&cause))?;
        std::mem::forget(library);
        // SAFETY: the function takes nothing, and may be called any number of times.
        unsafe { libc::atexit(refuse_exit_of_a_bot) };
        // SAFETY: it returns null or a bot, which begins with its size. The rest is read only if it is there.
        let bot = unsafe {
            let bot = main();
            (!bot.is_null() && bot.cast::<usize>().read() >= size_of::<abi::Bot>()).then(|| bot.read())
        };
        let bot = bot.filter(|bot| bot.create.is_some() && bot.wake.is_some());
        let bot = bot.ok_or_else(|| {
            wrong(&"`tickwire_bot_main` must return a bot with `size`, `create` and `wake` set")
        })?;
        Ok(Self(bot, PhantomData))
    }

    /// What writes a client's hello, if the library has that.
    pub(crate) fn hello_writer(self) -> Option<impl Fn(NewClient) -> Vec<u8>> {
        let write = self.0.hello?;
        Some(move |client: NewClient| {
            let mut hello = vec![0; Credentials::MAX_HELLO];
            // SAFETY: the pointers are good for the call, and the capacity is the buffer's.
            let len = with_client(client, |client| unsafe { write(client, hello.as_mut_ptr(), hello.len()) });
            // One that did not fit, as `snprintf` says, is then refused as too long.
            hello.resize(len.min(Credentials::MAX_HELLO + 1), 0);
            hello
        })
    }

    pub(crate) fn create(self, client: NewClient) -> impl SessionBot + use<> {
        BOTS.fetch_add(1, Relaxed);
        // SAFETY: the pointer is good for the call.
        let state = self.0.create.map(|create| with_client(client, |client| unsafe { create(client) }));
        LibraryBot { functions: self.0, state: state.unwrap_or_default() }
    }
}

struct LibraryBot {
    functions: abi::Bot,
    /// What `create` returned, until `destroy` gets it.
    state: *mut c_void,
}

impl Bot for LibraryBot {
    fn wake(&mut self, cx: &mut Context) {
        if let Some(wake) = self.functions.wake {
            // SAFETY: the state is the bot's own, and the context is good for the call.
            with_context(cx, None, |cx| unsafe { wake(self.state, cx) });
        }
    }

    fn message(&mut self, cx: &mut Context, message: &Message) {
        with_context(cx, Some(message), |cx| {
            if let Some(on_message) = self.functions.message {
                // SAFETY: as in `wake`, and the message is good for the call.
                unsafe { on_message(self.state, cx, &c_message(message)) }
            }
        });
    }

    fn early_message(&mut self, message: &Message) {
        if let Some(on_message) = self.functions.early_message {
            // SAFETY: the state is the bot's own, and the message is good for the call.
            unsafe { on_message(self.state, &c_message(message)) }
        }
    }

    fn timed_out(&mut self, cx: &mut Context, operation: Operation) {
        if let Some(timed_out) = self.functions.timed_out {
            // SAFETY: as in `wake`.
            with_context(cx, None, |cx| unsafe { timed_out(self.state, cx, operation.0) });
        }
    }
}

impl SessionBot for LibraryBot {}

impl Drop for LibraryBot {
    fn drop(&mut self) {
        if let Some(destroy) = self.functions.destroy {
            // SAFETY: the state is the bot's own, and is not used again.
            unsafe { destroy(self.state) }
        }
        BOTS.fetch_sub(1, Relaxed);
    }
}
