//! A bounded queue of events for the application.

use std::collections::VecDeque;

/// Beyond this many unread events the oldest are dropped, so a program that never reads them does not leak.
const MAX_UNREAD: usize = 1024;

pub(super) struct EventQueue<T>(VecDeque<T>);

impl<T> EventQueue<T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn push(&mut self, event: T) {
        if self.0.len() == MAX_UNREAD {
            self.0.pop_front();
        }
        self.0.push_back(event);
    }

    pub fn pop(&mut self) -> Option<T> {
        self.0.pop_front()
    }
}
