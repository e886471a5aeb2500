//! A peer that restarts on its port: one of Tickwire's, or one that numbers from 0 each time.

use std::collections::HashSet;

use tickwire::sim::Link;
use tickwire::{Credentials, Mode};

use super::{Bench, config, fields};
use crate::pair::{CLIENT, Pair, SERVER, delay, rough};
use crate::support::{Log, ms, numbered, radon, secs};

impl Pair {
    fn on_radon(seed: u64, link: Link) -> Self {
        let mut pair = Self::dialling(seed, link, config(), config(), &Credentials::trust_anyone());
        pair.step(ms(1));
        pair
    }

    /// Returns what the old client saw.
    fn restart_client(&mut self) -> Log {
        self.sim.crash(CLIENT);
        self.client = self.sim.client(CLIENT, SERVER, &Credentials::trust_anyone(), config()).unwrap();
        let log = std::mem::take(&mut self.at_client);
        self.step(ms(1));
        log
    }

    fn restart_server(&mut self) -> Log {
        self.sim.crash(SERVER);
        self.server = self.sim.server(SERVER, config()).unwrap();
        std::mem::take(&mut self.at_server)
    }

    /// The client sends this many equal messages, and then the server does.
    fn talk(&mut self, count: usize) {
        let delivery = Mode::Reliable.on(0).with_receipt(0);
        (0..count).for_each(|_| self.client.send(delivery, b"same").unwrap());
        self.run(secs(1));
        (0..count).for_each(|_| self.server.send(self.id(), delivery, b"same").unwrap());
        self.run(secs(1));
        for log in [&mut self.at_server, &mut self.at_client] {
            let seen = (log.messages.drain(..).count(), log.delivered.drain(..).count(), log.lost.len());
            assert_eq!(seen, (count, count, 0));
        }
    }
}

#[test]
fn either_side_restarts_after_any_number_of_messages_and_loses_nothing() {
    for (count, seed) in [1, 2, 31, 32, 33, 100].into_iter().zip(1..) {
        let mut pair = Pair::on_radon(seed, delay(10));
        pair.talk(count);
        for round in 0..24 {
            _ = if round % 4 < 2 { pair.restart_client() } else { pair.restart_server() };
            pair.talk(count);
        }
    }
}

/// Each process must get a message at most once, and no receipt may be false.
#[test]
fn restarts_amid_traffic_on_a_rough_link_keep_the_promises() {
    for seed in 0..40 {
        let (mut pair, mut rng) = (Pair::on_radon(seed, rough(0.1)), fastrand::Rng::with_seed(seed));
        let mut logs = Vec::new();
        for number in (0..1200).step_by(2) {
            let tagged = |number: u32| Mode::Reliable.on(0).with_receipt(number.into());
            pair.client.send(tagged(number), &numbered(number, 8)).unwrap();
            if let Some(&id) = pair.server.connections().first() {
                pair.server.send(id, tagged(number + 1), &numbered(number + 1, 8)).unwrap();
            }
            pair.step(ms(rng.u64(..10)));
            match rng.u8(..100) {
                0 => logs.push(pair.restart_client()),
                1 => logs.push(pair.restart_server()),
                _ => {}
            }
        }
        pair.run(secs(3));
        logs.extend([pair.at_client, pair.at_server]);
        let mut arrived = HashSet::new();
        for log in &logs {
            let numbers: HashSet<u32> = log.numbers().into_iter().collect();
            assert_eq!(numbers.len(), log.messages.len(), "seed {seed}: a message came twice");
            arrived.extend(numbers);
        }
        let mut receipts = logs.iter().flat_map(|log| &log.delivered);
        assert!(receipts.all(|&tag| arrived.contains(&(tag as u32))), "seed {seed}: a false receipt");
        assert!(arrived.len() > 800, "seed {seed}: {}", arrived.len());
    }
}

#[test]
fn a_seed_repeats_the_numbers() {
    let first_datagram = |seed| {
        let mut pair = Pair::on_radon(seed, delay(10));
        pair.sim.capture();
        pair.client.send(Mode::Reliable, b"x").unwrap();
        pair.step(ms(1));
        pair.sim.capture().remove(0).bytes
    };
    assert!(first_datagram(1) == first_datagram(1) && first_datagram(1) != first_datagram(2));
}

