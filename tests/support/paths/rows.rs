//! One function for each path that congestion control is held to. Each returns its measures.
//! For the simulator, pass a seed as the network.

use std::time::Duration;

use tickwire::sim::{Buffer, Link, Tcp, Trace};
use tickwire::{Channel, Mode};

use super::game::{Bulk, Game, Snapshots};
use super::outcome::{Outcome, Span, quantile};
use super::scenario::{Network, Path, SETTLED, Scenario};
use super::{ms, secs};

/// What is measured of a path that does not change. It leaves out the start.
pub const STEADY: Span = secs(5)..secs(35);
pub const BLOATED: Buffer = Buffer::Bytes(1 << 20);
/// 248 kB/s.
pub const HEAVY_GAME: Game = Game::sending(Snapshots { per_tick: 4, ..Snapshots::of(1033, 60) });
pub const SLOW_FRAME: Duration = ms(50);
pub const FRAME_AT_30_HZ: Duration = Duration::from_micros(33_333);

fn delay(one_way: u64) -> Link {
    Link::default().delay(ms(one_way))
}

/// 20 Mbit/s, a round trip of 40 ms and a buffer of 200 ms.
pub fn broadband() -> Link {
    delay(20).bandwidth(20_000_000, ms(200))
}

fn thin() -> Link {
    delay(25).bandwidth(128_000, secs(1))
}

fn loopback() -> Link {
    Link::default().delay(Duration::from_micros(50))
}

/// `down` towards the client, and broadband back.
fn downstream(down: Link) -> Path {
    Path { down, up: broadband() }
}

/// When a path changes. It differs by seed, since a sender's own timers may make one moment lucky.
fn change_at(seed: u64) -> Duration {
    secs([18, 12, 15][seed as usize % 3])
}

fn round_trip_step(at: Duration, from: u64, to: u64) -> Link {
    broadband().delay(ms(from) / 2).then(at, broadband().delay(ms(to) / 2))
}

pub fn one_message(size: usize) -> Game {
    Game { bulk_from: SETTLED, ..Game::only(Bulk::Message(size)) }
}

#[derive(Debug, Clone, Copy)]
pub struct Download {
    pub share: f64,
    /// The 90th percentile of age, less that of the same game without the download.
    pub age_added: Duration,
}

/// A download beside the game, on any path.
pub fn download(network: impl Network, path: impl Into<Path>, span: Span) -> Download {
    let path: Path = path.into();
    let [with, without] =
        [Game::WITH_DOWNLOAD, Game::PLAIN].map(|game| network.play(path.clone(), game, span.end));
    let age_added = with.age(span.clone(), 0.9).saturating_sub(without.age(span.clone(), 0.9));
    Download { share: with.share(span), age_added }
}

pub fn clean_bottleneck(network: impl Network) -> Download {
    download(network, broadband(), STEADY)
}

/// Two minutes on a cellular link, with 20 ms each way and a buffer of 1 MiB.
pub fn on_traces(network: impl Network, down: Trace, up: Trace) -> Download {
    let [down, up] = [down, up].map(|trace| delay(20).trace(trace, BLOATED));
    download(network, Path { down, up }, secs(0)..secs(120))
}

/// The download's share with this much jitter each way.
pub fn jitter(network: impl Network, jitter: Duration) -> f64 {
    network.play(broadband().jitter(jitter), Game::WITH_DOWNLOAD, STEADY.end).bulk_share(STEADY)
}

/// The share from 2 to 7 s after the round trip steps from 40 to 100 ms.
pub fn step_under_download(network: impl Network) -> f64 {
    let change = change_at(network.seed());
    let span = change + secs(2)..change + secs(7);
    network.play(round_trip_step(change, 40, 100), Game::WITH_DOWNLOAD, span.end).share(span)
}

#[derive(Debug, Clone, Copy)]
pub struct Step {
    /// In the 15 s after the step.
    pub arriving: f64,
    /// Until none is lost, or takes 50 ms more than the path does.
    pub late_for: Duration,
}

/// The round trip steps from 30 to 150 ms under snapshots of 1,200 bytes at 60 Hz.
pub fn step_under_snapshots(network: impl Network) -> Step {
    let change = change_at(network.seed());
    let (game, span) = (Game::sending(Snapshots::of(1200, 60)), change..change + secs(15));
    let outcome = network.play(round_trip_step(change, 30, 150), game, span.end);
    Step { arriving: outcome.arriving(span.clone()), late_for: outcome.late_for(span, ms(75 + 50)) }
}

/// The 90th percentile of age, from 12 to 30 s after the link falls to 200 kbit/s under a download.
pub fn fall(network: impl Network) -> Duration {
    let change = change_at(network.seed());
    let at = |rate| delay(20).bandwidth(rate, BLOATED);
    let (path, span) =
        (downstream(at(20_000_000).then(change, at(200_000))), change + secs(12)..change + secs(30));
    network.play(path, Game::WITH_DOWNLOAD, span.end).age(span, 0.9)
}

#[derive(Debug, Clone, Copy)]
pub struct Policed {
    pub kilobits_per_second_sent: f64,
    pub arriving: f64,
    pub share: f64,
}

fn policed(network: impl Network, bits_per_second: u64, bucket: usize, game: Game) -> Policed {
    let outcome = network.play(broadband().policer(bits_per_second, bucket), game, STEADY.end);
    Policed {
        kilobits_per_second_sent: outcome.kilobits_per_second_sent(STEADY),
        arriving: outcome.arriving(STEADY),
        share: outcome.share(STEADY),
    }
}

