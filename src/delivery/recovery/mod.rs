//! Follows packets in flight to their ack or loss, and decides when more may be sent.

mod acked;
mod congestion;
mod foreign_queue;
mod loss;
mod mtu;
mod outage;
mod pacer;
mod rtt;
mod saved;

pub(crate) use acked::Acked;
use congestion::{Controller, Sample};
use foreign_queue::ForeignQueue;
use loss::LossRate;
pub(crate) use mtu::Mtu;
use outage::OutageDetector;
use pacer::Pacer;
use rtt::Rtt;

use super::loss_meter::LossMeter;
use super::records::outgoing::Piece;
use super::records::packet::{PacketFlags, SentPacket};
use super::{ARRIVAL_PERIOD, Ack, Context, Lanes, Repeats, Sender};
use crate::base::Slot;
use crate::base::memory::{Id, List};
use crate::base::time::{MILLISECOND, Micros, NEVER};
use crate::queues::{NO_VALUE, PacketEvent};

/// Probes back off to this interval, which still gives a lossy path many tries before the timeout.
const MAX_PROBE_INTERVAL: Micros = 500 * MILLISECOND;
/// After this many unanswered probes the peer counts as absent, and gets little but probes.
const ABSENT_AFTER: u8 = 3;
/// The packets remembered for a silent peer.
const SILENT_PACKETS: u32 = 8;
/// How soon to try again when the shard has no record left for a packet.
const RETRY: Micros = 2 * MILLISECOND;
/// When acks stop, it may be only the way back that has. So urgent messages go on, at half their rate for
/// each unanswered probe up to this many. From then on the peer is silent, and nothing unreliable waits for it.
const URGENT_PROBES: u8 = 4;

pub(crate) struct Recovery {
    pub rtt: Rtt,
    pub mtu: Mtu,
    pub outage: OutageDetector,
    /// For the statistics. `loss` has the longer memory that planning repeats needs.
    pub recent_loss: LossMeter,
    foreign_queue: ForeignQueue,
    congestion: Controller,
    pacer: Pacer,
    loss: LossRate,
    in_flight: List<SentPacket>,
    packets_in_flight: u32,
    bytes_in_flight: u32,
    newest_acked: u64,
    /// The newest packet that has been acknowledged, of those that are followed.
    newest_timed: u64,
    loss_at: Micros,
    /// When the wait for an ack began: at the last progress or probe, or the first packet after idling.
    waiting_since: Micros,
    /// Any packet from the peer lowers the first of these, and only an ack the second.
    unanswered_probes: u8,
    probes_since_ack: u8,
    probe_due: bool,
    /// The marks of packets lost since the connection last looked.
    lost_flags: PacketFlags,
}

impl Recovery {
    pub fn new(cx: &Context, mtu: Mtu) -> Self {
        Self {
            rtt: Rtt::default(),
            mtu,
            outage: OutageDetector::new(cx.rules.idle_gap),
            recent_loss: LossMeter::default(),
            foreign_queue: ForeignQueue::default(),
            congestion: Controller::default(),
            pacer: Pacer::new(cx.rules.max_send_rate, cx.now),
            loss: LossRate::default(),
            in_flight: List::default(),
            packets_in_flight: 0,
            bytes_in_flight: 0,
            newest_acked: 0,
            newest_timed: 0,
            loss_at: NEVER,
            waiting_since: 0,
            unanswered_probes: 0,
            probes_since_ack: 0,
            probe_due: false,
            lost_flags: PacketFlags::default(),
        }
    }

    /// Forgets what was learnt about the old path.
    pub fn on_new_path(&mut self, mtu: Mtu) {
        (self.rtt, self.loss, self.recent_loss, self.foreign_queue) = Default::default();
        self.congestion.on_new_path();
        self.mtu = mtu;
    }

    #[inline]
    pub fn is_in_outage(&self) -> bool {
        self.outage.is_on()
    }

    /// See [`Controller::added_delay`]. On a protocol that gives it no samples, the round trip's growth stands in.
    fn added_delay(&self) -> [Micros; 2] {
        let growth = self.rtt.measured().saturating_sub(self.rtt.least() + 2 * self.rtt.jitter());
        self.congestion.added_delay().unwrap_or([growth, 0])
    }

