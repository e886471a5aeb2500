//! Keeps a connection's statistics, its verdict and its flight recorder up to date.

use super::{Connection, Side};
use crate::base::time::{Micros, NEVER, micros};
use crate::base::{Counter, DisconnectReason, LinkQuality, Verdict};
use crate::delivery::{Context, Diagnosis, Recovery};
use crate::queues::{PathStats, STATE_FIELDS};

impl Connection {
    pub(in crate::protocol) fn reset_figures(&self, cx: &Context) {
        cx.connection_stats(self.slot).reset();
        cx.stats.channels.reset(self.slot);
        cx.stats.directory.set_user(self.slot, None);
        self.publish_path_stats(cx);
    }

    pub(super) fn publish_opened(&self, cx: &Context, opened_at: Micros) {
        cx.count(Counter::Connects);
        cx.connection_stats(self.slot).set_heard(cx.now);
        cx.stats.verdicts.add(Verdict::Healthy.index(), 1);
        cx.stats.directory.open(self.slot, cx.events.generation(self.slot), self.path.remote, opened_at);
    }

    pub(super) fn publish_ended(&self, cx: &Context, reason: DisconnectReason) {
        cx.add(Counter::UncleanDisconnects, (!reason.is_clean()).into());
        cx.count(Counter::Disconnects);
        cx.stats.disconnects.add(reason.index(), 1);
        cx.stats.verdicts.add(cx.connection_stats(self.slot).verdict().index(), -1);
        // Whoever finds the connection gone from the directory finds its end in the recorder.
        if cx.stats.recorders.any_in_use() {
            cx.stats.recorders.record_end(cx.connection_id(self.slot), cx.now, reason);
        }
        cx.stats.directory.close(self.slot);
    }

    /// Updates the statistics after an ack or a timer.
    pub fn on_measured(&mut self, cx: &Context) {
        self.quality.update(&cx.rules.quality, cx.now, self.recovery.rtt.measured());
        self.publish_path_stats(cx);
    }

    /// A redirected client is silent at its new server until it has finished with the old.
    #[inline]
    pub(super) fn quality(&self) -> LinkQuality {
        if self.recovery.is_in_outage() && self.is_confirmed() {
            LinkQuality::Bad
        } else {
            self.quality.get()
        }
    }

    pub(super) fn publish_path_stats(&self, cx: &Context) {
        let Recovery { rtt, mtu, .. } = &self.recovery;
        cx.connection_stats(self.slot).set_path(PathStats {
            rtt: rtt.measured(),
            min_rtt: rtt.least(),
            latest_rtt: rtt.latest(),
            jitter: rtt.jitter(),
            bandwidth: self.recovery.bandwidth(),
            datagram_size: mtu.confirmed(),
            unsplit_size: mtu.confirmed() - usize::from(self.overhead),
            quality: self.quality(),
        });
    }

    /// Returns when it needs a timer to do so again. It does only while messages wait, or an outage may yet
    /// turn out to be one of both directions. Any other change comes with a packet.
    #[inline]
    pub(super) fn diagnose(&mut self, cx: &Context) -> Micros {
        if self.diagnosis.is_due(self.slot, cx.now, &self.recovery) {
            self.update_verdict(cx);
        }
        if cx.is_recording {
            self.record_state(cx);
        }
        let needs_timer = match self.recovery.is_in_outage() {
            true => cx.connection_stats(self.slot).verdict() != Verdict::Silent,
            false => self.sender.backlog() > 0,
        };
        if needs_timer { Diagnosis::next_sample_at(self.slot, cx.now) } else { NEVER }
    }

    #[inline(never)]
    fn update_verdict(&mut self, cx: &Context) {
        let (silence, is_server) = (cx.now - self.last_received_at, self.side == Side::Server);
        let condition = self.diagnosis.update(cx, (&mut self.sender, &mut self.recovery), silence, is_server);
        let stats = cx.connection_stats(self.slot);
        if stats.verdict() != condition.verdict {
            cx.stats.verdicts.add(stats.verdict().index(), -1);
            cx.stats.verdicts.add(condition.verdict.index(), 1);
        }
        stats.set_condition(&condition);
        self.publish_path_stats(cx);
    }

    #[cold]
    fn record_state(&self, cx: &Context) {
        cx.stats.recorders.record_state(cx.connection_id(self.slot), cx.now, || {
            let stats = cx.stats.read(self.slot, cx.now, &cx.rules.quality);
            let [window, in_flight] = self.recovery.window().map(u64::from);
            let values: [u64; STATE_FIELDS.len()] = [
                micros(stats.rtt()),
                micros(stats.min_rtt()),
                micros(stats.latest_rtt()),
                micros(stats.jitter()),
                self.recovery.path_queue(),
                micros(stats.inbound_path_queue()),
                micros(stats.send_queue_delay()),
                stats.bandwidth(),
                window,
                in_flight,
                stats.sent().bytes(),
                stats.received().bytes(),
                (stats.loss() * 1e6) as u64,
                (stats.inbound_loss() * 1e6) as u64,
            ];
            (values, stats.verdict().to_byte())
        });
    }
}
