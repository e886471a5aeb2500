//! Decides which datagrams are to go, and writes them.

use super::Session;
use super::packer::Packer;
use crate::base::datagram::Outbox;
use crate::base::memory::List;
use crate::base::time::{MILLISECOND, NEVER};
use crate::base::{DisconnectReason, Mode};
use crate::delivery::{Context, PacketFlags, PacketSet, PartNumbers, SentPacket};
use crate::protocol::connection::Side;
use crate::protocol::raknet::wire::message::Message;
use crate::protocol::raknet::wire::{ACK, DATA_HEADER, NACK, ranges};
use crate::protocol::session::MAX_BURST;

impl Session {
    /// Returns whether it has sent all that may go now.
    #[inline]
    pub(super) fn write_burst(&mut self, cx: &mut Context, outbox: &mut Outbox) -> bool {
        self.measure(cx);
        for sent in 0..MAX_BURST {
            let Some(space) = outbox.space() else { break };
            let datagram = &mut space[..self.connection.recovery.mtu.current()];
            // An ack right after data leaves in the same segmented send, so it costs little there.
            // Holding it for longer makes rust-raknet's clients cost more CPU time.
            let ack_at = self.received.ack_deadline();
            let is_ack_due = ack_at <= cx.now || sent > 0 && ack_at != NEVER;
            let number = self.next_number;
            let len = self
                .write_pending(cx, datagram)
                .or_else(|| self.write_data(cx, datagram))
                .or_else(|| is_ack_due.then(|| self.write_ack(datagram)).flatten())
                .or_else(|| self.write_nack(datagram));
            let Some(len) = len else { return true };
            self.last_sent_at = cx.now;
            self.connection.count_sent(cx, (self.next_number > number).then_some(number), len);
            outbox.commit(&self.connection.path, len);
        }
        false
    }

    fn write_ack(&mut self, datagram: &mut [u8]) -> Option<usize> {
        let (newest, accepted) = (self.received.newest_accepted(), self.received.accepted());
        let len = ranges::write(
            datagram,
            ACK,
            (0..=self.received.reach()).filter(|&age| accepted.contains(age)).map(|age| newest - age),
        );
        self.received.on_ack_sent();
        len
    }

    /// Each datagram is asked for once, unless it has turned up meanwhile.
    fn write_nack(&mut self, datagram: &mut [u8]) -> Option<usize> {
        let (oldest, newest) = self.gap.take()?;
        let skipped = (oldest..=newest).rev().take(PacketSet::SPAN as usize);
        ranges::write(datagram, NACK, skipped.filter(|&number| self.received.is_fresh(number)))
    }

    /// A message of the handshake, or a disconnect.
    #[inline]
    fn write_pending(&mut self, cx: &mut Context, datagram: &mut [u8]) -> Option<usize> {
        self.connection.close_if_flushed(cx);
        if let Some(reason) = self.connection.due_close(cx.now) {
            self.queue_disconnect(reason);
        } else if self.connection.has_ended() {
            self.pending.retain(|pending| {
                matches!(pending.message, Message::WrongPassword { .. } | Message::Disconnect)
            });
            if std::mem::take(&mut self.is_requesting) {
                self.queue_control(Message::Disconnect, Mode::Reliable);
            }
        }
        let pending = self.pending.iter_mut().find(|pending| cx.now >= pending.send_at)?;
        let (time, interval) = (cx.now / MILLISECOND, self.connection.recovery.probe_interval());
        let message = match pending.message {
            Message::Request { guid, .. } => Message::Request { guid, time, password: &self.password },
            Message::Accepted { echo, .. } => Message::Accepted { echo, time },
            Message::Confirmed { echo, .. } => Message::Confirmed { echo, time },
            other => other,
        };
        let mut packer = Packer::new(datagram, self.next_number, &mut self.numbering);
        packer.message(message, pending.mode, pending.numbers, self.connection.path.remote);
        pending.on_sent(self.next_number, cx.now, interval);
        // A closing connection times its own close packets.
        if message == Message::Disconnect && !self.connection.has_ended() {
            pending.send_at = NEVER;
        }
        self.next_number += 1;
        Some(packer.writer.len())
    }

    fn queue_disconnect(&mut self, reason: DisconnectReason) {
        let is_in_order = matches!(reason, DisconnectReason::Closed(_)) && !self.is_confirming();
        match self.pending.iter_mut().find(|pending| pending.message == Message::Disconnect) {
            Some(pending) => pending.send_at = 0,
            None if is_in_order => self.queue_control(Message::Disconnect, Mode::ReliableOrdered),
            // Ordered messages may have been dropped, or the confirmation lost, and it must not wait for them.
            None => self.queue_control(Message::Disconnect, Mode::Reliable),
        }
    }

    /// Stops new reliable frames at the end of the window. Where that is takes a look at every
    /// piece, so it is asked only when the answer matters and may have changed.
    #[inline]
    fn update_send_window(&mut self, cx: &Context) {
        let connection = &mut self.connection;
        if self.numbering.is_exhausted() && std::mem::take(&mut self.has_new_acks) {
            self.numbering.raise_floor(
                connection
                    .sender
                    .unacked_numbers(cx, connection.recovery.in_flight(cx).map(|packet| &packet.pieces)),
            );
        }
        connection.sender.held_back = self.numbering.is_exhausted();
    }

    #[inline]
    fn write_data(&mut self, cx: &mut Context, datagram: &mut [u8]) -> Option<usize> {
        if !self.connection.carries_messages() {
            return None;
        }
        self.update_send_window(cx);
        let (sender, recovery, peer) =
            (&mut self.connection.sender, &mut self.connection.recovery, self.connection.path.remote);
        let probe = recovery.probe_due();
        let lanes = recovery
            .open_lanes(cx, sender)
            .filter(|_| probe || sender.has_data(cx) || cx.now >= sender.repeat_deadline(cx));
        let must_ping = self.ping_due && recovery.has_record(cx);
        if lanes.is_none() && !must_ping && self.pongs_due.is_empty() {
            return None;
        }
        let mut packer = Packer::new(datagram, self.next_number, &mut self.numbering);
        let pieces = match lanes {
            Some(_) if recovery.probe_is_minimal() => sender.fill_with_oldest(cx, &mut packer),
            Some(lanes) => sender.fill(cx, &mut packer, lanes, recovery.repeats()),
            None => List::default(),
        };
        let (time, asks_time) =
            (cx.now / MILLISECOND, self.connection.side == Side::Client && self.clock.wants_sample(cx.now));
        let wants_ping =
            must_ping || if packer.has_parts || !self.pongs_due.is_empty() { asks_time } else { probe };
        let pings = wants_ping
            && packer.message(Message::Ping { time }, Mode::Unreliable, PartNumbers::default(), peer);
        if pings {
            (self.ping_due, self.pinged_at) = (false, cx.now);
            self.clock.on_asked(cx.now);
        }
        self.pongs_due.retain(|&mut echo| {
            !packer.message(Message::Pong { echo, time }, Mode::Unreliable, PartNumbers::default(), peer)
        });
        let len = Some(packer.writer.len()).filter(|&len| len > DATA_HEADER)?;
        if packer.has_parts || pings {
            let flags = PacketFlags {
                untimed: !(pings || packer.has_reliable || recovery.wants_quick_ack()),
                ..PacketFlags::default()
            };
            recovery.on_sent(cx, sender, SentPacket::new(self.next_number, cx.now, len, flags, pieces));
        }
        self.next_number += 1;
        Some(len)
    }
}
