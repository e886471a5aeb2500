//! Paths that follow from a seed, and behave as kinds of real ones do.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use tickwire::sim::{Buffer, Link, Trace};

use super::scenario::Path;
use super::{ms, secs};

/// How long a trace, or a plan of changes, runs.
const LENGTH: Duration = secs(120);

/// Spread evenly over the orders of magnitude.
fn log_uniform(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(rng.f64())
}

/// Makes a trace of grants, each of which lasts a while and has a rate. Its bytes all come at its end.
fn trace_of(mut grant: impl FnMut() -> (Duration, f64)) -> Trace {
    let (mut times, mut now, mut credit) = (Vec::new(), Duration::ZERO, 0.0);
    while now < LENGTH {
        let (span, bits_per_second) = grant();
        now += span;
        credit += bits_per_second * span.as_secs_f64() / (8 * Trace::OPPORTUNITY_BYTES) as f64;
        times.extend(std::iter::repeat_n(now, credit as usize));
        credit = credit.fract();
    }
    Trace::new(times).expect("it is in order and within the limits")
}

/// The rate wanders around `typical`, mostly within a factor of three, and forgets where it was in a
/// few seconds. About every 20 s the link stops for 0.2 to 2 s.
pub fn cellular_trace(seed: u64, typical_bits_per_second: f64) -> Trace {
    let (mut rng, mut level) = (Rng::with_seed(seed), 0.0);
    trace_of(|| {
        let span = ms(rng.u64(1..=9));
        if rng.f64() < span.div_duration_f64(secs(20)) {
            return (Duration::from_secs_f64(log_uniform(&mut rng, 0.2, 2.0)), 0.0);
        }
        level += (rng.f64() - 0.5) * 1.8 * span.as_secs_f64().sqrt() - level * span.div_duration_f64(secs(3));
        (span, typical_bits_per_second * f64::exp(level))
    })
}

/// Around 5 Mbit/s down and 2 Mbit/s up, with 20 ms each way and a buffer of 1 MiB.
pub fn cellular(seed: u64) -> Path {
    let link =
        |seed, rate| Link::default().delay(ms(20)).trace(cellular_trace(seed, rate), Buffer::Bytes(1 << 20));
    Path { down: link(seed, 5e6), up: link(!seed, 2e6) }
}

/// About 25 Mbit/s in aggregates 1 to 8 ms apart, and now and then a pause of 30 to 120 ms for a scan.
/// Each way has 10 ms, up to 8 ms of jitter, and 0.5% loss in bursts of 4.
pub fn wifi(seed: u64) -> Path {
    let mut rng = Rng::with_seed(seed);
    let mut link = || {
        let trace = trace_of(|| match rng.u32(..1000) {
            0 => (ms(rng.u64(30..=120)), 0.0),
            _ => (ms(rng.u64(1..=8)), 10e6 + 30e6 * rng.f64()),
        });
        Link::default()
            .delay(ms(10))
            .jitter(ms(8))
            .burst_loss(0.005, 4.0)
            .trace(trace, Buffer::Bytes(512 << 10))
    };
    Path { down: link(), up: link() }
}

/// A round trip of 600 ms, with 10 Mbit/s down and 2 Mbit/s up.
pub fn geostationary() -> Path {
    let link = |rate| Link::default().delay(ms(300)).jitter(ms(5)).loss(0.001).bandwidth(rate, ms(600));
    Path { down: link(10_000_000), up: link(2_000_000) }
}

/// A round trip of around 40 ms. Every 15 s another satellite takes over, with a delay and a rate of its
/// own, and the first 50 ms on it are lost.
pub fn low_orbit(seed: u64) -> Path {
    let (mut rng, mut path) = (Rng::with_seed(seed), Path::from(Link::default()));
    for at in (0..LENGTH.as_secs()).step_by(15).map(secs) {
        let (wire, rate) =
            (Link::default().delay(ms(rng.u64(12..=30))).jitter(ms(4)), rng.u64(15..=40) * 1_000_000);
        let hand_over = |before: Link, rate| {
            let link = wire.clone().bandwidth(rate, ms(150));
            before.then(at, link.clone().loss(1.0)).then(at + ms(50), link.loss(0.002))
        };
        path = Path { down: hand_over(path.down, rate), up: hand_over(path.up, rate / 5) };
    }
    path
}

/// A path with the same two directions, drawn from a wide range.
#[derive(Debug, Clone, Copy)]
pub struct Drawn {
    pub bits_per_second: u64,
    pub round_trip: Duration,
    pub buffer: Duration,
    pub jitter: Duration,
    pub loss: f64,
}

impl Drawn {
    /// Half of the paths have jitter, and half have loss. Every buffer holds two packets.
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let kilobits = log_uniform(rng, 500.0, 50_000.0) as u64;
        Self {
            bits_per_second: kilobits * 1000,
            round_trip: ms(log_uniform(rng, 10.0, 300.0) as u64),
            buffer: ms((log_uniform(rng, 10.0, 2000.0) as u64).max(24_000_u64.div_ceil(kilobits))),
            jitter: if rng.bool() { ms(log_uniform(rng, 1.0, 40.0) as u64) } else { Duration::ZERO },
            loss: if rng.bool() { log_uniform(rng, 0.001, 0.05) } else { 0.0 },
        }
    }

    pub fn link(&self) -> Link {
        let link = Link::default().delay(self.round_trip / 2).jitter(self.jitter).loss(self.loss);
        link.bandwidth(self.bits_per_second, self.buffer)
    }
}

impl fmt::Display for Drawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { round_trip, buffer, jitter, .. } = self;
        let (megabits, loss) = (self.bits_per_second as f64 / 1e6, 100.0 * self.loss);
        let [round_trip, buffer, jitter] = [round_trip, buffer, jitter].map(Duration::as_millis);
        write!(f, "{megabits:.1} Mbit/s, round trip {round_trip} ms, buffer {buffer} ms, ")?;
        write!(f, "jitter {jitter} ms, loss {loss:.1}%")
    }
}