/// A download through a policer of 1 Mbit/s.
pub fn policer(network: impl Network) -> Policed {
    policed(network, 1_000_000, 30_000, Game::WITH_DOWNLOAD)
}

/// Snapshots of 520 bytes, which are a little too much for a policer of 128 kbit/s.
pub fn thin_policer(network: impl Network) -> Policed {
    policed(network, 128_000, 8000, Game::sending(Snapshots::of(520, 30)))
}

#[derive(Debug, Clone, Copy)]
pub struct Budgeted {
    pub p99_age: Duration,
    pub share: f64,
    /// The share of ticks that had the budget for a snapshot.
    pub ticks_sent: f64,
}

fn budgeted(scenario: &Scenario, size: usize, bulk: Bulk) -> Budgeted {
    let snapshots = Snapshots { obeys_budget: true, ..Snapshots::of(size, 30) };
    let outcome = scenario.play(Game { bulk, ..Game::sending(snapshots) }, STEADY.end);
    let ticks = (STEADY.end - STEADY.start).as_secs_f64() * f64::from(snapshots.ticks_per_second);
    Budgeted {
        p99_age: outcome.age(STEADY, 0.99),
        share: outcome.share(STEADY),
        ticks_sent: outcome.snapshots_sent(STEADY) as f64 / ticks,
    }
}

/// At 128 kbit/s, each tick sends what its budget allows, up to 1,200 bytes.
pub fn budget(seed: u64) -> Budgeted {
    budgeted(&Scenario::new(seed, thin()), 1200, Bulk::None)
}

/// At 2 Mbit/s, snapshots that have priority obey their budget beside a download.
pub fn budget_beside_download(seed: u64) -> Budgeted {
    let mut scenario = Scenario::new(seed, delay(25).bandwidth(2_000_000, secs(1)));
    scenario.config = scenario.config.channel(0, Channel::default().priority(1));
    budgeted(&scenario, 200, Bulk::Download)
}

#[derive(Debug, Clone, Copy)]
pub struct SlowFrames {
    pub arriving: f64,
    pub p95_age: Duration,
}

impl SlowFrames {
    pub const SPAN: Span = secs(1)..secs(11);

    pub fn of(outcome: &Outcome) -> Self {
        Self { arriving: outcome.arriving(Self::SPAN), p95_age: outcome.age(Self::SPAN, 0.95) }
    }
}

/// 248 kB/s of snapshots on loopback, to a client that is polled every 50 ms.
pub fn slow_frames(seed: u64) -> SlowFrames {
    let scenario = Scenario { frame: Some(SLOW_FRAME), ..Scenario::new(seed, loopback()) };
    SlowFrames::of(&scenario.play(HEAVY_GAME, SlowFrames::SPAN.end))
}

/// The time for 200 kB on loopback, to a client that is polled at 30 Hz.
pub fn message_to_polled_client(seed: u64) -> Duration {
    let scenario = Scenario { frame: Some(FRAME_AT_30_HZ), ..Scenario::new(seed, loopback()) };
    scenario.play(one_message(200_000), secs(5)).transfer_time()
}

/// The time for 1 MB with 15 ms each way, 20 ms of jitter and no bottleneck.
pub fn message_through_jitter(network: impl Network) -> Duration {
    network.play(delay(15).jitter(ms(20)), one_message(1_000_000), secs(15)).transfer_time()
}

/// The share of messages of 20 kB that are echoed through 2 Mbit/s each way.
pub fn echo(network: impl Network) -> f64 {
    let game = Game::only(Bulk::Echo { size: 20_000, outstanding: 16 });
    network.play(delay(25).bandwidth(2_000_000, secs(1)), game, STEADY.end).share(STEADY)
}

#[derive(Debug, Clone, Copy)]
pub struct Stream {
    pub p99_latency: Duration,
    pub bytes_per_message: f64,
}

/// Ordered messages of 32 bytes at 60 Hz, with 50 ms and the loss of `link` each way. A percentile
/// this high needs many bursts, so it is taken over a minute for each seed together.
pub fn ordered_stream(networks: impl IntoIterator<Item = impl Network>, link: Link) -> Stream {
    let snapshots = Snapshots { mode: Mode::ReliableOrdered, ..Snapshots::of(32, 60) };
    let (game, span) = (Game { inputs: false, ..Game::sending(snapshots) }, secs(2)..secs(62));
    let link = link.delay(ms(50));
    let outcomes: Vec<_> =
        networks.into_iter().map(|network| network.play(link.clone(), game, span.end)).collect();
    let latencies = outcomes.iter().flat_map(|outcome| outcome.latencies(span.clone())).collect();
    let bytes: f64 = outcomes.iter().map(|outcome| outcome.bytes_per_message(span.clone())).sum();
    Stream { p99_latency: quantile(latencies, 0.99), bytes_per_message: bytes / outcomes.len() as f64 }
}

/// The share of the whole link beside one TCP flow with the same round trip.
pub fn beside_tcp(network: impl Network, tcp: Tcp) -> f64 {
    let (path, span) = (downstream(broadband().competing_flow(tcp, ms(40))), secs(10)..secs(60));
    network.play(path, Game::WITH_DOWNLOAD, span.end).share(span)
}

/// The shares of two downloads on one link, from 5 s after the second has started.
pub fn two_flows(seed: u64) -> [f64; 2] {
    let (late, span) = (Game { bulk_from: secs(5), ..Game::WITH_DOWNLOAD }, secs(10)..secs(40));
    let outcomes = Scenario::new(seed, broadband()).play_together([Game::WITH_DOWNLOAD, late], span.end);
    outcomes.map(|outcome| outcome.share(span.clone()))
}