    /// How long packets wait on their way to the peer. The round trip bounds what the clocks' drift can add.
    pub fn path_queue(&self) -> Micros {
        let [risen, own] = self.added_delay();
        let growth = self.rtt.measured().max(self.rtt.latest()) - self.rtt.least();
        (self.foreign_queue.of(risen) + own).min(growth)
    }

    /// This many of the diagnosis's periods have passed.
    pub fn advance(&mut self, periods: u32, has_had_outage: bool) {
        self.recent_loss.advance(periods, has_had_outage);
        self.foreign_queue.sample(periods, self.added_delay(), self.rtt.jitter());
    }

    pub fn is_saturated(&self) -> bool {
        self.congestion.is_saturated()
    }

    /// Whether the game's own cap is lower than what the path takes.
    pub fn is_capped(&self) -> bool {
        self.pacer.cap() == Some(self.bandwidth())
    }

    /// The congestion window, and the bytes in flight.
    pub fn window(&self) -> [u32; 2] {
        [self.congestion.window(), self.bytes_in_flight]
    }

    /// Bytes per second. Only acks can raise it, so a game that has stopped sending for lack of budget is offered some.
    pub fn bandwidth(&self) -> u64 {
        let least = if self.bytes_in_flight == 0 { pacer::URGENT_RATE } else { 0 };
        self.congestion.rate(self.rtt.smoothed()).max(least).min(self.pacer.cap().unwrap_or(u64::MAX))
    }

    pub fn rate_cap(&self) -> Option<u64> {
        self.pacer.cap()
    }

    pub fn set_rate_cap(&mut self, bytes_per_second: Option<u64>) {
        self.pacer.set_cap(bytes_per_second);
    }

