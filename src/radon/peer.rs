//! What a socket keeps for one peer. It does no I/O.

use fastrand::Rng;

use super::mailbox::{Mailbox, Notice};
use super::{MAX_PAYLOAD, Options, Packet};
use crate::base::datagram::Path;
use crate::base::memory::{Id, List};
use crate::base::time::{Micros, SECOND};
use crate::protocol::radon::{HEADER, Header, InFlight, PeerState, Resumption};

/// A peer hears from the socket this many times in each timeout, and often enough for the default one.
const KEEP_ALIVES: Micros = 5;
const MAX_SILENCE: Micros = 2 * SECOND;
/// The most packets that wait for room in one peer's window.
const MAX_WAITING: usize = 1024;

pub(super) struct RadonPeer {
    pub path: Path,
    pub peer_state: PeerState<Id<Packet>>,
    /// What waits for room in the window.
    queue: List<Packet>,
    waiting: usize,
    pub last_received_at: Micros,
}

impl RadonPeer {
    pub fn new(
        path: Path,
        now: Micros,
        first: Option<&Header>,
        earlier: Option<Resumption>,
        rng: Rng,
    ) -> Self {
        let peer_state = PeerState::new(now, first, earlier, rng);
        Self { path, peer_state, queue: List::default(), waiting: 0, last_received_at: now }
    }

    pub fn is_idle(&self) -> bool {
        self.peer_state.is_idle() && self.queue.is_empty()
    }

    /// `None` if there is no room for it.
    pub fn enqueue(&mut self, mailbox: &mut Mailbox, packet: Packet) -> Option<()> {
        let has_room = self.waiting < MAX_WAITING && mailbox.can_send(self.peer_state.is_full());
        let id = mailbox.packets.insert(has_room.then_some(packet)?).ok()?;
        self.queue.push_back(&mut mailbox.packets, id);
        (self.waiting, mailbox.waiting) = (self.waiting + 1, mailbox.waiting + 1);
        Some(())
    }

    fn dequeue(&mut self, mailbox: &mut Mailbox) -> Option<Id<Packet>> {
        let id = self.queue.pop_front(&mut mailbox.packets)?;
        (self.waiting, mailbox.waiting) = (self.waiting - 1, mailbox.waiting - 1);
        Some(id)
    }

    fn transmit(
        &mut self,
        mailbox: &Mailbox,
        flight: InFlight<Id<Packet>>,
        now: Micros,
        send: &impl Fn(&Path, &[u8]),
    ) {
        let (packet, mut buffer) = (&mailbox.packets[flight.payload], [0; HEADER + MAX_PAYLOAD]);
        let datagram = &mut buffer[..HEADER + packet.bytes.len()];
        datagram[HEADER..].copy_from_slice(&packet.bytes);
        self.peer_state.on_sent(flight, packet.stream, now).write(datagram);
        send(&self.path, datagram);
    }

    /// Sends what the window has room for.
    pub fn flush(&mut self, mailbox: &mut Mailbox, now: Micros, send: &impl Fn(&Path, &[u8])) {
        while !self.peer_state.is_full()
            && let Some(id) = self.dequeue(mailbox)
        {
            let flight = self.peer_state.begin(id);
            self.transmit(mailbox, flight, now, send);
        }
    }

    /// Resends or gives up what has timed out, and acknowledges what nothing else has.
    pub fn update(
        &mut self,
        mailbox: &mut Mailbox,
        now: Micros,
        options: &Options,
        send: &impl Fn(&Path, &[u8]),
    ) {
        while let Some(flight) =
            self.peer_state.take_if(|flight| now >= flight.sent_at + options.retries.timeout.max(1))
        {
            if flight.resends < options.retries.max_resends {
                self.transmit(mailbox, InFlight { resends: flight.resends + 1, ..flight }, now, send);
            } else {
                mailbox.notices.push_back(Notice::Lost(flight.payload));
                self.peer_state.settle();
            }
        }
        self.flush(mailbox, now, send);
        let silence = MAX_SILENCE.min(options.peer_timeout / KEEP_ALIVES);
        if now >= self.peer_state.ack_deadline().min(self.peer_state.last_sent_at + silence) {
            self.send_ack(now, send);
        }
    }

    pub fn send_ack(&mut self, now: Micros, send: &impl Fn(&Path, &[u8])) {
        let mut datagram = [0; HEADER];
        self.peer_state.ack(now).write(&mut datagram);
        send(&self.path, &datagram);
    }

    /// Gives up all that it has yet to deliver, and returns what to remember of it.
    pub fn abandon(&mut self, mailbox: &mut Mailbox) -> Resumption {
        while let Some(id) =
            self.peer_state.take_if(|_| true).map(|flight| flight.payload).or_else(|| self.dequeue(mailbox))
        {
            mailbox.notices.push_back(Notice::Lost(id));
        }
        self.peer_state.resumption()
    }
}
