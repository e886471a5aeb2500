//! Connections on several workers.

use tickwire::{Credentials, DisconnectReason, Event, Mode, SendError, Worker};

use crate::pair::{Pair, SERVER, client_address, rough};
use crate::support::zones::{Transfers, Zone};
use crate::support::{Log, ms, numbered, secs, small};

#[test]
fn slots_are_reused_and_nothing_leaks_while_connections_move_and_end() {
    let (mut sim, mut rng) = (tickwire::sim::Simulator::new(5), fastrand::Rng::with_seed(5));
    let mut server = sim.server(SERVER, small().max_connections(2).workers(3)).unwrap();
    let (mut workers, mut zones, transfers) =
        (server.take_workers(), [(); 3].map(|()| Zone::default()), Transfers::default());
    sim.set_link(client_address(0), rough(0.1));
    for _ in 0..30 {
        let mut client =
            sim.client(client_address(0), SERVER, &Credentials::trust_anyone(), small()).unwrap();
        let (mut log, mut sent, last) = (Log::default(), 0, rng.u32(1..150));
        for step in 0..1500 {
            while sent < last
                && rng.bool()
                && client.send(Mode::ReliableOrdered, &numbered(sent, rng.usize(4..900))).is_ok()
            {
                sent += 1;
            }
            if sent == last {
                client.close(0);
            }
            log.take(client.poll().unwrap());
            for (host, zone) in [&mut *server]
                .into_iter()
                .chain(workers.iter_mut().map(|worker| &mut **worker))
                .zip(&mut zones)
            {
                if step > 1400 || rng.bool() {
                    zone.serve(host, 3, &transfers);
                }
            }
            sim.advance(ms(5));
        }
        assert!(log.numbers().into_iter().eq(0..log.messages.len() as u32) && log.disconnected.len() == 1);
    }
    assert_eq!((zones.iter().map(|zone| zone.departures).sum::<usize>(), sim.resources_in_use()), (30, 0));
    assert!(zones.iter().all(|zone| zone.arrivals > 10 && zone.present.is_empty()));
}

#[test]
fn only_the_owner_can_use_a_connection_and_a_receipt_goes_to_its_sender() {
    let mut pair = Pair::settled(small().workers(2));
    let (id, mut worker) = (pair.id(), pair.server.take_workers().remove(0));
    assert_eq!(worker.send(id, Mode::Reliable, b"not yet"), Err(SendError::NotConnected));
    assert_eq!(
        [0, 2].map(|to| pair.server.hand_over(id, to)),
        [0, 2].map(|to| Err(SendError::NoSuchWorker(to)))
    );
    pair.server.send(id, Mode::Reliable.with_receipt(4), b"old").unwrap();
    assert_eq!([(); 2].map(|()| pair.server.hand_over(id, 1)), [Ok(()), Err(SendError::Moving)]);
    pair.server.flush();
    pair.sim.advance(ms(1));
    assert!(
        matches!(pair.server.poll().unwrap().iter().collect::<Vec<_>>()[..], [Event::Left(left, 1)] if left == id)
    );
    assert!(worker.poll().unwrap().is_empty());
    pair.run(ms(100));
    assert!(matches!(worker.poll().unwrap().iter().collect::<Vec<_>>()[..], [Event::Arrived(_)]));
    assert_eq!(
        [pair.server.send(id, Mode::Reliable, b"new"), worker.send(id, Mode::Reliable, b"new")],
        [Err(SendError::NotConnected), Ok(())]
    );
    assert_eq!((&pair.at_server.delivered[..], worker.connections()), (&[4][..], &[id][..]));
}

/// A pair whose connection has been handed over to the worker.
fn handed_over() -> (Pair, Worker) {
    let mut pair = Pair::settled(small().workers(2));
    let (id, mut worker) = (pair.id(), pair.server.take_workers().remove(0));
    pair.server.hand_over(id, 1).unwrap();
    pair.server_reads = false;
    while worker.connections().is_empty() {
        pair.step(ms(1));
        drop((pair.server.poll(), worker.poll()));
    }
    (pair, worker)
}

#[test]
fn a_drain_delivers_what_another_worker_sends_before_it_hears_of_the_drain() {
    let (mut pair, mut worker) = handed_over();
    worker.send(pair.id(), Mode::ReliableOrdered, &numbered(0, 10)).unwrap();
    pair.server.begin_drain(5, secs(60)).unwrap();
    pair.run(secs(1));
    worker.send(pair.id(), Mode::ReliableOrdered, &numbered(1, 100_000)).unwrap();
    assert!(!pair.server.is_drained() && worker.poll().unwrap().is_empty());
    assert_eq!(worker.send(pair.id(), Mode::ReliableOrdered, b"late"), Err(SendError::NotConnected));
    pair.run(secs(2));
    assert_eq!(
        (pair.at_client.numbers(), pair.at_client.reasons()),
        (vec![0, 1], vec![DisconnectReason::ClosedByPeer(5)])
    );
    assert!(matches!(
        worker.poll().unwrap().iter().next(),
        Some(Event::Disconnected(_, DisconnectReason::Closed(5)))
    ));
    assert!(pair.server.is_drained() && pair.at_server(tickwire::Counter::UncleanDisconnects) == 0);
}

#[test]
fn a_drain_does_not_call_a_close_clean_while_its_worker_may_have_unsent_messages() {
    let (mut pair, mut worker) = handed_over();
    worker.send(pair.id(), Mode::Reliable, b"never flushed").unwrap();
    assert_eq!(pair.server.drain(5, secs(1), |_| {}).unwrap(), 1, "the simulator cannot wait");
    pair.run(secs(2));
    assert!(pair.server.is_drained() && pair.at_server(tickwire::Counter::UncleanDisconnects) == 1);
    assert!(matches!(
        worker.poll().unwrap().iter().next(),
        Some(Event::Disconnected(_, DisconnectReason::CloseTimedOut))
    ));
}