    /// How to repeat a small message. Loss from a full queue is not met with more bytes.
    #[inline]
    pub fn repeats(&self) -> Repeats {
        if self.congestion.is_congested() { Repeats::NONE } else { self.loss.repeats() }
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Since when packets have been in flight with neither an ack nor a probe.
    pub fn waiting_since(&self) -> Option<Micros> {
        (!self.is_idle()).then_some(self.waiting_since)
    }

    /// Whether a delayed ack would hold the sender up.
    pub fn wants_quick_ack(&self) -> bool {
        self.bytes_in_flight >= self.congestion.window() / 2
    }

    #[inline]
    pub fn has_record(&self, cx: &Context) -> bool {
        cx.packet_quota.allows(self.packets_in_flight, cx.packets.vacant())
    }

    /// Whether the peer has left so many probes unanswered that it gets only a trickle.
    #[inline]
    pub fn is_peer_silent(&self) -> bool {
        self.unanswered_probes >= URGENT_PROBES
    }

    /// When the next packet of data may leave. `NEVER` means after an ack.
    #[inline]
    pub fn send_time(&self, cx: &Context) -> Micros {
        if self.bytes_in_flight >= self.congestion.window() || self.unanswered_probes >= ABSENT_AFTER {
            NEVER
        } else if self.has_record(cx) {
            self.pacer.next_time()
        } else {
            cx.now + RETRY
        }
    }

    /// The same for a packet with only urgent messages, which waits for neither the window nor the pace.
    fn urgent_time(&self, cx: &Context) -> Micros {
        if self.has_record(cx) { self.pacer.next_urgent_time(self.urgent_halvings()) } else { NEVER }
    }

    /// How often the rate of those is halved. It is never none, so that a link which opens for a moment has something fresh to deliver.
    fn urgent_halvings(&self) -> u8 {
        if self.congestion.is_congested() { URGENT_PROBES } else { self.probes_since_ack.min(URGENT_PROBES) }
    }

    /// Which lanes may fill a packet now, if any.
    #[inline]
    pub fn open_lanes(&self, cx: &Context, sender: &Sender) -> Option<Lanes> {
        if self.probe_due || self.send_time(cx) <= cx.now {
            Some(Lanes::All)
        } else {
            (self.urgent_time(cx) <= cx.now && sender.has_urgent(cx)).then_some(Lanes::Urgent)
        }
    }

    /// When something that the sender has can leave.
    #[inline]
    pub fn data_deadline(&mut self, cx: &Context, sender: &Sender) -> Micros {
        if sender.backlog() == 0 {
            self.congestion.on_idle();
        }
        if !sender.has_data(cx) {
            let repeat_at = sender.repeat_deadline(cx);
            return if repeat_at == NEVER { NEVER } else { repeat_at.max(self.send_time(cx)) };
        }
        let urgent_at = if sender.has_urgent(cx) { self.urgent_time(cx) } else { NEVER };
        self.send_time(cx).min(urgent_at).max(cx.now)
    }

    /// Whether one packet should go now, whatever the window, to draw an ack.
    pub fn probe_due(&self) -> bool {
        self.probe_due
    }

    /// Whether the probe that is due should carry only what the peer is sure to take. One that is
    /// short of buffers withholds its ack of any packet with an out-of-order message.
    #[inline]
    pub fn probe_is_minimal(&self) -> bool {
        self.probe_due && self.unanswered_probes >= ABSENT_AFTER
    }

    /// Whether it should carry no data at all. In an outage that would only lengthen the queue on the link.
    #[inline]
    pub fn probe_is_bare(&self) -> bool {
        self.probe_due && self.probes_since_ack > ABSENT_AFTER
    }

    /// Probes after the first are of a size that all paths carry, so that an ack shows up a black hole.
    #[inline]
    pub fn packet_size(&self) -> usize {
        if self.probe_due && self.unanswered_probes > 1 { self.mtu.base() } else { self.mtu.current() }
    }

    /// The size of the MTU probe to send now, if any.
    #[inline]
    pub fn wanted_mtu_probe(&mut self, cx: &Context, has_data: bool) -> Option<usize> {
        let size = self.mtu.wanted_probe(cx.now, has_data)?;
        (self.unanswered_probes == 0 && self.has_record(cx)).then_some(size)
    }

    /// A packet that calls for an ack has left.
    #[inline]
    pub fn on_try(&mut self, now: Micros) {
        self.outage.on_try(now, &self.rtt);
    }

    /// Accounts for a packet that will not be acknowledged.
    pub fn on_untracked(&mut self, cx: &Context, size: usize) {
        self.pacer.spend_cap(cx.now, size as u64, cx.rules.tick);
    }

    #[inline]
    pub fn on_sent(&mut self, cx: &mut Context, sender: &mut Sender, mut packet: SentPacket) {
        let weight = packet.weight();
        if !self.probe_due && self.send_time(cx) > cx.now {
            self.pacer.spend_urgent(cx.now, weight.into());
        }
        packet.in_flight = self.bytes_in_flight + weight;
        self.pacer.spend(cx.now, weight.into(), self.congestion.pace(self.rtt.smoothed(), weight));
        self.pacer.spend_cap(cx.now, weight.into(), cx.rules.tick);
        if self.in_flight.is_empty() {
            self.waiting_since = cx.now;
        }
        self.probe_due = false;
        if !packet.flags.mtu_probe {
            self.on_try(cx.now);
        }
        let number = packet.number;
        match cx.packets.insert(packet) {
            Ok(id) => self.in_flight.push_back(&mut cx.packets, id),
            Err(packet) => return self.undo(cx, sender, packet),
        }
        cx.packet_quota.take(&mut self.packets_in_flight, 1);
        self.bytes_in_flight += weight;
        self.congestion.on_sent(number);
    }

    /// Starts to fetch the record that the next ack is likely to be about.
    #[inline]
    pub fn prefetch_oldest(&self, cx: &Context) {
        if let Some(oldest) = self.in_flight.front() {
            cx.packets.prefetch(oldest);
        }
    }

    /// Any valid packet shows that the peer is there.
    #[inline]
    pub fn on_packet_received(&mut self) {
        self.unanswered_probes = self.unanswered_probes.min(ABSENT_AFTER - 1);
    }

    /// Returns whether the ack said anything new.
    #[inline]
    pub fn on_ack(&mut self, cx: &mut Context, sender: &mut Sender, ack: &Ack) -> bool {
        let acked = self.take_acked(cx, sender, ack);
        if let Some(acked) = acked.filter(|acked| self.claim_timing(acked)) {
            let round_trip =
                ack.delay.map_or(0, |delay| self.on_round_trip(cx, (acked.sent_at, acked.at), delay));
            let one_way = ack.arrived_at.map(|at| at + ARRIVAL_PERIOD - acked.sent_at % ARRIVAL_PERIOD);
            self.on_sample(cx, &acked, one_way.unwrap_or(round_trip));
        }
        let has_update = ack.newest > self.newest_acked || acked.is_some();
        if has_update {
            self.look_for_losses(cx, sender, ack);
        }
        has_update
    }

    /// The same for an ack that has no times in it. Pass what it returns to [`measure_untimed`](Self::measure_untimed).
    #[inline]
    pub fn on_untimed_ack(&mut self, cx: &mut Context, sender: &mut Sender, ack: &Ack) -> Option<Acked> {
        let acked = self.take_acked(cx, sender, ack);
        self.look_for_losses(cx, sender, ack);
        acked
    }

    pub fn measure_untimed(&mut self, cx: &Context, acked: &Acked) {
        if self.claim_timing(acked) {
            let round_trip = self.on_round_trip(cx, (acked.sent_at, acked.at), 0);
            // The oldest packet has waited longest, and a probe must allow for that.
            self.rtt.on_ack_delay(acked.at.saturating_sub(acked.oldest_sent_at + self.rtt.smoothed()));
            self.on_sample(cx, acked, round_trip);
        }
    }

    #[inline]
    fn take_acked(&mut self, cx: &mut Context, sender: &mut Sender, ack: &Ack) -> Option<Acked> {
        let (mut acked, mut next): (Option<Acked>, _) = (None, self.in_flight.front());
        while let Some(id) = next.filter(|&id| cx.packets[id].number <= ack.newest) {
            next = self.in_flight.after(&cx.packets, id);
            if ack.packets.contains(ack.newest - cx.packets[id].number) {
                let packet = self.take(cx, id);
                let own = Acked::of(&packet, cx.arrived_at);
                acked = Some(acked.map_or(own, |older| older.merge(own)));
                let held = ack.delay.unwrap_or(0) + cx.now.saturating_sub(cx.arrived_at);
                cx.record(sender.slot, PacketEvent::Acked, [packet.number, packet.sent_at, held]);
                self.loss.record(false);
                self.recent_loss.on_arrived();
                self.mtu.on_acked(&packet, cx.now);
                self.congestion.on_acked(packet.number, packet.sent_at, packet.weight());
                sender.on_carried(packet.size);
                sender.on_acked(cx, packet.pieces);
            }
        }
        if acked.is_some() {
            (self.unanswered_probes, self.probes_since_ack, self.waiting_since) = (0, 0, cx.now);
        }
        acked
    }

    #[inline]
    fn look_for_losses(&mut self, cx: &mut Context, sender: &mut Sender, ack: &Ack) {
        self.newest_acked = self.newest_acked.max(ack.newest);
        self.outage.on_answer();
        if self.loss_at != NEVER
            || self.in_flight.front().is_some_and(|id| cx.packets[id].number <= ack.newest)
        {
            self.detect_losses(cx, sender);
        }
    }

    /// An ack's times are about the newest packet that called for it. Returns whether this is that one.
    #[inline]
    fn claim_timing(&mut self, acked: &Acked) -> bool {
        let is_timed = acked.number >= self.newest_timed && !acked.is_untimed;
        if is_timed {
            self.newest_timed = acked.number;
        }
        is_timed
    }

    #[inline]
    fn on_sample(&mut self, cx: &Context, acked: &Acked, transit: Micros) {
        let Acked { number, sent_at, size, in_flight, .. } = *acked;
        let sample = Sample { number, sent_at, size, in_flight, transit };
        self.congestion.on_sample(cx.now, &sample, cx.rules.capabilities.ack_noise);
    }

    /// Returns the round trip, without the time for which either end has left the packet or its ack waiting.
    #[inline]
    fn on_round_trip(
        &mut self,
        cx: &Context,
        (sent_at, acked_at): (Micros, Micros),
        ack_delay: Micros,
    ) -> Micros {
        self.rtt.on_ack_delay(ack_delay);
        let sample = acked_at.saturating_sub(sent_at + ack_delay).max(1);
        if self.rtt.update(sample, sent_at, cx.now) {
            cx.stats.rtt.record(sample);
        }
        sample
    }

    /// Learns from the ack of a packet that its protocol tracks by itself, and when that was sent, if it is known.
    pub fn observe_ack(&mut self, cx: &Context, (slot, number): (Slot, u64), sent_at: Option<Micros>) {
        cx.record(slot, PacketEvent::Acked, [number, sent_at.unwrap_or(NO_VALUE), NO_VALUE]);
        if let Some(sent_at) = sent_at {
            self.on_round_trip(cx, (sent_at, cx.arrived_at), 0);
        }
        self.loss.record(false);
        self.recent_loss.on_arrived();
    }

    /// The same for its loss.
    pub fn observe_loss(&mut self, cx: &Context, (slot, number): (Slot, u64), sent_at: Micros) {
        cx.record(slot, PacketEvent::Lost, [number, sent_at, NO_VALUE]);
        cx.count_lost_packet(slot);
        self.loss.record(true);
        self.recent_loss.on_lost(1);
    }

    /// The peer says that these packets have not come.
    pub fn on_nack(&mut self, cx: &mut Context, sender: &mut Sender, missing: &Ack) {
        self.outage.on_answer();
        let was_clean = self.repeats() == Repeats::NONE;
        let mut next = self.in_flight.front();
        while let Some(id) = next.filter(|&id| cx.packets[id].number <= missing.newest) {
            next = self.in_flight.after(&cx.packets, id);
            if missing.packets.contains(missing.newest - cx.packets[id].number) {
                self.lose(cx, sender, id);
            }
        }
        self.repeat_if_newly_lossy(cx, sender, was_clean);
    }

    /// The packets in flight, oldest first.
    pub fn in_flight<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = &'a SentPacket> {
        self.in_flight.iter(&cx.packets).map(|id| &cx.packets[id])
    }

