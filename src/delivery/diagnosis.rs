//! Names the cause of a connection's lag. `docs/troubleshooting.md` gives the rules in words.
//!
//! Each end judges the direction that it sends in, since only it sees the queue and the acks. It tells its
//! peer in a [`Report`] where the protocol has one. Samples are taken four times a second, and only when the
//! connection is being served anyway, so an idle one costs nothing.

use super::loss_meter::LossMeter;
use super::sample_window::{PERIOD, SampleWindow};
use super::{Context, Recovery, Sender};
use crate::base::time::{MILLISECOND, Micros, SECOND};
use crate::base::{Slot, Verdict, Way};
use crate::queues::Condition;

/// A queue on the path that is longer than our congestion control keeps, even beside other flows like ours.
const LONG_QUEUE: Micros = 80 * MILLISECOND;
/// Messages are held up once they have waited this long, and for three ticks.
const LONG_WAIT: Micros = 100 * MILLISECOND;
/// Bytes per second. If messages wait for a path that carries less, the game is not to blame.
const THIN_PATH: u64 = 16_000;
/// A peer that has not been heard for this long is silent, and not just deaf.
const SILENCE: Micros = 400 * MILLISECOND;
/// A report lasts for this many periods, which is longer than an idle peer's keep-alive interval.
const REPORT_PERIODS: u8 = 12;

/// What limits the direction that a host sends in, from the mildest on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Bottleneck {
    #[default]
    None,
    /// The path is used to the full, and only a transfer waits for it.
    Saturated,
    /// Messages wait at their sender.
    SendQueue,
    /// Packets wait on the path.
    PathQueue,
}

/// What a host knows of itself and of the direction that it sends in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Report {
    pub bottleneck: Bottleneck,
    pub is_losing: bool,
    /// Its game has paused the connection.
    pub is_paused: bool,
    /// Its shard or its game is behind.
    pub is_behind: bool,
    /// In parts of `u8::MAX`.
    pub loss: u8,
    pub path_queue_milliseconds: u16,
}

impl Report {
    fn path_queue(&self) -> Micros {
        Micros::from(self.path_queue_milliseconds) * MILLISECOND
    }

    /// Every path's delay wavers a little, which is not worth a peer's attention.
    fn is_news(&self) -> bool {
        Self { path_queue_milliseconds: 0, ..*self } != Self::default() || self.path_queue() >= LONG_QUEUE / 4
    }
}

#[derive(Default)]
pub(crate) struct Diagnosis {
    /// The low bits of the period that was last sampled.
    period: u32,
    saturated: SampleWindow,
    send_queue: SampleWindow,
    path_queue: SampleWindow,
    no_credit: SampleWindow,
    paused: SampleWindow,
    outage: SampleWindow,
    news: SampleWindow,
    pub is_paused: bool,
    /// Whether the peer should get a report with the next packet.
    is_report_due: bool,
    /// Whether the last verdict was reached during an outage.
    was_in_outage: bool,
    peer: Report,
    peer_periods_left: u8,
    /// From the gaps in the numbers of a peer that sends no reports.
    pub inbound: LossMeter,
}

/// Connections are out of step with each other, so that no tick has the samples of all.
#[inline]
fn clock_of(slot: Slot, now: Micros) -> Micros {
    now + Micros::from(slot) * 1009
}

impl Diagnosis {
    /// Whether [`update`](Self::update) has something to do.
    #[inline]
    pub fn is_due(&self, slot: Slot, now: Micros, recovery: &Recovery) -> bool {
        (clock_of(slot, now) / PERIOD) as u32 != self.period || recovery.is_in_outage() != self.was_in_outage
    }

    /// When the next period begins.
    pub fn next_sample_at(slot: Slot, now: Micros) -> Micros {
        now + PERIOD - clock_of(slot, now) % PERIOD
    }

    pub fn on_report(&mut self, report: Report) {
        (self.peer, self.peer_periods_left) = (report, REPORT_PERIODS);
    }

    /// The report for the packet being written, if one is due. It needs no ack, since the next replaces it.
    #[inline]
    pub fn take_report(&mut self, cx: &Context, recovery: &Recovery) -> Option<Report> {
        std::mem::take(&mut self.is_report_due).then(|| self.report(cx, recovery))
    }

    fn report(&self, cx: &Context, recovery: &Recovery) -> Report {
        let bottlenecks = [
            (self.path_queue, Bottleneck::PathQueue),
            (self.send_queue, Bottleneck::SendQueue),
            (self.saturated, Bottleneck::Saturated),
        ];
        Report {
            bottleneck: bottlenecks
                .iter()
                .find(|(window, _)| window.holds())
                .map_or_else(Default::default, |found| found.1),
            is_losing: recovery.recent_loss.is_losing(),
            is_paused: self.paused.holds(),
            is_behind: cx.lag.is_overloaded(),
            loss: (recovery.recent_loss.share() * f32::from(u8::MAX)).round() as u8,
            path_queue_milliseconds: (recovery.path_queue() / MILLISECOND).try_into().unwrap_or(u16::MAX),
        }
    }

