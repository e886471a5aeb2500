//! A player, the connections that the servers have had with it, and what may happen to each.

use std::fmt;
use std::net::SocketAddr;

use fastrand::Rng;
use tickwire::replication::{CHANNEL, Change, EntityId, Replica};
use tickwire::sim::Simulator;
use tickwire::{Client, Config, DenyReason, DisconnectReason, Event, Protocol};

use super::scene::schema;
use super::zone::{Guest, Zone, relieve};
use crate::flow::{Flow, name_of};

const CLIENT_CODE: u32 = 0;
pub const SERVER_CODE: u32 = 1;

/// The player's first connect, or a redirect.
#[derive(Debug)]
struct Dial {
    zone: usize,
    /// The visit that asked for it.
    from: Option<usize>,
    /// Whether the client's game has been told that it is there.
    is_entered: bool,
}

/// A connection, as its server sees it. A dial has several if the client starts its handshake again.
pub struct Visit {
    dial: u8,
    port: u16,
    avatar: EntityId,
    pub sent: Flow,
    received: usize,
    pub is_closed: bool,
    /// Redirects that have been asked for, and have not failed.
    redirects: usize,
    ended: Option<DisconnectReason>,
}

impl Visit {
    /// A server waits only briefly for the first data packet of a client that has not been redirected.
    fn was_never_confirmed(&self) -> bool {
        (self.dial, self.received, self.ended) == (0, 0, Some(DisconnectReason::TimedOut))
    }
}

pub struct Player {
    pub address: SocketAddr,
    pub client: Client,
    pub reads: bool,
    pub visits: Vec<Visit>,
    dials: Vec<Dial>,
    /// The dial that its events come from.
    current: u8,
    sent: Flow,
    replica: Replica,
    is_closed: bool,
    has_crashed: bool,
    ended: Option<DisconnectReason>,
}

impl Player {
    pub fn new(address: SocketAddr, client: Client, zone: usize) -> Self {
        let (dials, replica) = (vec![Dial { zone, from: None, is_entered: false }], Replica::new(schema()));
        let (visits, current, sent, is_closed, has_crashed, ended) = Default::default();
        Self {
            address,
            client,
            reads: true,
            visits,
            dials,
            current,
            sent,
            replica,
            is_closed,
            has_crashed,
            ended,
        }
    }

    pub fn is_open(&self) -> bool {
        self.dials[0].is_entered && self.is_open_or_closing() && !self.is_closed
    }

    pub fn is_open_or_closing(&self) -> bool {
        !self.has_crashed && self.ended.is_none()
    }

    pub fn send_burst(&mut self, rng: Rng, config: &Config) {
        let id = self.client.connection();
        self.sent.send_burst(rng, config, (self.client.as_host(), id));
    }

    pub fn close(&mut self) {
        self.client.close(CLIENT_CODE);
        self.is_closed = true;
    }

    pub fn crash(&mut self, sim: &mut Simulator) {
        sim.crash(self.address);
        self.has_crashed = true;
    }

    pub fn relieve(&mut self) -> bool {
        let id = self.client.connection();
        self.has_crashed || relieve(self.client.as_host(), id)
    }

    pub fn next_dial(&self) -> u8 {
        self.dials.len() as u8
    }

    pub fn on_redirect(&mut self, visit: usize, zone: usize) {
        self.visits[visit].redirects += 1;
        assert_eq!(self.visits[visit].redirects, 1, "two redirects at once");
        self.dials.push(Dial { zone, from: Some(visit), is_entered: false });
    }

    /// Returns the visit's number.
    pub fn on_visit(&mut self, (dial, port): (u8, u16), zone: usize, avatar: EntityId) -> u8 {
        assert_eq!(self.dials[usize::from(dial)].zone, zone);
        let (number, (received, is_closed, redirects, ended)) = (self.visits.len() as u8, Default::default());
        self.visits.push(Visit {
            dial,
            port,
            avatar,
            sent: Flow::new(Protocol::Native, number),
            received,
            is_closed,
            redirects,
            ended,
        });
        number
    }

    pub fn on_server_event(&mut self, visit: usize, event: Event) {
        let visit = &mut self.visits[visit];
        match event {
            Event::Message(message) => {
                self.sent.on_arrival(&message, visit.dial);
                visit.received += 1;
            }
            Event::Delivered(receipt) => visit.sent.on_receipt(&receipt, true),
            Event::Lost(receipt) => visit.sent.on_receipt(&receipt, false),
            Event::RedirectFailed(..) => visit.redirects -= 1,
            Event::Disconnected(_, reason) => visit.ended = Some(reason),
            _ => {}
        }
    }

    /// The one that the client can have entered is from its newest handshake. A late Join from an earlier address, which
    /// has a lower port, can come after that.
    fn visit_of(&self, dial: u8) -> Option<&Visit> {
        self.visits.iter().filter(|visit| visit.dial == dial).max_by_key(|visit| visit.port)
    }

