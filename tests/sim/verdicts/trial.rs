//! A game on a path, both drawn from a seed, and the ways to spoil them.

use std::time::Duration;

use fastrand::Rng;
use tickwire::sim::{Link, Tcp};
use tickwire::{Credentials, Mode, Protocol, Verdict, Way};

use crate::pair::{CLIENT, Pair, SERVER};
use crate::support::{ms, roomy, secs};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Nothing,
    Outage,
    LossDown,
    LossUp,
    LossBoth,
    DeadDownlink,
    ThinLink,
    OthersDownload,
    OthersUpload,
    OwnDownload,
    KeepingToTheBudget,
    LargeSnapshots,
    ReliableFlood,
    Cap,
    ClientHangs,
    ClientPauses,
    SlowShard,
    SlowGame,
}

impl Cause {
    /// Each with what the server should say.
    pub const ALL: [(Self, Verdict); 16] = [
        (Self::Outage, Verdict::Silent),
        (Self::LossDown, Verdict::Losing(Way::Outbound)),
        (Self::LossUp, Verdict::Losing(Way::Inbound)),
        (Self::LossBoth, Verdict::Losing(Way::Both)),
        (Self::DeadDownlink, Verdict::Losing(Way::Outbound)),
        (Self::ThinLink, Verdict::LinkFull(Way::Outbound)),
        (Self::OthersDownload, Verdict::LinkFull(Way::Outbound)),
        (Self::OthersUpload, Verdict::LinkFull(Way::Inbound)),
        (Self::OwnDownload, Verdict::LinkFull(Way::Outbound)),
        (Self::LargeSnapshots, Verdict::OverBudget(Way::Outbound)),
        (Self::ReliableFlood, Verdict::OverBudget(Way::Outbound)),
        (Self::Cap, Verdict::OverBudget(Way::Outbound)),
        (Self::ClientHangs, Verdict::NotReading),
        (Self::ClientPauses, Verdict::NotReading),
        (Self::SlowShard, Verdict::Overloaded),
        (Self::SlowGame, Verdict::Overloaded),
    ];
}

pub struct Trial {
    pub pair: Pair,
    rng: Rng,
    /// The path and the game while all is well.
    link: Link,
    round_trip: Duration,
    bits_per_second: u64,
    tick: Duration,
    snapshot: usize,
    cause: Cause,
    /// How bad it is, from 0 to 1.
    severity: f64,
    ticks: u32,
}

