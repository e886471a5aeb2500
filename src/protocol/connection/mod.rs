//! What a connection is on every protocol: its life from the handshake to the last ack, and its
//! sending half.

mod ending;
mod figures;
mod saved;

use std::net::IpAddr;
use std::num::NonZeroU64;

use super::rate_limiter::RateLimiter;
use crate::base::datagram::Path;
use crate::base::time::{MILLISECOND, Micros, NEVER};
use crate::base::{Counter, Delivery, DisconnectReason, LinkQuality, Slot};
use crate::config::WireConfig;
use crate::delivery::{Context, Diagnosis, QualityMonitor, Recovery, Sender};
use crate::queues::{Direction, NO_VALUE, PacketEvent, Payload, RecvBuffer};

/// At 30% loss, all of this many close packets are lost once in 170,000 times.
const CLOSE_TRIES: u8 = 10;
/// How soon to try again to tell the application of a change, when its queue was full.
const ANNOUNCE_RETRY: Micros = 50 * MILLISECOND;
/// How far a connection may run ahead of its packet rate.
const PACKET_BURST: Micros = 100 * MILLISECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    Server,
}

#[derive(Clone, Copy)]
pub(crate) enum Phase {
    /// The handshake is not finished.
    Joining,
    /// The game has not yet said whether it wants the connection.
    Requested {
        until: Micros,
    },
    Open,
    /// The game has closed it, and its last messages are on their way.
    Flushing {
        code: u32,
        until: Micros,
        /// A drain closed it, and its worker may go on sending until it answers the `Draining` event with a close.
        awaits_worker: bool,
    },
    /// Its client has been admitted elsewhere, and gets its last reliable messages. Unreliable ones go on meanwhile.
    Redirected {
        until: Micros,
        /// Its worker may go on sending those until it answers the `RedirectAccepted` event with a close.
        awaits_worker: bool,
    },
    /// Only close packets are sent. `PeerShutDown` stands for this host's going away.
    Closing {
        reason: DisconnectReason,
        tries: u8,
        send_at: Micros,
    },
    /// The application has been told.
    Ended {
        until: Micros,
        /// Its client has not acknowledged the end of a redirect, and cannot go on until it has heard of that.
        repeats_close: bool,
    },
}

/// What the connections of one source have in common: an IPv4 address, or an IPv6 /64.
fn source_bits(ip: IpAddr) -> u64 {
    match ip {
        IpAddr::V4(v4) => v4.to_bits().into(),
        IpAddr::V6(v6) => (v6.to_bits() >> u64::BITS) as u64,
    }
}

pub(crate) struct Connection {
    pub slot: Slot,
    pub side: Side,
    pub phase: Phase,
    pub path: Path,
    pub last_received_at: Micros,
    /// What stands in for the timeout until the peer has shown that it knows of the connection.
    pub confirm_timeout: Option<NonZeroU64>,
    pub recovery: Recovery,
    pub sender: Sender,
    pub diagnosis: Diagnosis,
    /// What the connected event will show of the client.
    pub peer_info: Option<RecvBuffer>,
    /// The application does not know the path's new address yet.
    pub has_moved: bool,
    /// What a datagram takes beside the payload of a lone message.
    overhead: u8,
    packet_rate: RateLimiter,
    quality: QualityMonitor,
    announced_quality: LinkQuality,
}

impl Connection {
    /// It sends and takes no messages until it is opened.
    pub fn new(
        cx: &Context,
        (slot, side, path): (Slot, Side, Path),
        recovery: Recovery,
        sender: Sender,
        overhead: usize,
    ) -> Self {
        Self {
            slot,
            side,
            phase: Phase::Joining,
            path,
            last_received_at: cx.now,
            confirm_timeout: None,
            recovery,
            sender,
            diagnosis: Diagnosis::default(),
            peer_info: None,
            has_moved: false,
            overhead: overhead as u8,
            packet_rate: RateLimiter::default(),
            quality: QualityMonitor::new(&cx.rules.quality, cx.now),
            announced_quality: LinkQuality::Good,
        }
    }

