//! No player's trouble reaches another player.

mod chaos;
mod harness;
mod uploads;

use harness::{Crowd, PROTOCOLS, TICK, crawling, on, slowest, stamped};
use tickwire::{Config, Counter, DisconnectReason, Mode, Protocol, Resource, SendError, Shortage};

use crate::pair::delay;
use crate::support::{ms, p99, roomy, secs};

/// Sends a group a snapshot, and in every `period`th tick an event. Returns how many messages that was,
/// and how many were refused.
fn play(crowd: &mut Crowd, group: usize, tick: u32, (size, period): (usize, u32)) -> (usize, usize) {
    let (protocol, clients) = (crowd.server.protocol(), crowd.groups[group].own.len());
    let mut refused = crowd.download(group, on(protocol, Mode::Unreliable), size);
    let has_event = tick.is_multiple_of(period);
    if has_event {
        refused += crowd.download(group, on(protocol, Mode::ReliableOrdered), 64);
    }
    (clients * (1 + usize::from(has_event)), refused)
}

#[track_caller]
fn assert_lost_nothing(crowd: &mut Crowd, group: usize, sent: usize) {
    crowd.run(ms(200));
    let group = &crowd.groups[group];
    assert_eq!((group.down.len(), &group.ended[..]), (sent, &[][..]));
    assert!(slowest(&group.down) < ms(110), "{:?}", slowest(&group.down));
}

fn outlast_those_that_vanish(config: Config, [staying, vanishing]: [usize; 2], traffic: (usize, u32)) {
    let mut crowd = Crowd::new(1, config.max_connections_per_source(5000).max_handshakes_per_source(5000));
    let [players, gone] = [staying, vanishing].map(|clients| crowd.join(clients, delay(20)));
    let mut sent = 0;
    for tick in 0..360 {
        if tick == 15 {
            crowd.vanish(gone);
        }
        play(&mut crowd, gone, tick, traffic);
        let (messages, refused) = play(&mut crowd, players, tick, traffic);
        assert_eq!(refused, 0, "tick {tick}");
        sent += messages;
        crowd.step(TICK);
    }
    assert_lost_nothing(&mut crowd, players, sent);
    assert_eq!(crowd.groups[gone].ended, vec![DisconnectReason::TimedOut; vanishing]);
}

#[test]
fn nine_hundred_players_lose_nothing_when_a_hundred_vanish() {
    outlast_those_that_vanish(Config::default().max_connections(1000), [900, 100], (600, 15));
}

#[test]
fn three_hundred_play_on_when_two_thousand_go_silent() {
    outlast_those_that_vanish(Config::default(), [300, 2000], (200, 6));
}

#[test]
fn a_few_outlast_a_full_server_of_silent_peers_on_any_protocol() {
    for protocol in PROTOCOLS {
        outlast_those_that_vanish(
            Config::default().protocol(protocol).max_connections(200),
            [10, 190],
            (600, 6),
        );
    }
}

#[test]
fn nothing_unreliable_waits_for_a_silent_peer() {
    for protocol in [Protocol::Native, Protocol::RakNet] {
        let mut crowd = Crowd::new(1, Config::default().protocol(protocol).max_connections(8));
        let gone = crowd.join(1, delay(20));
        crowd.run(secs(1));
        crowd.vanish(gone);
        let id = crowd.groups[gone].at_server[0];
        for tick in 0..200 {
            // RakNet queues the sequenced ones behind the ordered.
            for (mode, size) in
                [(Mode::Unreliable, 600), (Mode::UnreliableSequenced, 600), (Mode::ReliableOrdered, 1)]
            {
                assert_eq!(crowd.download(gone, mode, size), 0);
            }
            crowd.step(TICK);
            let unreliable = crowd.server.queued_bytes(id).unwrap() / 600;
            let most = usize::from(protocol == Protocol::RakNet);
            assert!(tick < 60 || unreliable <= most, "{protocol}, tick {tick}: {unreliable}");
        }
        assert!(crowd.counted(Counter::DroppedBacklog) > 260);
    }
}

