//! What has arrived from a peer, across its restarts.
//!
//! Each process at an address has a sequence of its own, and each sequence a window. So a new
//! process is heard at once, and a late copy of an old one's packet is still known for a duplicate.

use arrayvec::ArrayVec;

use super::Header;
use super::restart::RestartDetector;
use super::window::{WINDOW, Window};
use crate::base::time::Micros;

const MAX_SEQUENCES: usize = 8;

pub(super) struct Received {
    /// The last one to be heard from is first, and is the one that headers acknowledge.
    windows: ArrayVec<Window, MAX_SEQUENCES>,
    /// For the sequence that began at 0, if there is one.
    detector: RestartDetector,
}

impl Received {
    pub fn new(window: Option<Window>) -> Self {
        Self { windows: window.into_iter().collect(), detector: RestartDetector::new() }
    }

    /// The window that a later link with this peer should keep. A peer that numbers from 0 will
    /// do so again.
    pub fn lasting_window(&self) -> Option<Window> {
        self.windows.first().copied().filter(|window| !window.is_from_zero)
    }

    /// One more than the newest number of the current sequence, if any has arrived.
    pub fn end(&self) -> Option<u32> {
        self.windows.first().filter(|window| window.history != 0).map(Window::end)
    }

    /// A header's `ack` and `history`.
    #[inline]
    pub fn acks(&self) -> (u32, u32) {
        self.windows.first().map_or((0, 0), |window| (window.start, window.history & !window.withheld))
    }

    #[inline]
    pub fn on_header(&mut self, header: &Header) {
        if let Some(window) = self.windows.first_mut().filter(|window| window.is_from_zero) {
            self.detector.on_header(header, window);
        }
    }

    /// Turns to a packet's sequence, and returns whether the packet is to be delivered.
    #[inline]
    pub fn is_new(&mut self, header: &Header, payload: &[u8], now: Micros) -> bool {
        let distance = self.windows.first().and_then(|window| window.distance(header.number));
        if distance.is_none_or(|distance| distance > WINDOW) {
            self.select(header);
        }
        match &mut self.windows[0] {
            window if window.is_from_zero => self.detector.is_new(header, payload, window, now),
            window => window.is_new(header.number),
        }
    }

    /// Marks the packet that has just been found new.
    #[inline]
    pub fn insert(&mut self, header: &Header, payload: &[u8]) {
        let Some(window) = self.windows.first_mut() else { return };
        window.insert(header.number);
        if window.is_from_zero {
            self.detector.record(header, payload);
        }
    }

    /// Puts the nearest window first, or a new one if none is near.
    fn select(&mut self, header: &Header) {
        let distances = self.windows.iter().map(|window| window.distance(header.number));
        match distances.enumerate().filter_map(|(index, distance)| Some((distance?, index))).min() {
            Some((_, index)) => self.windows[..=index].rotate_right(1),
            None => {
                self.windows.truncate(MAX_SEQUENCES - 1);
                self.windows.insert(0, Window::new(header.number));
                if self.windows[0].is_from_zero {
                    self.detector = RestartDetector::new();
                }
            }
        }
        self.on_header(header);
    }
}