    /// Carries on for a client's connection to the server that has redirected it.
    pub fn continue_from(&mut self, cx: &mut Context, earlier: Self) {
        (self.phase, self.announced_quality) = (earlier.phase, earlier.announced_quality);
        self.diagnosis.is_paused = earlier.diagnosis.is_paused;
        self.sender.take_queue(cx, earlier.sender);
        self.cap_rate(cx, earlier.recovery.rate_cap());
        cx.connection_stats(self.slot).forget_clock_offset();
        cx.stats.directory.set_address(self.slot, self.path.remote);
        cx.count(Counter::Redirects);
    }

    #[inline]
    pub fn carries_messages(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Flushing { .. } | Phase::Redirected { .. })
    }

    /// Whether it will carry no more.
    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Closing { .. } | Phase::Ended { .. })
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended { .. })
    }

    #[inline]
    pub fn is_confirmed(&self) -> bool {
        self.confirm_timeout.is_none()
    }

    /// Asks the game whether it wants the connection.
    pub fn request(&mut self, cx: &mut Context, config: &WireConfig, peer_info: Option<RecvBuffer>) {
        (self.phase, self.last_received_at) =
            (Phase::Requested { until: cx.now + config.connect_timeout }, cx.now);
        cx.events.send_request(self.slot, self.path.remote, peer_info);
    }

    pub fn open(&mut self, cx: &mut Context) {
        (self.phase, self.last_received_at) = (Phase::Open, cx.now);
        self.enter(cx, cx.now);
        cx.events.send_connected(self.slot, self.path.remote, self.peer_info.take());
    }

    /// Enters it in the shard's tables of open connections.
    fn enter(&self, cx: &mut Context, opened_at: Micros) {
        cx.incoming.transfers.reset(self.slot, source_bits(self.path.remote.ip()));
        self.publish_opened(cx, opened_at);
    }

    #[inline]
    pub fn send(&mut self, cx: &mut Context, delivery: Delivery, payload: Payload) {
        match self.phase {
            Phase::Open | Phase::Flushing { awaits_worker: true, .. } | Phase::Redirected { .. } => {
                self.sender.enqueue(cx, delivery, payload)
            }
            _ => Sender::discard(cx, self.slot, delivery, payload),
        }
    }

    /// Whether a datagram would be refused for its rate, so that it need not be decrypted.
    #[inline]
    pub fn is_over_rate(&self, now: Micros) -> bool {
        self.packet_rate.is_spent(now, PACKET_BURST)
    }

    /// Counts a datagram from the peer, unless it is over the rate that a server allows.
    #[inline]
    pub fn admit_packet(&mut self, cx: &Context, config: &WireConfig, len: usize) -> Result<(), Counter> {
        let rate = config.packet_rate.on(self.path.remote.ip()).filter(|_| self.side == Side::Server);
        if rate
            .is_some_and(|rate| !self.packet_rate.admit(cx.now, cx.overload.rate(rate, cx.now), PACKET_BURST))
        {
            return Err(Counter::DroppedRateLimited);
        }
        cx.count_packet(self.slot, Direction::Received, len);
        Ok(())
    }

    /// A valid packet has come. `number` is its own, if it has one.
    #[inline]
    pub fn on_heard(&mut self, cx: &Context, number: Option<u64>, len: usize) {
        let gap = cx.now - std::mem::replace(&mut self.last_received_at, cx.now);
        self.recovery.outage.on_heard(gap, cx.rules.idle_gap);
        cx.connection_stats(self.slot).set_heard(cx.now);
        cx.record(self.slot, PacketEvent::Received, [number.unwrap_or(NO_VALUE), len as u64, NO_VALUE]);
    }

    /// When to ping a peer that has gone quiet, to find out whether that is an outage.
    #[inline]
    pub fn quiet_deadline(&self) -> Micros {
        self.recovery.outage.ping_at(self.last_received_at, 0)
    }

    #[inline]
    pub fn count_sent(&self, cx: &Context, number: Option<u64>, len: usize) {
        cx.record(self.slot, PacketEvent::Sent, [number.unwrap_or(NO_VALUE), len as u64, NO_VALUE]);
        cx.count_packet(self.slot, Direction::Sent, len);
        cx.count_datagram_sent(len);
    }

    pub fn cap_rate(&mut self, cx: &Context, bytes_per_second: Option<u64>) {
        self.recovery.set_rate_cap(bytes_per_second);
        self.publish_path_stats(cx);
    }

    /// Tells the application of changes. Returns whether it knows them all.
    #[inline]
    fn announce(&mut self, cx: &mut Context) -> bool {
        let quality = self.quality();
        if quality != self.announced_quality && cx.events.try_send_quality(self.slot, quality) {
            self.announced_quality = quality;
        }
        if self.has_moved && cx.events.try_send_moved(self.slot, self.path.remote) {
            self.has_moved = false;
        }
        quality == self.announced_quality && !self.has_moved
    }

    /// Whether it holds memory for incoming messages that a server's other connections need.
    pub fn is_in_the_way(&self, cx: &Context) -> bool {
        self.side == Side::Server && cx.is_in_the_way(self.slot)
    }

    /// Returns whether it still carries messages, and so whether its protocol's own timers matter.
    pub fn on_timer(&mut self, cx: &mut Context, config: &WireConfig) -> bool {
        if self.is_timed_out(cx.now, config) {
            self.end(cx, DisconnectReason::TimedOut);
        } else if cx.now >= self.phase_deadline(config) {
            match self.phase {
                Phase::Closing {
                    reason: reason @ DisconnectReason::Redirected, tries: CLOSE_TRIES, ..
                } => {
                    self.end(cx, reason);
                    self.phase = Phase::Ended { until: cx.now + config.timeout, repeats_close: true };
                }
                Phase::Joining | Phase::Requested { .. } | Phase::Closing { tries: CLOSE_TRIES, .. } => {
                    self.end(cx, DisconnectReason::NoAnswer)
                }
                Phase::Flushing { .. } | Phase::Redirected { .. } => {
                    self.close_if_flushed(cx);
                    self.fail(cx, DisconnectReason::CloseTimedOut);
                }
                _ => {}
            }
        }
        if self.carries_messages() {
            self.recovery.on_timer(cx, &mut self.sender);
            self.on_measured(cx);
            if let Some(reason) = self.sender.on_timer(cx, self.side == Side::Server) {
                self.fail(cx, reason);
            }
        }
        self.carries_messages()
    }

    /// Its next deadline, given that it has sent all that it may now.
    #[inline]
    pub fn deadline(&mut self, cx: &mut Context, config: &WireConfig) -> Micros {
        self.sender.shed(cx, self.recovery.is_peer_silent());
        self.sender.publish_backlog(cx);
        if !self.carries_messages() {
            return self.phase_deadline(config).min(self.silence_deadline(config));
        }
        let diagnose_at = self.diagnose(cx);
        let announce_at = if self.announce(cx) { NEVER } else { cx.now + ANNOUNCE_RETRY };
        let deadlines = [
            self.recovery.data_deadline(cx, &self.sender),
            self.silence_deadline(config),
            self.recovery.deadline(cx),
            self.sender.deadline(cx),
            self.quality.deadline(),
            self.phase_deadline(config),
            announce_at,
            diagnose_at,
        ];
        deadlines.into_iter().fold(NEVER, Micros::min)
    }

    pub fn is_timed_out(&self, now: Micros, config: &WireConfig) -> bool {
        now >= self.silence_deadline(config)
    }

    #[inline]
    fn silence_deadline(&self, config: &WireConfig) -> Micros {
        let confirm_timeout = self.confirm_timeout.map(NonZeroU64::get);
        let timeout = match self.phase {
            Phase::Open | Phase::Flushing { .. } | Phase::Redirected { .. } => {
                confirm_timeout.or(Some(config.timeout))
            }
            Phase::Requested { .. } => confirm_timeout,
            _ => None,
        };
        timeout.map_or(NEVER, |timeout| self.last_received_at.saturating_add(timeout))
    }

    #[inline]
    fn phase_deadline(&self, config: &WireConfig) -> Micros {
        match self.phase {
            Phase::Joining => self.last_received_at + config.connect_timeout,
            Phase::Open => NEVER,
            Phase::Requested { until }
            | Phase::Flushing { until, .. }
            | Phase::Redirected { until, .. }
            | Phase::Ended { until, .. } => until,
            Phase::Closing { send_at, .. } => send_at,
        }
    }
}