#[test]
fn a_link_that_is_too_slow_loses_its_oldest_unreliable_messages_and_send_takes_the_newest() {
    let mut crowd = Crowd::new(1, Config::default().max_connections(64));
    let slow = crowd.join(60, crawling());
    let mut refused = 0;
    for tick in 0..300 {
        let refused_now: usize = (0..2).map(|_| crowd.download(slow, Mode::Unreliable, 1000)).sum();
        refused += if tick >= 60 { refused_now } else { 0 };
        crowd.step(TICK);
    }
    // Three ticks of this are about all that the pool lends, and the clients are in step.
    assert!(refused < 240 * 120 / 50, "{refused}");
    assert!(crowd.counted(Counter::DroppedBacklog) > 10_000 && slowest(&crowd.groups[slow].down) < ms(1500));
}

#[test]
fn players_lose_nothing_beside_slow_downloads_and_those_all_finish() {
    for (protocol, slots, size) in
        [(Protocol::Native, 4096, 1000), (Protocol::Native, 250, 1000), (Protocol::RakNet, 250, 200)]
    {
        let mut crowd = Crowd::new(1, Config::default().protocol(protocol).max_connections(slots));
        let (players, slow) = (crowd.join(200, delay(20)), crowd.join(50, crawling()));
        let (mut left, mut sent) = (vec![size; 50], 0);
        for tick in 0..size as u32 * 3 / 2 {
            let piece = stamped(crowd.sim.now(), 1000);
            for (&id, left) in crowd.groups[slow].at_server.iter().zip(&mut left) {
                while *left > 0 && crowd.server.send(id, Mode::ReliableOrdered, &piece).is_ok() {
                    *left -= 1;
                }
            }
            let (messages, refused) = play(&mut crowd, players, tick, (200, 6));
            assert_eq!(refused, 0, "tick {tick}");
            sent += messages;
            crowd.step(TICK);
        }
        assert_lost_nothing(&mut crowd, players, sent);
        assert_eq!(
            (crowd.groups[slow].down.len(), &crowd.groups[slow].ended[..]),
            (50 * size, &[][..]),
            "{protocol}, {slots}"
        );
    }
}

#[test]
fn clients_that_never_read_leave_the_others_echoes_as_quick_as_they_were() {
    for protocol in PROTOCOLS {
        let [quiet, crowded] = [0, 12].map(|deaf_clients| {
            let mut crowd = Crowd::new(1, Config::default().protocol(protocol).max_connections(64));
            let (others, mode) = (crowd.join(4, delay(1)), on(protocol, Mode::ReliableOrdered));
            let deaf: Vec<usize> = (0..deaf_clients).map(|_| crowd.join(1, delay(1))).collect();
            deaf.iter().for_each(|&group| crowd.turn_deaf(group));
            for _ in 0..2000 {
                deaf.iter().for_each(|&group| _ = crowd.upload(group, mode, 1000));
                assert_eq!(crowd.upload(others, mode, 64), 0);
                crowd.step_with(ms(2), |server, message| {
                    _ = server.send(message.connection(), mode, message.bytes())
                });
            }
            assert!(
                crowd.groups[others].down.len() > 7980,
                "{protocol}: {}",
                crowd.groups[others].down.len()
            );
            p99(crowd.groups[others].down.clone())
        });
        assert!(crowded <= 2 * quiet + ms(2), "{protocol}: {crowded:?} against {quiet:?}");
    }
}

