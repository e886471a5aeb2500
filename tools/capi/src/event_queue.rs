//! Gives the engine's batches to C, as much as fits in each call.

use std::collections::VecDeque;
use std::time::Duration;

use engine::{Error, EventIter, Events, Host};

use crate::connection::Users;
use crate::events::{TICKWIRE_EVENT_CONNECTED, TICKWIRE_EVENT_DISCONNECTED, tickwire_event};
use crate::pointers::write_padded;

/// The most events that wait for the next call. A call that would hold back more ends there.
const MAX_HELD: usize = 4096;
/// The most bytes that are copied out of one batch, so that a call can go on with the next.
const MAX_COPIED: usize = 256 << 10;

/// The caller's array, whose elements may be larger than this version's events.
pub(crate) struct EventArray {
    start: *mut tickwire_event,
    stride: usize,
    capacity: usize,
    pub len: usize,
}

impl EventArray {
    /// `start` must be valid for `capacity` elements of `stride` bytes, each at least an event's size.
    pub unsafe fn new(start: *mut tickwire_event, stride: usize, capacity: usize) -> Self {
        Self { start, stride, capacity, len: 0 }
    }

    fn is_full(&self) -> bool {
        self.len == self.capacity
    }

    fn set(&mut self, index: usize, event: tickwire_event) {
        assert!(index < self.capacity);
        // SAFETY: the element is within the array.
        unsafe { write_padded(self.start.byte_add(index * self.stride), self.stride, event) };
    }

    fn get(&self, index: usize) -> tickwire_event {
        assert!(index < self.len);
        // SAFETY: the element has been written.
        unsafe { self.start.byte_add(index * self.stride).read_unaligned() }
    }

    fn push(&mut self, event: tickwire_event) {
        self.set(self.len, event);
        self.len += 1;
    }
}

struct Batch {
    /// It borrows from the events, so it is dropped first.
    rest: EventIter<'static>,
    _events: Events,
}

impl Batch {
    fn new(events: Events) -> Self {
        // SAFETY: the iterator points at what `events` keeps alive on the heap, and goes before it.
        let rest = unsafe { std::mem::transmute::<EventIter<'_>, EventIter<'static>>(events.iter()) };
        Self { rest, _events: events }
    }
}

pub(crate) struct EventQueue {
    pub users: Users,
    batch: Option<Batch>,
    /// Events of that batch whose connection was new in the last call, and had no user pointer yet.
    held: VecDeque<tickwire_event>,
    /// The bytes of this call's events from the batch before.
    copied: Vec<u8>,
    calls: u64,
}

impl EventQueue {
    pub fn new(max_connections: usize) -> Self {
        Self {
            users: Users::new(max_connections),
            batch: None,
            held: VecDeque::with_capacity(MAX_HELD),
            copied: Vec::with_capacity(MAX_COPIED),
            calls: 0,
        }
    }

    /// Gives what is left from the last call, and then what is new.
    pub fn poll(&mut self, host: &mut Host, timeout: Duration, out: &mut EventArray) -> Result<(), Error> {
        self.calls += 1;
        while !out.is_full()
            && let Some(event) = self.held.pop_front()
        {
            out.push(tickwire_event { user: self.users.enter(event.connection).pointer, ..event });
        }
        self.take_from_batch(out);
        if out.is_full() || !self.held.is_empty() || !self.copy_out_of_batch(out) {
            return Ok(());
        }
        self.batch = None;
        match host.wait(if out.len == 0 { timeout } else { Duration::ZERO }) {
            Ok(events) => self.batch = Some(Batch::new(events)),
            // The host fails again in the next call, after these events have been seen.
            Err(_) if out.len > 0 => {}
            Err(error) => return Err(error),
        }
        self.take_from_batch(out);
        Ok(())
    }

    fn take_from_batch(&mut self, out: &mut EventArray) {
        let Some(batch) = &mut self.batch else { return };
        while !out.is_full()
            && self.held.len() < MAX_HELD
            && let Some(event) = batch.rest.next().map(tickwire_event::new)
        {
            let user = self.users.enter(event.connection);
            if user.connected_in == self.calls {
                self.held.push_back(event);
                continue;
            } else if event.kind == TICKWIRE_EVENT_CONNECTED {
                user.connected_in = self.calls;
            }
            out.push(tickwire_event { user: user.pointer, ..event });
        }
    }

    /// Makes the events in `out` independent of their batch. Returns `false` if they need it: they are
    /// too large, or one is a disconnect, whose id must go on working until the next call.
    fn copy_out_of_batch(&mut self, out: &mut EventArray) -> bool {
        let events = || (0..out.len).map(|index| out.get(index));
        if events().any(|event| event.kind == TICKWIRE_EVENT_DISCONNECTED)
            || events().map(|event| event.len + event.user_data_len).sum::<usize>() > MAX_COPIED
        {
            return false;
        }
        self.copied.clear();
        for index in 0..out.len {
            let event = out.get(index);
            let (data, user_data) =
                (self.copy(event.data, event.len), self.copy(event.user_data, event.user_data_len));
            out.set(index, tickwire_event { data, user_data, ..event });
        }
        true
    }

    /// There is room, so the earlier copies stay where they are.
    fn copy(&mut self, bytes: *const u8, len: usize) -> *const u8 {
        if len == 0 {
            return bytes;
        }
        let start = self.copied.len();
        // SAFETY: an event's pointer and length describe bytes of the batch, which is still held.
        self.copied.extend_from_slice(unsafe { std::slice::from_raw_parts(bytes, len) });
        self.copied.as_ptr().wrapping_add(start)
    }
}
