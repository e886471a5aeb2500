//! Half of a crowd misbehaves, and the game sends those all that it can. A healthy connection that stays
//! within its reserve is never refused, delayed past a bound or closed.

use std::time::Duration;

use fastrand::Rng;
use tickwire::{Config, Mode, Protocol};

use super::harness::{Crowd, PROTOCOLS, TICK, on, slowest};
use crate::pair::{delay, rough};
use crate::support::seeds::run_seeds;
use crate::support::{ms, secs};

/// What the default reserve holds of messages up to 512 bytes.
const RESERVED_MESSAGES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Vanish,
    Crawl,
    Deaf,
    /// Its messages come out of order and incomplete.
    Lossy,
    Flood,
}

const TROUBLES: [Trouble; 5] =
    [Trouble::Vanish, Trouble::Crawl, Trouble::Deaf, Trouble::Lossy, Trouble::Flood];

/// The default sizes, or the least that leave every reserve whole.
fn draw_config(rng: &mut Rng, protocol: Protocol, clients: usize) -> Config {
    let config =
        Config::default().protocol(protocol).max_connections(clients).stall_timeout(secs(rng.u64(2..30)));
    let config = if rng.bool() { config.small_message_pool((clients * 8192).max(64 << 10)) } else { config };
    if rng.bool() { config.max_queued_messages((clients * 32).max(64)) } else { config }
}

fn start_trouble(crowd: &mut Crowd, rng: &mut Rng, group: usize, trouble: Trouble) {
    match trouble {
        Trouble::Vanish => crowd.vanish(group),
        Trouble::Crawl => crowd.set_link(group, delay(30).bandwidth(rng.u64(16_000..256_000), secs(1))),
        Trouble::Deaf => crowd.turn_deaf(group),
        Trouble::Lossy => crowd.set_link(group, rough(0.4).bandwidth(2_000_000, ms(100))),
        Trouble::Flood => {}
    }
}

/// A mode, and a size that it takes.
fn draw_message(rng: &mut Rng, protocol: Protocol) -> (Mode, usize) {
    let mode = on(protocol, Mode::ALL[rng.usize(..5)]);
    let largest = if mode == Mode::ReliableOrdered { 1 << rng.u8(8..19) } else { 1200 };
    (mode, rng.usize(9..largest))
}

fn make_trouble(crowd: &mut Crowd, rng: &mut Rng, group: usize, trouble: Trouble) {
    let (protocol, clients) = (crowd.server.protocol(), crowd.groups[group].own.len());
    let (mode, len) = draw_message(rng, protocol);
    (0..1 << rng.u8(..9)).take_while(|_| crowd.download(group, mode, len) < clients).for_each(drop);
    let (mode, len) = draw_message(rng, protocol);
    let bursts = if trouble == Trouble::Flood && len < 1200 { 40 } else { 1 };
    (0..bursts).for_each(|_| _ = crowd.upload(group, mode, len));
}

/// Sends a tick's messages both ways, and returns how many went each way.
fn play(crowd: &mut Crowd, rng: &mut Rng, group: usize, has_event: bool) -> usize {
    let modes = [Mode::Unreliable, Mode::ReliableOrdered].map(|mode| on(crowd.server.protocol(), mode));
    let modes = &modes[..1 + usize::from(has_event)];
    for &id in &crowd.groups[group].at_server {
        assert!(
            crowd.server.queued_messages(id).unwrap() + modes.len() <= RESERVED_MESSAGES,
            "it has fallen behind"
        );
    }
    for &mode in modes {
        assert_eq!(
            (
                crowd.download(group, mode, rng.usize(256..=512)),
                crowd.upload(group, mode, rng.usize(9..=256))
            ),
            (0, 0)
        );
    }
    modes.len() * crowd.groups[group].own.len()
}

#[track_caller]
fn assert_on_time(latencies: &[Duration], sent: usize, one_way: Duration) {
    assert_eq!(latencies.len(), sent);
    assert!(slowest(latencies) <= one_way + 2 * TICK, "{:?} on a path of {one_way:?}", slowest(latencies));
}

/// Returns how often the server refused a message to those that misbehaved.
fn run(seed: u64) -> u64 {
    let rng = &mut Rng::with_seed(seed);
    let (protocol, groups, size) =
        (PROTOCOLS[rng.usize(..5).saturating_sub(2)], rng.usize(1..5), rng.usize(1..5));
    let (config, one_way) = (draw_config(rng, protocol, 2 * groups * size), ms(rng.u64(1..30)));
    let mut crowd = Crowd::new(seed, config);
    let healthy = crowd.join(groups * size, delay(0).delay(one_way));
    let mut troubles = Vec::new();
    for _ in 0..groups {
        let group = crowd.join(size, delay(10).bandwidth(10_000_000, ms(50)));
        troubles.push((group, TROUBLES[rng.usize(..TROUBLES.len())], rng.u32(..20)));
    }
    crowd.run(ms(500));
    let mut sent = 0;
    for tick in 0..rng.u32(40..120) {
        for &(group, trouble, start) in &troubles {
            if tick == start {
                start_trouble(&mut crowd, rng, group, trouble);
            }
            if tick >= 20 || tick >= start {
                make_trouble(&mut crowd, rng, group, trouble);
            }
        }
        sent += play(&mut crowd, rng, healthy, tick % 3 == 0);
        crowd.step(TICK);
    }
    crowd.run(ms(150));
    let group = &crowd.groups[healthy];
    assert_eq!(group.ended, []);
    [&group.down, &group.up].into_iter().for_each(|latencies| assert_on_time(latencies, sent, one_way));
    let metrics = crowd.server.monitor().snapshot();
    crowd.groups.iter().for_each(|group| crowd.sim.crash(group.address));
    crowd.run(secs(22));
    assert_eq!((crowd.server.connections().len(), crowd.sim.resources_in_use()), (0, 0));
    tickwire::Shortage::ALL.iter().map(|&shortage| metrics.refusals(shortage)).sum()
}

#[test]
fn the_healthy_half_of_a_crowd_is_never_refused_delayed_or_closed() {
    assert!(run_seeds("0..200", &[702, 919, 1331], run) > 0);
}
