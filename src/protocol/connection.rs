//! What a connection is on every protocol: its life from the handshake to the last ack, and its
//! sending half.

use std::net::IpAddr;

use super::rate_limiter::RateLimiter;
use crate::base::datagram::Path;
use crate::base::time::{MILLISECOND, Micros, NEVER, SECOND};
use crate::base::{Counter, Delivery, DisconnectReason, LinkQuality, Slot};
use crate::config::WireConfig;
use crate::delivery::{Context, QualityMonitor, Recovery, Sender};
use crate::queues::{Direction, PathStats, Payload, RecvBuffer};

/// At 30% loss, all of this many close packets are lost once in 170,000 times.
const CLOSE_TRIES: u8 = 10;
/// A peer can make its round trip seem as long as it likes.
const MAX_CLOSE_INTERVAL: Micros = SECOND;
/// How long an ended connection goes on acknowledging its peer's close, unless its slot is needed.
const LINGER: Micros = 3 * SECOND;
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
    /// Only close packets are sent. `PeerShutDown` stands for this host's going away.
    Closing {
        reason: DisconnectReason,
        tries: u8,
        send_at: Micros,
    },
    /// The application has been told.
    Ended {
        until: Micros,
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
    pub confirm_timeout: Option<Micros>,
    pub recovery: Recovery,
    pub sender: Sender,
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
        let connection = Self {
            slot,
            side,
            phase: Phase::Joining,
            path,
            last_received_at: cx.now,
            confirm_timeout: None,
            recovery,
            sender,
            peer_info: None,
            has_moved: false,
            overhead: overhead as u8,
            packet_rate: RateLimiter::default(),
            quality: QualityMonitor::new(&cx.rules.quality, cx.now),
            announced_quality: LinkQuality::Good,
        };
        cx.connection_stats(slot).reset();
        connection.publish_path_stats(cx);
        connection
    }

    #[inline]
    pub fn carries_messages(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Flushing { .. })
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
        cx.incoming.transfers.reset(self.slot, source_bits(self.path.remote.ip()));
        cx.count(Counter::Connects);
        cx.events.send_connected(self.slot, self.path.remote, self.peer_info.take());
    }

    #[inline]
    pub fn send(&mut self, cx: &mut Context, delivery: Delivery, payload: Payload) {
        match self.phase {
            Phase::Open | Phase::Flushing { awaits_worker: true, .. } => {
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

    #[inline]
    pub fn count_sent(&self, cx: &Context, len: usize) {
        cx.count_packet(self.slot, Direction::Sent, len);
        cx.count_datagram_sent(len);
    }

    pub fn cap_rate(&mut self, cx: &Context, bytes_per_second: Option<u64>) {
        self.recovery.set_rate_cap(bytes_per_second);
        self.publish_path_stats(cx);
    }

    /// Updates the statistics after an ack or a timer.
    pub fn on_measured(&mut self, cx: &Context) {
        self.quality.update(&cx.rules.quality, cx.now, self.recovery.rtt.measured());
        self.publish_path_stats(cx);
    }

    fn publish_path_stats(&self, cx: &Context) {
        let Recovery { rtt, mtu, .. } = &self.recovery;
        cx.connection_stats(self.slot).set_path(PathStats {
            rtt: rtt.measured(),
            jitter: rtt.jitter(),
            loss: self.recovery.loss(),
            bandwidth: self.recovery.bandwidth(),
            datagram_size: mtu.confirmed(),
            unsplit_size: mtu.confirmed() - usize::from(self.overhead),
            quality: self.quality.get(),
        });
    }

    /// Tells the application of changes. Returns whether it knows them all.
    #[inline]
    fn announce(&mut self, cx: &mut Context) -> bool {
        let quality = self.quality.get();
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
        if cx.now >= self.silence_deadline(config) {
            self.end(cx, DisconnectReason::TimedOut);
        } else if cx.now >= self.phase_deadline(config) {
            match self.phase {
                Phase::Joining | Phase::Requested { .. } | Phase::Closing { tries: CLOSE_TRIES, .. } => {
                    self.end(cx, DisconnectReason::NoAnswer)
                }
                Phase::Flushing { .. } => {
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
        let announce_at = if self.announce(cx) { NEVER } else { cx.now + ANNOUNCE_RETRY };
        let deadlines = [
            self.recovery.data_deadline(cx, &self.sender),
            self.silence_deadline(config),
            self.recovery.deadline(cx),
            self.sender.deadline(cx),
            self.quality.deadline(),
            self.phase_deadline(config),
            announce_at,
        ];
        deadlines.into_iter().fold(NEVER, Micros::min)
    }

    #[inline]
    fn silence_deadline(&self, config: &WireConfig) -> Micros {
        let timeout = match self.phase {
            Phase::Open | Phase::Flushing { .. } => self.confirm_timeout.or(Some(config.timeout)),
            Phase::Requested { .. } => self.confirm_timeout,
            _ => None,
        };
        timeout.map_or(NEVER, |timeout| self.last_received_at + timeout)
    }

    #[inline]
    fn phase_deadline(&self, config: &WireConfig) -> Micros {
        match self.phase {
            Phase::Joining => self.last_received_at + config.connect_timeout,
            Phase::Open => NEVER,
            Phase::Requested { until } | Phase::Flushing { until, .. } | Phase::Ended { until } => until,
            Phase::Closing { send_at, .. } => send_at,
        }
    }
}

/// The ways to end.
impl Connection {
    /// Closes once the messages already accepted have been acknowledged.
    pub fn close(&mut self, cx: &mut Context, code: u32, timeout: Micros) {
        match &mut self.phase {
            Phase::Joining => self.end(cx, DisconnectReason::Closed(code)),
            Phase::Open => {
                self.phase = Phase::Flushing { code, until: cx.now + timeout, awaits_worker: false }
            }
            Phase::Flushing { awaits_worker: awaits @ true, .. } => *awaits = false,
            Phase::Flushing { until, .. } => *until = (cx.now + timeout).min(*until),
            _ => {}
        }
    }

    /// Starts a close that also waits for what the connection's worker sends before it hears of it.
    pub fn close_after_worker(&mut self, cx: &mut Context, code: u32, timeout: Micros) {
        match &mut self.phase {
            Phase::Open => {
                self.phase = Phase::Flushing { code, until: cx.now + timeout, awaits_worker: true };
                cx.events.send_draining(self.slot, code);
            }
            Phase::Flushing { until, .. } => *until = (cx.now + timeout).min(*until),
            _ => {}
        }
    }

    /// Goes on to the close packets if a close has nothing left to wait for.
    #[inline]
    pub fn close_if_flushed(&mut self, cx: &mut Context) {
        if let Phase::Flushing { code, awaits_worker: false, .. } = self.phase
            && self.sender.is_idle()
        {
            self.fail(cx, DisconnectReason::Closed(code));
        }
    }

    /// Closes at once because the host is going away.
    pub fn shut_down(&mut self, cx: &mut Context) {
        self.close_if_flushed(cx);
        self.fail(cx, DisconnectReason::PeerShutDown);
    }

    /// Drops what is unsent, and tells the peer why.
    pub fn fail(&mut self, cx: &mut Context, reason: DisconnectReason) {
        if self.carries_messages() {
            self.clear(cx);
            self.phase = Phase::Closing { reason, tries: 0, send_at: cx.now };
        } else if !self.is_over() {
            self.end(cx, reason);
        }
    }

    /// The reason to send now, if a close packet is due.
    pub fn due_close(&mut self, now: Micros) -> Option<DisconnectReason> {
        let Phase::Closing { reason, tries, send_at } = &mut self.phase else { return None };
        (now >= *send_at && *tries < CLOSE_TRIES).then(|| {
            (*tries, *send_at) = (*tries + 1, now + self.recovery.probe_interval().min(MAX_CLOSE_INTERVAL));
            *reason
        })
    }

    /// The peer has closed. When both close at once, each gets its own reason if it had nothing left to send.
    pub fn on_close(&mut self, cx: &mut Context, reason: DisconnectReason) {
        self.close_if_flushed(cx);
        self.end(cx, reason);
    }

    /// Ends the connection without sending anything more. A reason of our own comes first.
    pub fn end(&mut self, cx: &mut Context, reason: DisconnectReason) {
        let reason = match self.phase {
            Phase::Ended { .. } => return,
            Phase::Closing { reason, .. } => reason,
            _ => reason,
        };
        let was_open = !matches!(self.phase, Phase::Joining | Phase::Requested { .. });
        let is_clean = matches!(reason, DisconnectReason::Closed(_) | DisconnectReason::ClosedByPeer(_));
        cx.add(Counter::UncleanDisconnects, (was_open && !is_clean).into());
        cx.add(Counter::Disconnects, was_open.into());
        cx.add(Counter::Evictions, (reason == DisconnectReason::Evicted && self.side == Side::Server).into());
        self.clear(cx);
        self.phase = Phase::Ended { until: cx.now + LINGER };
        if was_open || self.side == Side::Client {
            cx.events.send_disconnected(self.slot, reason);
        } else {
            cx.events.send_withdrawn(self.slot);
        }
    }

    pub(super) fn clear(&mut self, cx: &mut Context) {
        if let Some(buffer) = self.peer_info.take() {
            cx.events.pool.free(self.slot, buffer);
        }
        self.recovery.clear(cx, &mut self.sender);
        self.sender.clear(cx);
    }
}
