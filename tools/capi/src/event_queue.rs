//! Copies the engine's batches of events into the C caller's array, as many as fit in each poll.

use std::collections::VecDeque;
use std::time::Duration;

use engine::{Error, EventIter, Events, Host};

use crate::events::{
    TICKWIRE_EVENT_ARRIVED, TICKWIRE_EVENT_CONNECTED, TICKWIRE_EVENT_DISCONNECTED, TICKWIRE_EVENT_LEFT,
    tickwire_event,
};
use crate::pointers::write_padded;
use crate::user_pointers::UserPointers;

/// The most events that are deferred to the next poll. A poll that would defer more ends there.
const MAX_DEFERRED: usize = 4096;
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
    pub users: UserPointers,
    batch: Option<Batch>,
    /// Events of that batch that were deferred, because their connection was new in the last poll and
    /// had no user pointer yet.
    deferred: VecDeque<tickwire_event>,
    /// Copies of the bytes of this poll's events that came from the previous batch.
    copied: Vec<u8>,
    polls: u64,
    /// Whether the last poll may have left events, of which no descriptor tells.
    pub has_more: bool,
}

impl EventQueue {
    pub fn new(max_connections: usize) -> Self {
        Self {
            users: UserPointers::new(max_connections),
            batch: None,
            deferred: VecDeque::with_capacity(MAX_DEFERRED),
            copied: Vec::with_capacity(MAX_COPIED),
            polls: 0,
            has_more: false,
        }
    }

    /// Writes the events left from the last poll, and then new ones.
    pub fn poll(&mut self, host: &mut Host, timeout: Duration, out: &mut EventArray) -> Result<(), Error> {
        (self.polls, self.has_more) = (self.polls + 1, true);
        while !out.is_full()
            && let Some(event) = self.deferred.pop_front()
        {
            out.push(self.users.attach(event));
        }
        self.take_from_batch(out);
        if out.is_full() || !self.deferred.is_empty() || !self.copy_out_of_batch(out) {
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
        self.has_more = out.is_full() || !self.deferred.is_empty();
        Ok(())
    }

    /// The next event that no poll has had room for. After the last, their batch is released.
    pub fn take_unseen(&mut self) -> Option<tickwire_event> {
        let event =
            self.deferred.pop_front().or_else(|| self.batch.as_mut()?.rest.next().map(tickwire_event::new));
        self.batch.take_if(|_| event.is_none());
        event
    }

    fn take_from_batch(&mut self, out: &mut EventArray) {
        let Some(batch) = &mut self.batch else { return };
        while !out.is_full()
            && self.deferred.len() < MAX_DEFERRED
            && let Some(event) = batch.rest.next().map(tickwire_event::new)
        {
            match (self.users.of_event(&event), event.kind) {
                (Some(user), _) if user.connected_in_poll == self.polls => {
                    self.deferred.push_back(event);
                    continue;
                }
                (Some(user), TICKWIRE_EVENT_CONNECTED | TICKWIRE_EVENT_ARRIVED) => {
                    user.connected_in_poll = self.polls
                }
                _ => {}
            }
            out.push(self.users.attach(event));
        }
    }

    /// Makes the events in `out` independent of their batch. Returns `false` if they need it: they are
    /// too large, or one is the last of its connection, whose id must go on working until the next call.
    fn copy_out_of_batch(&mut self, out: &mut EventArray) -> bool {
        let events = || (0..out.len).map(|index| out.get(index));
        if events().any(|event| matches!(event.kind, TICKWIRE_EVENT_DISCONNECTED | TICKWIRE_EVENT_LEFT))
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

    /// The caller has checked that the bytes fit, so the buffer does not reallocate and earlier copies
    /// stay valid.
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