impl Bench {
    /// Sends a packet of a peer that has received nothing. Returns whether it was delivered, and
    /// whether it was acknowledged.
    fn offer(&mut self, number: u32, payload: &[u8]) -> (bool, bool) {
        let names_it = |answer: &Vec<u8>| {
            let [_, ack, history] = fields(answer);
            history.checked_shr(number.wrapping_sub(ack)).is_some_and(|bits| bits & 1 == 1)
        };
        let is_acknowledged = self.exchange(&radon(0, number, 0, 0, payload)).iter().any(names_it);
        (self.log.messages.drain(..).count() == 1, is_acknowledged)
    }
}

#[test]
fn a_peer_that_starts_at_0_again_is_told_by_its_bytes() {
    for count in [1, 2, 31, 32, 33, 100] {
        let mut bench = Bench::new(config());
        for life in 0..3 {
            for number in 0..count {
                let payload = [life, number as u8];
                assert_eq!(bench.offer(number, &payload), (true, true), "{count}: {payload:?}");
                assert_eq!(bench.offer(number, &payload), (false, true), "{count}: {payload:?} again");
            }
        }
    }
}

#[test]
fn late_copies_from_before_such_a_restart_are_neither_delivered_nor_acknowledged() {
    let mut bench = Bench::new(config());
    (0..100).for_each(|number| _ = bench.offer(number, b"old"));
    assert_eq!(bench.offer(0, b"new"), (true, true));
    for number in [1, 31, 40, 99, 100] {
        assert_eq!(bench.offer(number, b"old"), (false, false), "{number}");
    }
    assert!(!bench.offer(0, b"old").0 && !bench.offer(0, b"new").0);
    assert_eq!(bench.offer(1, b"new"), (true, true));
    bench.run(3000);
    assert_eq!(bench.offer(2, b"old"), (true, true), "by now it is the new process's");
}

#[test]
fn a_peer_that_may_have_restarted_with_the_same_bytes_gets_no_ack_until_it_is_clear() {
    let mut bench = Bench::new(config());
    bench.offer(0, b"hello");
    bench.send(b"welcome");
    let [welcome, ..] = fields(&bench.run(1)[0]);
    bench.exchange(&radon(0, 0, welcome, 1, b""));
    // It has forgotten the welcome, or this is a late copy.
    assert_eq!(bench.offer(0, b"hello"), (false, false));
    assert_eq!(bench.offer(1, b"next"), (true, true));
    assert_eq!(fields(&bench.exchange(&radon(0, 1, welcome, 1, b"next"))[0])[1..], [0, 0b11]);
}

#[test]
fn numbering_moves_ahead_of_a_peer_whose_window_has_passed_it() {
    let mut bench = Bench::new(config());
    bench.offer(0, b"x");
    bench.send(b"a");
    let window = fields(&bench.run(1)[0])[0] + (1 << 30);
    bench.exchange(&radon(0, 0, window, 1 << 31, b""));
    bench.send(b"b");
    let sent = bench.run(450);
    let [number, ..] = fields(sent.iter().find(|datagram| datagram.ends_with(b"b")).unwrap());
    assert!(number.wrapping_sub(window) as i32 >= 32 && bench.log.lost.len() == 1);
}

#[test]
fn a_swarm_that_dials_again_does_not_take_a_resend_for_a_new_message() {
    let mut bench = Bench::new(config());
    let mut swarm = bench.sim.swarm(CLIENT, SERVER, config().max_connections(1)).unwrap();
    let (mut log, mut resend) = (Log::default(), None);
    for _ in 0..2 {
        let id = swarm.connect(&Credentials::trust_anyone()).unwrap();
        for step in 0..4 {
            log.take(swarm.poll().unwrap());
            match (step, &resend) {
                (1, _) => swarm.send(id, Mode::Reliable, b"x").unwrap(),
                (2, None) => bench.send(b"once"),
                (2, Some(datagram)) => bench.sim.inject(SERVER, CLIENT, Vec::as_slice(datagram)),
                (3, _) => swarm.close(id, 0),
                _ => {}
            }
            swarm.flush();
            resend = resend.or(bench.run(50).into_iter().find(|datagram| datagram.ends_with(b"once")));
        }
        log.take(swarm.poll().unwrap());
        swarm.flush();
        bench.run(50);
    }
    assert_eq!(log.messages.len(), 1);
}
