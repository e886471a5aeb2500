//! Slow uploads never hold up a fast one, and all finish.

use std::collections::HashMap;

use fastrand::Rng;
use tickwire::{Channel, Config, Counter, Mode, Protocol};

use super::harness::{Crowd, crawling, slowest};
use crate::pair::{delay, rough};
use crate::support::seeds::run_seeds;
use crate::support::{assert_keeps_promise, ms, numbered, secs};

/// Has `slow_clients` upload `size` bytes each, and meanwhile a fast one each of `fast_sizes`.
fn upload_beside(config: Config, (slow_clients, size): (usize, usize), fast_sizes: &[usize], limit: u64) {
    let mut crowd = Crowd::new(1, config);
    let (slow, fast) = (crowd.join(slow_clients, crawling()), crowd.join(1, delay(20)));
    assert_eq!(crowd.upload(slow, Mode::ReliableOrdered, size), 0);
    for wait in [0, 1, 10] {
        crowd.run(secs(wait));
        for &size in fast_sizes {
            let count = crowd.groups[fast].up.len();
            assert_eq!(crowd.upload(fast, Mode::ReliableOrdered, size), 0);
            crowd.run_until(secs(2), |crowd| crowd.groups[fast].up.len() > count);
        }
    }
    crowd.run_until(secs(limit), |crowd| crowd.groups[slow].up.len() == slow_clients);
    assert_eq!(crowd.groups[slow].ended, []);
}

#[test]
fn fifty_slow_uploads_all_finish_and_a_fast_one_passes_them() {
    upload_beside(Config::default(), (50, 1_000_000), &[100_000, 1_000_000, 20_000], 200);
}

#[test]
fn so_it_is_on_raknet() {
    upload_beside(Config::default().protocol(Protocol::RakNet), (50, 1_000_000), &[100_000, 1_000_000], 300);
}

#[test]
fn so_it_is_on_small_servers_and_for_smaller_messages() {
    let server = |slots| Config::default().max_connections(slots);
    upload_beside(server(64), (5, 1_000_000), &[100_000, 1 << 20], 220);
    upload_beside(server(200), (8, 1_000_000), &[100_000, 1 << 20], 220);
    upload_beside(server(64), (60, 100_000), &[100_000, 20_000], 60);
    upload_beside(server(64), (60, 60_000), &[60_000, 100_000], 60);
}

#[test]
fn many_slow_connections_from_one_address_do_not_keep_out_one_from_another() {
    for protocol in [Protocol::Native, Protocol::RakNet] {
        let mut crowd = Crowd::new(1, Config::default().protocol(protocol).max_connections(2048));
        let (many, one) = (crowd.join(30, delay(20).bandwidth(64_000, ms(300))), crowd.join(1, crawling()));
        crowd.upload(many, Mode::ReliableOrdered, 1_000_000);
        crowd.run(secs(15));
        crowd.upload(one, Mode::ReliableOrdered, 1_000_000);
        // RakNet cannot take a buffer back, so there it gets the next that is finished.
        let limit = if protocol == Protocol::Native { 45 } else { 190 };
        crowd.run_until(secs(limit), |crowd| !crowd.groups[one].up.is_empty());
        assert!(slowest(&crowd.groups[one].up) > secs(30) && crowd.groups[many].ended.is_empty());
    }
}

/// Returns the number of recalls.
fn contend(seed: u64) -> u64 {
    const MODES: [Mode; 3] = [Mode::Reliable, Mode::ReliableOrdered, Mode::ReliableSequenced];
    let rng = &mut Rng::with_seed(seed);
    let largest = rng.usize(20_000..200_000);
    let channel =
        MODES.iter().fold(Channel::default(), |channel, &mode| channel.max_message_size(mode, largest));
    let config = Config::default().all_channels(channel);
    let pool = (256 << 10) + largest * rng.usize(12..40) / 10 + 8192;
    let mut crowd = Crowd::new(seed, config.clone().max_connections(8).large_message_pool(pool));
    crowd.client_config = config;
    for _ in 0..8 {
        let link = rough(rng.f64() * 0.1);
        crowd.join(1, if rng.bool() { link.bandwidth(rng.u64(200_000..1_000_000), ms(100)) } else { link });
    }
    let (mut sent, mut received) = (HashMap::<_, u32>::new(), HashMap::<_, Vec<u32>>::new());
    for step in 0.. {
        let (group, delivery) = (&mut crowd.groups[rng.usize(..8)], MODES[rng.usize(..3)].on(rng.u8(..2)));
        let count = sent.entry((group.at_server[0], delivery.mode(), delivery.channel())).or_default();
        let len = 4 + (rng.usize(..largest - 4) >> rng.u8(..3));
        if step < 60 && group.swarm.send(group.own[0], delivery, &numbered(*count, len)).is_ok() {
            *count += 1;
        }
        crowd.step_with(ms(50), |_, message| {
            let Some(&first) = message.bytes().first_chunk() else { return };
            let number = u32::from_le_bytes(first);
            assert!(message.bytes() == numbered(number, message.bytes().len()));
            received
                .entry((message.connection(), message.mode(), message.channel()))
                .or_default()
                .push(number);
        });
        assert_eq!(crowd.groups.iter().find_map(|group| group.ended.first()), None, "step {step}");
        assert!(step < 6000, "{:?}", crowd.server.counters());
        if step > 60 && crowd.sim.resources_in_use() == 0 {
            break;
        }
    }
    for (stream @ (_, mode, _), count) in sent {
        assert_keeps_promise(mode, count, &received.remove(&stream).unwrap_or_default());
    }
    crowd.counted(Counter::Recalls)
}

#[test]
fn recalled_messages_arrive_whole_once_and_in_order_on_rough_links() {
    assert!(run_seeds("0..40", &[17, 48, 251, 292, 574, 636, 869, 877, 1039, 1197], contend) > 0);
}
