//! The [`Bot`] trait, and what a bot works with.

mod context;
mod library;
mod measurement;
mod open_operations;
mod operations;
mod sequence;
mod stall;
mod state;

use tickwire::{Message, Redirect};

pub use context::Context;
pub use library::BotLibrary;
pub(crate) use measurement::Measurement;
pub use open_operations::Operation;
pub(crate) use operations::check_operation_name;
pub(crate) use stall::TrafficSample;
pub(crate) use state::BotState;

use crate::report::ModeCounts;

/// One client of a load test. Each connection gets a new one.
pub trait Bot {
    /// Called once the client is connected and the test has begun, and then at each time that it
    /// asks for with [`Context::wake_at`].
    fn wake(&mut self, cx: &mut Context);

    /// A message has come from the server. By default it is only counted.
    fn message(&mut self, cx: &mut Context, message: &Message) {
        cx.count(message, None);
    }

    /// A message has come before the first stage, such as the welcome to a client that connects beforehand. It
    /// is not counted, and the bot can act on it when it is first woken.
    fn early_message(&mut self, _message: &Message) {}

    /// An operation has reached its timeout, and has been counted as failed.
    fn timed_out(&mut self, _cx: &mut Context, _operation: Operation) {}

    /// The server has moved the client to another. From here on it talks to that one.
    fn redirected(&mut self, _cx: &mut Context, _redirect: &Redirect) {}
}

/// A [`Bot`] with the extra calls that a scenario's bot needs to count a `world` server's ticks itself.
pub(crate) trait SessionBot: Bot {
    /// How many messages it waits for, in addition to those passed to [`Context::expect`].
    fn outstanding(&self) -> u64 {
        0
    }

    /// Whether it sends when an answer comes, and so may have no timer.
    fn is_paced_by_answers(&self) -> bool {
        false
    }

    /// Called when the connection has ended, to add what was lost or never sent.
    fn add_final_counts(&self, _: &mut ModeCounts) {}
}

/// A bot from outside this crate.
pub(crate) struct UserBot<B>(pub B);

impl<B: Bot> Bot for UserBot<B> {
    fn wake(&mut self, cx: &mut Context) {
        self.0.wake(cx);
    }

    fn message(&mut self, cx: &mut Context, message: &Message) {
        self.0.message(cx, message);
    }

    fn early_message(&mut self, message: &Message) {
        self.0.early_message(message);
    }

    fn timed_out(&mut self, cx: &mut Context, operation: Operation) {
        self.0.timed_out(cx, operation);
    }

    fn redirected(&mut self, cx: &mut Context, redirect: &Redirect) {
        self.0.redirected(cx, redirect);
    }
}

impl<B: Bot> SessionBot for UserBot<B> {}

/// A client that is about to connect.
#[derive(Clone, Copy)]
pub(crate) struct NewClient<'a> {
    pub number: usize,
    pub group: &'a str,
    /// How often it has dialled before.
    pub dials: u32,
    /// See [`Context::seed`].
    pub seed: u64,
}