    /// A packet is lost when a later one has arrived and its own time has run out. Counting
    /// later packets instead would take every reordering for a loss.
    fn detect_losses(&mut self, cx: &mut Context, sender: &mut Sender) {
        let was_clean = self.repeats() == Repeats::NONE;
        self.loss_at = NEVER;
        while let Some(id) = self.in_flight.front().filter(|&id| cx.packets[id].number <= self.newest_acked) {
            let lost_at = cx.packets[id].sent_at + self.rtt.loss_delay();
            if cx.now < lost_at {
                self.loss_at = lost_at;
                break;
            }
            self.lose(cx, sender, id);
        }
        self.repeat_if_newly_lossy(cx, sender, was_clean);
    }

    fn lose(&mut self, cx: &mut Context, sender: &mut Sender, id: Id<SentPacket>) {
        let packet = self.take(cx, id);
        if !packet.flags.mtu_probe {
            cx.record(sender.slot, PacketEvent::Lost, [packet.number, packet.sent_at, packet.size.into()]);
            cx.count_lost_packet(sender.slot);
            self.recent_loss.on_lost(1);
            self.loss.record_lost(packet.number, packet.sent_at);
            self.congestion.on_lost(packet.number, packet.sent_at);
        }
        self.mtu.on_lost(&packet, cx.now);
        sender.on_lost(cx, self.note_lost(packet));
    }