impl Trial {
    /// Healthy paths have up to 1% loss, 20 ms of jitter, a little reordering, and a small MTU.
    pub fn new(seed: u64, protocol: Protocol) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (round_trip, bits_per_second) = (ms(rng.u64(4..240)), rng.u64(2_000_000..8_000_000));
        let mut link =
            Link::default().delay(round_trip / 2).bandwidth(bits_per_second, ms(rng.u64(150..400)));
        link = link.jitter(ms(rng.u64(..20)) * rng.u32(..2)).loss(0.01 * rng.f64() * f64::from(rng.u8(..2)));
        link = link.reordering(0.01 * rng.f64(), ms(10)).duplication(0.01 * rng.f64());
        if protocol == Protocol::Native && rng.bool() {
            link = link.max_datagram(rng.usize(1200..1472));
        }
        let tick = secs(1) / [20, 30, 60][rng.usize(..3)];
        let config = roomy().protocol(protocol).tick_interval(tick);
        // Radon takes a longer round trip than its fixed timeout for loss.
        let config = if protocol == Protocol::Radon {
            config.radon_resend_timeout(round_trip + ms(100))
        } else {
            config
        };
        let mut pair =
            Pair::dialling(seed, link.clone(), config.clone(), config, &Credentials::trust_anyone());
        pair.run_until(secs(10), |pair| pair.client.is_connected());
        // A Radon server knows a client from its first message.
        pair.client.send(Mode::Reliable, &[0xFE]).unwrap();
        pair.run_until(secs(10), |pair| !pair.server.connections().is_empty());
        let (snapshot, severity) = (rng.usize(150..1000), rng.f64());
        Self {
            pair,
            rng,
            link,
            round_trip,
            bits_per_second,
            tick,
            snapshot,
            cause: Cause::Nothing,
            severity,
            ticks: 0,
        }
    }

    fn between(&self, mild: f64, severe: f64) -> f64 {
        mild + (severe - mild) * self.severity
    }

    /// The bytes per second of the game's snapshots.
    fn usual_rate(&self) -> f64 {
        (self.snapshot + 64) as f64 / self.tick.as_secs_f64()
    }

    pub fn inject(&mut self, cause: Cause) {
        let (clean, loss) = (|| self.link.clone(), self.between(0.12, 0.4));
        let lossy = if self.rng.bool() { clean().loss(loss) } else { clean().burst_loss(loss, 2.0) };
        let shared = clean().competing_flow([Tcp::Reno, Tcp::Cubic][self.rng.usize(..2)], self.round_trip);
        let thin = (8.0 * self.usual_rate() * self.between(0.7, 0.3)).min(100_000.0);
        let (up, down) = match cause {
            Cause::Outage => (clean().loss(1.0), clean().loss(1.0)),
            Cause::LossDown => (clean(), lossy),
            Cause::LossUp => (lossy, clean()),
            Cause::LossBoth => (lossy.clone(), lossy),
            Cause::DeadDownlink => (clean(), clean().loss(1.0)),
            Cause::ThinLink => (clean(), clean().bandwidth(thin as u64, ms(self.rng.u64(200..1000)))),
            Cause::OthersDownload => (clean(), shared),
            Cause::OthersUpload => (shared, clean()),
            _ => (clean(), clean()),
        };
        let cap = (cause == Cause::Cap).then(|| (self.usual_rate() * self.between(0.7, 0.2)) as u64);
        let (id, pair) = (self.pair.id(), &mut self.pair);
        pair.sim.set_links(CLIENT, up, down);
        pair.server.cap_send_rate(id, cap).unwrap();
        pair.client.pause_receiving(cause == Cause::ClientPauses).unwrap();
        (pair.client_reads, self.cause) = (cause != Cause::ClientHangs, cause);
    }

    /// A send that finds the queue full is skipped, as a game would.
    fn send(&mut self) {
        let per_tick = self.bits_per_second as f64 / 8.0 * self.tick.as_secs_f64();
        let flood = (per_tick * self.between(1.5, 4.0)) as usize;
        let (id, Pair { server, client, .. }) = (self.pair.id(), &mut self.pair);
        let is_radon = server.protocol() == Protocol::Radon;
        let [snapshots, events] =
            if is_radon { [Mode::Reliable; 2] } else { [Mode::UnreliableSequenced, Mode::ReliableOrdered] };
        let (mode, size, bytes) = match self.cause {
            Cause::OwnDownload => {
                (events.on(1), 16_384, 1_000_000usize.saturating_sub(server.queued_bytes(id).unwrap_or(0)))
            }
            Cause::KeepingToTheBudget => (Mode::Unreliable.on(1), 1000, server.send_budget(id).unwrap_or(0)),
            Cause::LargeSnapshots => (snapshots.on(1), 1000, flood),
            Cause::ReliableFlood => (events.on(1), 1000, flood),
            _ => (events.on(1), 1, 0),
        };
        let _ = client.send(snapshots, &[0xFE; 32]);
        let _ = server.send(id, snapshots, &vec![0xFE; self.snapshot]);
        if self.ticks.is_multiple_of(6) {
            let _ = server.send(id, events, &[0xFE; 64]);
        }
        (0..bytes / size).for_each(|_| _ = server.send(id, mode, &vec![0xFE; size]));
    }

    pub fn play(&mut self, span: Duration) {
        // A slow shard gets one pass, and a slow game one poll, in this many ticks.
        let stride = (self.between(0.35, 0.9) / self.tick.as_secs_f64()) as u32;
        for _ in 0..span.div_duration_f64(self.tick) as u32 {
            self.ticks += 1;
            let is_stalled = !self.ticks.is_multiple_of(stride);
            self.pair.sim.freeze(SERVER, self.cause == Cause::SlowShard && is_stalled);
            self.pair.server_reads = !(self.cause == Cause::SlowGame && is_stalled);
            self.send();
            self.pair.step(self.tick);
            self.pair.at_client.messages.clear();
        }
    }

    pub fn play_for_between(&mut self, least: u64, most: u64) {
        let span = ms(self.rng.u64(1000 * least..1000 * most));
        self.play(span);
    }

    /// The server's, and the client's.
    pub fn verdicts(&self) -> [Option<Verdict>; 2] {
        [self.pair.server.stats(self.pair.id()), self.pair.client.stats()].map(|stats| Some(stats?.verdict()))
    }
}
