//! What a seed can choose.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use fastrand::Rng;
use tickwire::sim::{Buffer, Link, Tcp, Trace};
use tickwire::{Channel, Cipher, Config, Delivery, Mode, Protocol, Resend, Security};

use crate::support::{ms, secs};

pub const SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)), 7777);
pub const MAX_PLAYERS: usize = 5;
const CHANNELS: [u8; 3] = [0, 7, 31];
const KEYS: u16 = 3;

pub fn client_address(number: u8) -> SocketAddr {
    SocketAddr::from(([198, 51, 100, 1 + number], 4000))
}

pub fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn channel(rng: &mut Rng, protocol: Protocol) -> Channel {
    let resend = pick(
        rng,
        &[Resend::OnLoss, Resend::Adaptive, Resend::Adaptive, Resend::EveryTick { max_bytes: 2000 }],
    );
    let channel = Channel::default().priority(rng.i8(-1..=1)).weight(rng.u8(1..=4));
    if protocol == Protocol::Radon {
        return channel;
    }
    let channel = channel.resend(resend).keys(if protocol == Protocol::Native { KEYS } else { 0 });
    Mode::ALL
        .iter()
        .fold(channel, |channel, &mode| channel.max_message_size(mode, pick(rng, &[1340, 9000, 150_000])))
}

/// The timeouts are longer than the faults last, so no connection may end without a cause.
pub fn config(rng: &mut Rng, protocol: Protocol) -> Config {
    let security = pick(rng, &[Security::Encrypted, Security::Checksum, Security::Checksum]);
    let config = Config::default()
        .all_channels(Channel::default().max_message_size(Mode::ReliableOrdered, 0))
        .max_connections(MAX_PLAYERS)
        .protocol(protocol)
        .cipher(pick(rng, &[Cipher::AesGcm, Cipher::ChaChaPoly]))
        .max_queued_messages(pick(rng, &[64, 300, 3000]))
        .small_message_pool(pick(rng, &[64 << 10, 256 << 10]))
        .large_message_pool(pick(rng, &[420 << 10, 1 << 20]))
        .receive_window(pick(rng, &[1024, 10_000, 256 << 10]))
        .send_queue_limit(pick(rng, &[1000, 50_000, 2 << 20]))
        .link_mtu(pick(rng, &[1280, 1500, 1500, 9000]))
        .max_blocked(0)
        .timeout(secs(20))
        .connect_timeout(secs(20))
        .close_timeout(secs(150))
        .stall_timeout(secs(40));
    let config = match (protocol, rng.u8(..4) == 0) {
        (Protocol::Native, true) => config.security(security).pin_datagram_size(548),
        (Protocol::Native, false) => config.security(security),
        (Protocol::RakNet, cookies) => config
            .raknet_cookies(cookies)
            .raknet_mtu(pick(rng, &[512, 1400, 8192]))
            .large_message_pool(pick(rng, &[1 << 20, 4 << 20])),
        _ => config.radon_max_resends(pick(rng, &[0, 3, 50])),
    };
    CHANNELS.into_iter().fold(config, |config, index| config.channel(index, channel(rng, protocol)))
}

/// Only the native protocol has checksums, and finds the size that a path carries at any time.
pub fn link(rng: &mut Rng, protocol: Protocol) -> Link {
    let link = Link::default()
        .delay(ms(pick(rng, &[0, 2, 20, 80])))
        .jitter(ms(pick(rng, &[0, 0, 3, 20])))
        .loss(pick(rng, &[0.0, 0.0, 0.02, 0.1, 0.3]))
        .burst_loss(pick(rng, &[0.0, 0.0, 0.1]), 5.0)
        .reordering(pick(rng, &[0.0, 0.1, 0.5]), ms(pick(rng, &[5, 50, 300])))
        .duplication(pick(rng, &[0.0, 0.1]));
    let corruption = pick(rng, &[0.0, 0.0, 0.03]);
    let link = link.bandwidth(pick(rng, &[0, 0, 500_000, 10_000_000]), ms(pick(rng, &[10, 300])));
    let largest = pick(rng, &[548, 1000, 1472, 9000, 9000]);
    if protocol == Protocol::Native { link.corruption(corruption).max_datagram(largest) } else { link }
}

/// A native link, often with a bottleneck of the kind that real paths have.
pub fn path(rng: &mut Rng) -> Link {
    let link = link(rng, Protocol::Native);
    match rng.u8(..8) {
        0 => link.policer(rng.u64(500_000..5_000_000), rng.usize(10_000..100_000)),
        1 => link
            .bandwidth(rng.u64(500_000..3_000_000), ms(200))
            .competing_flow(pick(rng, &[Tcp::Reno, Tcp::Cubic]), ms(40)),
        2 => link.trace(cellular_trace(rng), Buffer::Bytes(1 << 20)),
        _ => link,
    }
}

/// Grants of a few packets, and now and then a pause.
fn cellular_trace(rng: &mut Rng) -> Trace {
    let gaps = (0..500).map(|_| if rng.u8(..) == 0 { rng.u64(100..800) } else { pick(rng, &[0, 0, 1, 9]) });
    let times = gaps.scan(ms(1), |time, gap| {
        *time += ms(gap);
        Some(*time)
    });
    Trace::new(times).unwrap()
}

pub fn delivery(rng: &mut Rng, protocol: Protocol) -> Delivery {
    let delivery = pick(rng, protocol.modes()).on(pick(rng, &CHANNELS));
    match (protocol, delivery.mode()) {
        (Protocol::Native, mode) if mode.is_sequenced() && rng.bool() => delivery.with_key(rng.u16(..KEYS)),
        // These have no channel on its wire.
        (Protocol::RakNet, mode @ (Mode::Unreliable | Mode::Reliable)) => mode.into(),
        _ => delivery,
    }
}

/// A size, and how many messages of it to send together.
pub fn burst(rng: &mut Rng, limit: usize) -> (usize, usize) {
    let (sizes, most) = match rng.u8(..100) {
        0..2 => (60_000..=150_000, 3),
        2..8 => (1340..=9000, 2),
        8..30 => (400..=1500, 3),
        30..33 => (4..=40, 200),
        _ => (4..=300, 2),
    };
    (rng.usize(sizes).min(limit), rng.usize(1..=most))
}

/// Also returns whether the message may be given up. Those always ask for a receipt, to be known by.
pub fn options(rng: &mut Rng, delivery: Delivery, number: u32, protocol: Protocol) -> (Delivery, bool) {
    let has_receipts = protocol != Protocol::RakNet || !delivery.mode().is_sequenced();
    let tagged = if has_receipts { delivery.with_receipt(number.into()) } else { delivery };
    match rng.u8(..10) {
        0 | 1 if protocol == Protocol::RakNet && delivery.mode().is_reliable() => (tagged, false),
        2.. if protocol == Protocol::Radon => (tagged, true),
        // Its `Lost` would have no tag.
        0 | 1 if !has_receipts => (delivery, false),
        0 => (tagged.with_deadline(ms(pick(rng, &[0, 30, 300]))), true),
        1 => (tagged.with_max_resends(rng.u8(..3)), true),
        2..5 => (tagged, false),
        _ => (delivery, false),
    }
}