    pub fn poll(&mut self, zones: &[Zone]) {
        for event in self.reads.then(|| self.client.poll().unwrap()).iter().flatten() {
            assert_eq!(self.ended, None, "{event:?} after the disconnect");
            self.on_event(event);
            for change in self.replica.on_event(&event).unwrap().to_vec() {
                let (Change::Entered(id) | Change::Changed(id)) = change else { continue };
                let scene = &zones[self.dials[usize::from(self.current)].zone].game.scene;
                scene.check_update(&self.replica, id, self.visit_of(self.current).unwrap().avatar);
            }
        }
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Connected(_) => assert!(!std::mem::replace(&mut self.dials[0].is_entered, true)),
            Event::Redirected(to) => {
                let Guest::Player(_, number) = Guest::from_bytes(to.data().try_into().unwrap()) else {
                    panic!("{to:?}")
                };
                let dial = &mut self.dials[usize::from(number)];
                assert_eq!(dial.from.map(|visit| self.visits[visit].dial), Some(self.current));
                (dial.is_entered, self.current) = (true, number);
            }
            Event::Message(message) if message.channel() != CHANNEL => {
                let visit = &mut self.visits[usize::from(name_of(&message))];
                assert_eq!(visit.dial, self.current, "a message from the wrong server");
                visit.sent.on_arrival(&message, 0);
            }
            Event::Delivered(receipt) => self.sent.on_receipt(&receipt, true),
            Event::Lost(receipt) => self.sent.on_receipt(&receipt, false),
            Event::Disconnected(_, reason) => self.ended = Some(reason),
            _ => {}
        }
    }

    /// Whether it is at one server with its whole world and nothing to send, or is gone from all.
    pub fn is_settled(&self, zones: &[Zone]) -> bool {
        let mut open = self.visits.iter().filter(|visit| visit.ended.is_none());
        match (open.next(), open.next()) {
            (None, _) => !self.is_open_or_closing(),
            (Some(visit), None) => {
                let is_there =
                    self.is_open() && visit.dial == self.current && !visit.is_closed && visit.redirects == 0;
                let scene = &zones[self.dials[usize::from(visit.dial)].zone].game.scene;
                is_there
                    && self.client.queued_messages() == 0
                    && scene.has_converged(&self.replica, visit.avatar)
            }
            _ => false,
        }
    }

    pub fn delivered(&self) -> usize {
        self.sent.delivered() + self.visits.iter().map(|visit| visit.sent.delivered()).sum::<usize>()
    }

    /// Once it is settled.
    pub fn check_messages(&self) {
        self.sent.check_reports();
        if self.has_crashed {
            return;
        } else if matches!(self.ended, None | Some(DisconnectReason::Closed(_))) {
            self.sent.check_fates();
        }
        for visit in &self.visits {
            visit.sent.check_reports();
            match visit.ended {
                None | Some(DisconnectReason::Closed(_)) => visit.sent.check_fates(),
                Some(DisconnectReason::Redirected) => visit.sent.check_reliable_fates(),
                _ => {}
            }
        }
    }

    /// Once every connection has ended.
    pub fn check_endings(&self) {
        assert!(
            self.has_crashed || self.has_cause(self.ended.unwrap()),
            "the client ended without cause: {self:#?}"
        );
        for (number, visit) in self.visits.iter().enumerate() {
            assert!(self.visit_has_cause(visit), "visit {number} ended without cause: {self:#?}");
        }
    }

    fn has_cause(&self, reason: DisconnectReason) -> bool {
        let is_closed_by_server = self.visit_of(self.current).is_some_and(|visit| visit.is_closed);
        match reason {
            DisconnectReason::Closed(code) => self.is_closed && code == CLIENT_CODE,
            DisconnectReason::ClosedByPeer(code) => is_closed_by_server && code == SERVER_CODE,
            // Every copy of a close can be lost in an outage.
            DisconnectReason::TimedOut | DisconnectReason::Reset if is_closed_by_server => true,
            DisconnectReason::Reset => self.visit_of(self.current).is_some_and(Visit::was_never_confirmed),
            // A token is good for one more try, from the same address.
            DisconnectReason::Denied(DenyReason::TokenReused) => !self.dials[0].is_entered,
            DisconnectReason::Denied(DenyReason::Full) => !self.dials[0].is_entered,
            _ => false,
        }
    }

    fn visit_has_cause(&self, visit: &Visit) -> bool {
        let is_entered = self.dials[usize::from(visit.dial)].is_entered
            && std::ptr::eq(visit, self.visit_of(visit.dial).unwrap());
        match visit.ended.unwrap() {
            _ if !is_entered && visit.received == 0 => true,
            // One that has crashed may have entered without reading the event.
            _ if !is_entered && !self.has_crashed => false,
            DisconnectReason::Closed(code) => visit.is_closed && code == SERVER_CODE,
            DisconnectReason::ClosedByPeer(code) => self.is_closed && code == CLIENT_CODE,
            DisconnectReason::Redirected => visit.redirects == 1,
            DisconnectReason::TimedOut => self.has_crashed || self.is_closed || visit.was_never_confirmed(),
            DisconnectReason::Evicted => self.has_crashed,
            // The wait for a redirected client's first packet is longer than that for progress.
            DisconnectReason::Stalled => {
                (self.has_crashed || self.is_closed) && visit.dial > 0 && visit.received == 0
            }
            _ => false,
        }
    }
}

impl fmt::Debug for Player {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { dials, current, is_closed, has_crashed, ended, .. } = self;
        writeln!(
            f,
            "at dial {current} of {dials:?}; closed {is_closed}, crashed {has_crashed}, ended {ended:?}"
        )?;
        self.visits.iter().try_for_each(|Visit { dial, received, is_closed, redirects, ended, .. }| {
            writeln!(
                f,
                "dial {dial}: {received} received, closed {is_closed}, {redirects} redirects, ended {ended:?}"
            )
        })
    }
}