#[test]
fn a_connection_that_holds_what_another_needs_and_makes_no_progress_is_evicted() {
    for protocol in [Protocol::Native, Protocol::RakNet] {
        let mut crowd = Crowd::new(1, Config::default().protocol(protocol).max_connections(8));
        let [deaf, idle_deaf, slow, other] =
            [delay(10), delay(10), crawling(), delay(10)].map(|link| crowd.join(1, link));
        [deaf, idle_deaf].into_iter().for_each(|group| crowd.turn_deaf(group));
        crowd.run(ms(100));
        assert_eq!(crowd.download(deaf, Mode::ReliableOrdered, 1 << 20), 0);
        assert_eq!(crowd.download(idle_deaf, Mode::ReliableOrdered, 100), 0);
        (0..300).for_each(|_| assert_eq!(crowd.download(slow, Mode::ReliableOrdered, 1000), 0));
        let started = crowd.sim.now();
        while crowd.download(other, Mode::ReliableOrdered, 1 << 20) > 0 {
            crowd.step(TICK);
        }
        assert!((secs(10)..secs(12)).contains(&(crowd.sim.now() - started)), "{protocol}");
        crowd.run(secs(8));
        let ended = [deaf, idle_deaf, slow, other].map(|group| crowd.groups[group].ended.first().copied());
        assert_eq!(
            (ended, crowd.counted(Counter::Evictions)),
            ([Some(DisconnectReason::Evicted), None, None, None], 1)
        );
    }
}

#[test]
fn full_names_the_resource_and_its_setting() {
    for (config, size, shortage, setting) in [
        (roomy(), 1000, Shortage::ConnectionQueue, "`send_queue_limit`"),
        (roomy().max_queued_messages(200), 300, Shortage::SendQueue, "`max_queued_messages`"),
        (roomy().small_message_pool(256 << 10), 1000, Shortage::SmallSendPool, "`small_message_pool`"),
        (roomy().large_message_pool(2 << 20), 100_000, Shortage::LargeSendPool, "`large_message_pool`"),
    ] {
        let mut crowd = Crowd::new(1, config);
        let group = crowd.join(2, delay(10));
        let [id, other] = crowd.groups[group].at_server[..] else { panic!() };
        let mut outcomes =
            std::iter::repeat_with(|| crowd.server.send(id, Mode::ReliableOrdered, &vec![0; size]));
        assert_eq!(outcomes.find(Result::is_err), Some(Err(SendError::Full)));
        assert_eq!([id, other].map(|id| crowd.server.shortage(id)), [Some(shortage), None]);
        assert!(shortage.to_string().contains(setting));
        assert_eq!(crowd.server.monitor().snapshot().refusals(shortage), 1);
        assert_eq!(crowd.server.send(other, Mode::ReliableOrdered, &vec![0; size]), Ok(()));
    }
}

#[test]
fn a_reserve_is_there_when_the_surplus_is_gone_for_broadcasts_too() {
    let mut crowd = Crowd::new(1, Config::default().max_connections(200).connection_reserve(8192));
    let (deaf, player) = (crowd.join(199, delay(10)), crowd.join(1, delay(10)));
    for size in [4000, 1000, 300] {
        while crowd.download(deaf, Mode::ReliableOrdered, size) < 199 {}
    }
    let id = crowd.groups[player].at_server[0];
    (0..4).for_each(|_| assert_eq!(crowd.download(player, Mode::ReliableOrdered, 1000), 0));
    for _ in 0..8 {
        crowd.server.broadcast(Mode::Reliable, &[0xFE; 400], |refused, _| assert_ne!(refused, id)).unwrap();
    }
    crowd.run(secs(3));
    assert_eq!(crowd.server.monitor().snapshot().used(Resource::SendQueue), 0);
}

#[test]
fn memory_follows_the_connections_and_their_reserve() {
    let mebibytes = |config: Config| config.memory_needed() as f64 / f64::from(1 << 20);
    // The command's own code and stacks take about 5.3 more, and the counts of unused channels are never resident.
    assert!(mebibytes(Config::default().max_connections(64)) < 6.6);
    assert!(mebibytes(Config::default().max_connections(1000)) < 27.0);
    let idle = Config::default().max_connections(1_000_000);
    assert!(mebibytes(idle.clone().connection_reserve(0)) < 0.4 * mebibytes(idle));
}