    fn repeat_if_newly_lossy(&self, cx: &mut Context, sender: &mut Sender, was_clean: bool) {
        if was_clean && self.repeats() != Repeats::NONE {
            sender.repeat_in_flight(cx, self.repeats());
        }
    }

    /// Resends a packet's contents without drawing any conclusion about the path.
    fn undo(&mut self, cx: &mut Context, sender: &mut Sender, packet: SentPacket) {
        self.mtu.on_forgotten(&packet);
        sender.on_lost(cx, self.note_lost(packet));
    }

    fn note_lost(&mut self, packet: SentPacket) -> List<Piece> {
        self.lost_flags.credit |= packet.flags.credit;
        self.lost_flags.grants |= packet.flags.grants;
        self.lost_flags.redirect |= packet.flags.redirect;
        packet.pieces
    }

    pub fn take_lost_flags(&mut self) -> PacketFlags {
        std::mem::take(&mut self.lost_flags)
    }

    #[inline]
    fn take(&mut self, cx: &mut Context, id: Id<SentPacket>) -> SentPacket {
        let record = &mut cx.packets[id];
        let packet = SentPacket { pieces: std::mem::take(&mut record.pieces), ..*record };
        self.in_flight.remove(&mut cx.packets, id);
        cx.packets.remove(id);
        cx.packet_quota.give_back(&mut self.packets_in_flight);
        self.bytes_in_flight -= packet.weight();
        packet
    }