    /// `silence` is the time since the peer was heard.
    pub fn update(
        &mut self,
        cx: &Context,
        (sender, recovery): (&mut Sender, &mut Recovery),
        silence: Micros,
        is_server: bool,
    ) -> Condition {
        let period = (clock_of(sender.slot, cx.now) / PERIOD) as u32;
        let periods = period.wrapping_sub(std::mem::replace(&mut self.period, period));
        let send_queue_delay = self.sample(cx, sender, recovery, periods);
        self.outage.advance(periods);
        self.outage.mark((self.was_in_outage || recovery.is_in_outage()).into());
        recovery.advance(periods, self.outage.is_recent());
        self.inbound.advance(periods, self.outage.is_recent());
        let own = self.report(cx, recovery);
        self.news.sample(periods, own.is_news());
        (self.is_report_due, self.was_in_outage) = (self.news.is_recent(), recovery.is_in_outage());
        let is_silent = self.was_in_outage && silence >= SILENCE;
        let peer_loss = f32::from(self.peer.loss) / f32::from(u8::MAX);
        let condition = Condition {
            verdict: self.judge(&own, is_silent, is_server),
            loss: [
                if self.was_in_outage { 1.0 } else { recovery.recent_loss.share() },
                if is_silent { 1.0 } else { peer_loss.max(self.inbound.share()) },
            ],
            path_queue: [own.path_queue(), self.peer.path_queue()],
            send_queue_delay,
        };
        self.age_report(periods);
        condition
    }

    /// It comes last, since on an idle connection the report may have come with the packet in hand.
    fn age_report(&mut self, periods: u32) {
        self.peer_periods_left = self.peer_periods_left.saturating_sub(periods.min(8) as u8);
        if self.peer_periods_left == 0 {
            self.peer = Report::default();
        }
    }

    /// Returns the send queue's delay.
    fn sample(&mut self, cx: &Context, sender: &mut Sender, recovery: &Recovery, periods: u32) -> Micros {
        let (waiting, bandwidth) = (sender.take_waiting(cx), recovery.bandwidth().max(1));
        let (limit, delay) = (LONG_WAIT.max(3 * cx.rules.tick), sender.backlog() * SECOND / bandwidth);
        let has_transfer = waiting.transfer.is_some_and(|wait| wait.max(delay) >= limit);
        // Beside a transfer, whatever waits or is superseded does so because of that.
        let is_held_up =
            if has_transfer { recovery.is_capped() } else { waiting.has_dropped || waiting.message >= limit };
        let is_thin = bandwidth < THIN_PATH && !recovery.is_capped() && !recovery.recent_loss.is_losing();
        let samples = [
            (&mut self.path_queue, recovery.path_queue() >= LONG_QUEUE || is_held_up && is_thin),
            (&mut self.send_queue, is_held_up),
            (&mut self.saturated, has_transfer || recovery.is_saturated()),
            (&mut self.no_credit, waiting.lacks_credit),
            (&mut self.paused, self.is_paused),
        ];
        // What piles up in an outage says nothing about the time after it.
        for (window, is_true) in samples {
            window.sample(periods, is_true && !recovery.is_in_outage());
        }
        delay.max(waiting.message).max(waiting.transfer.unwrap_or(0))
    }

    /// A cause comes before what it leads to: a full buffer loses packets, and loss makes messages wait.
    fn judge(&self, own: &Report, is_silent: bool, is_server: bool) -> Verdict {
        let peer = &self.peer;
        let way_of =
            |bottleneck: Bottleneck| Way::of(own.bottleneck == bottleneck, peer.bottleneck == bottleneck);
        if peer.is_behind {
            if is_server { Verdict::NotReading } else { Verdict::Overloaded }
        } else if is_silent {
            Verdict::Silent
        } else if peer.is_paused || self.no_credit.holds() {
            Verdict::NotReading
        } else if self.was_in_outage {
            Verdict::Losing(Way::Outbound)
        } else {
            None.or(way_of(Bottleneck::PathQueue).map(Verdict::LinkFull))
                .or(Way::of(own.is_losing, peer.is_losing || self.inbound.is_losing()).map(Verdict::Losing))
                .or(way_of(Bottleneck::SendQueue).map(Verdict::OverBudget))
                .or(way_of(Bottleneck::Saturated).map(Verdict::LinkFull))
                .unwrap_or(Verdict::Healthy)
        }
    }
}
