//! Notices the restart of a peer that numbers from 0 each time.
//!
//! Its new packets have the numbers of its old ones, so only their bytes and their acks tell them
//! from resends. A packet that could be either is neither delivered nor acknowledged.

use super::Header;
use super::window::{WINDOW, Window};
use crate::base::time::{Micros, SECOND};
use crate::delivery::sequence::lead;

/// How long after a restart the old process's datagrams may still arrive.
const DATAGRAM_LIFETIME: Micros = 3 * SECOND;

/// Of a sequence's first 32 packets, which a restart repeats first, and of those in its window.
/// Zero stands for none.
type Checksums = [u32; 2 * WINDOW as usize];

fn index_of(number: u32) -> usize {
    (if number < WINDOW { number } else { WINDOW + number % WINDOW }) as usize
}

fn checksum(header: &Header, payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(header.number);
    hasher.update(&header.stream.to_le_bytes());
    hasher.update(payload);
    hasher.finalize().max(1)
}

pub(super) struct RestartDetector {
    current: Checksums,
    /// Those from before the last restart, and until when they matter.
    previous: Checksums,
    previous_until: Micros,
    /// The newest of our numbers that the peer's last header acknowledged.
    acknowledged: Option<u32>,
    /// One that the peer seems to have forgotten.
    forgotten: Option<u32>,
}

impl RestartDetector {
    pub fn new() -> Self {
        Self { current: [0; _], previous: [0; _], previous_until: 0, acknowledged: None, forgotten: None }
    }

    /// A header that acknowledges nothing, after one that did, is a late one or a restarted peer's.
    /// What has arrived so far gets no ack until the peer shows that it has not forgotten.
    pub fn on_header(&mut self, header: &Header, window: &mut Window) {
        let newest = header.after_newest_acked().map(|end| end.wrapping_sub(1));
        let before = std::mem::replace(&mut self.acknowledged, newest);
        if newest.is_none() && before.is_some() {
            (self.forgotten, window.withheld) = (before, window.history);
        } else if self.forgotten.take_if(|&mut number| header.acknowledges(number)).is_some() {
            window.withheld = 0;
        }
    }

    /// Whether a packet is to be delivered. Other bytes under a used number start the window anew.
    pub fn is_new(&mut self, header: &Header, payload: &[u8], window: &mut Window, now: Micros) -> bool {
        let (number, is_new) = (header.number, window.is_new(header.number));
        let has_just_restarted = now < self.previous_until;
        if is_new && !has_just_restarted {
            return true;
        }
        let (index, checksum) = (index_of(number), checksum(header, payload));
        let is_known = if number < WINDOW { self.current[index] != 0 } else { window.mark_of(number) != 0 };
        if is_known && self.current[index] == checksum {
            false
        } else if has_just_restarted
            && (self.previous[index] == checksum || lead(number, window.end()) >= WINDOW as i32)
        {
            window.withheld |= window.mark_of(number);
            false
        } else if is_known {
            *self = Self { previous: self.current, previous_until: now + DATAGRAM_LIFETIME, ..Self::new() };
            *window = Window::new(0);
            true
        } else {
            is_new
        }
    }

    pub fn record(&mut self, header: &Header, payload: &[u8]) {
        self.current[index_of(header.number)] = checksum(header, payload);
    }
}