    /// How long an ack may take before it is asked for.
    pub fn probe_interval(&self) -> Micros {
        let timeout = self.rtt.ack_timeout();
        (timeout << self.unanswered_probes.min(4)).min(MAX_PROBE_INTERVAL.max(timeout))
    }

    fn probe_at(&self, cx: &Context) -> Micros {
        let oldest = self.in_flight.front().map(|id| cx.packets[id].sent_at);
        oldest.map_or(NEVER, |sent_at| sent_at.max(self.waiting_since) + self.probe_interval())
    }

    /// When [`on_timer`](Self::on_timer) has something to do.
    #[inline]
    pub fn deadline(&self, cx: &Context) -> Micros {
        self.loss_at.min(self.probe_at(cx)).min(self.outage.deadline())
    }

    pub fn on_timer(&mut self, cx: &mut Context, sender: &mut Sender) {
        self.outage.on_timer(cx.now);
        if cx.now >= self.loss_at {
            self.detect_losses(cx, sender);
        }
        if cx.now < self.probe_at(cx) {
            return;
        }
        self.unanswered_probes = self.unanswered_probes.saturating_add(1);
        self.probes_since_ack = self.probes_since_ack.saturating_add(1);
        (self.probe_due, self.waiting_since) = (true, cx.now);
        if self.unanswered_probes > 1 {
            self.congestion.on_timeout();
        }
        while let Some(id) = self.packet_to_forget(cx) {
            let packet = self.take(cx, id);
            self.undo(cx, sender, packet);
        }
        self.load_probe(cx, sender);
    }

    /// A silent peer's oldest packet is kept, since only its ack can show a round trip that has grown to seconds.
    /// A peer that is still heard keeps them all while it may: they are probably queued on a link that has stopped,
    /// and forgetting them would open the window for more.
    fn packet_to_forget(&self, cx: &Context) -> Option<Id<SentPacket>> {
        let oldest = self.in_flight.front()?;
        let has_too_many =
            self.is_peer_silent() && self.packets_in_flight >= SILENT_PACKETS || !self.has_record(cx);
        has_too_many.then(|| self.in_flight.after(&cx.packets, oldest).unwrap_or(oldest))
    }

    /// Has the probe carry the oldest reliable data, in case that is what was lost. A minimal
    /// probe chooses from all of it.
    fn load_probe(&mut self, cx: &mut Context, sender: &mut Sender) {
        let mut next = self.in_flight.front();
        while let Some(id) = next {
            next = self.in_flight.after(&cx.packets, id);
            let mut pieces = std::mem::take(&mut cx.packets[id].pieces);
            let found = sender.on_overdue(cx, &mut pieces);
            cx.packets[id].pieces = pieces;
            if found && !self.probe_is_minimal() {
                return;
            }
        }
    }

    /// Takes every packet in flight for lost, because no ack will come.
    pub fn abandon(&mut self, cx: &mut Context, sender: &mut Sender) {
        while let Some(id) = self.in_flight.front() {
            let packet = self.take(cx, id);
            self.undo(cx, sender, packet);
        }
    }

    pub fn clear(&mut self, cx: &mut Context, sender: &mut Sender) {
        while let Some(id) = self.in_flight.front() {
            let packet = self.take(cx, id);
            sender.forget(cx, packet.pieces);
        }
        (self.loss_at, self.probe_due, self.unanswered_probes) = (NEVER, false, 0);
    }
}
