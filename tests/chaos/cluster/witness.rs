//! A client on a clean link that stays within its reserve. Whatever the others do, it is never refused, delayed or closed.

use std::collections::VecDeque;
use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{Client, Event, Mode};

use super::Cluster;
use super::zone::{Guest, Zone};
use crate::choices::client_address;
use crate::support::ms;

const ONE_WAY: Duration = ms(10);
/// Its link, two of the longest steps, and the pacing after a server's stall.
const MAX_LATENCY: Duration = ms(250);
/// Half of what the reserve holds.
const MAX_QUEUED: usize = 4;
const MESSAGE: [u8; 100] = [7; _];

pub struct Witness {
    client: Client,
    /// The time for which its server has been running.
    clock: Duration,
    /// When each message left that has not arrived yet.
    up: VecDeque<Duration>,
    down: VecDeque<Duration>,
    is_finished: bool,
}

impl Witness {
    pub fn play(&mut self, zone: &mut Zone) {
        let (&id, _) = zone.game.guests.iter().find(|(_, guest)| **guest == Guest::Witness).unwrap();
        if zone.server.queued_messages(id).unwrap() < MAX_QUEUED && !zone.is_stalled() {
            assert_eq!(
                zone.server.send(id, Mode::ReliableOrdered, &MESSAGE),
                Ok(()),
                "{:?}",
                zone.server.shortage(id)
            );
            self.down.push_back(self.clock);
        }
        // What a stalled game has not read takes of the reserve too.
        if self.client.queued_messages().max(self.up.len()) < MAX_QUEUED {
            self.client.send(Mode::ReliableOrdered, &MESSAGE).unwrap();
            self.up.push_back(self.clock);
        }
        self.client.flush();
    }

    pub fn on_time_passed(&mut self, span: Duration, is_server_stalled: bool) {
        for event in &self.client.poll().unwrap() {
            self.take(event, false);
        }
        let oldest = self.up.iter().chain(&self.down).min().unwrap_or(&self.clock);
        assert!(self.clock - *oldest <= MAX_LATENCY, "the witness is delayed: {:?} {:?}", self.up, self.down);
        self.clock += if is_server_stalled { Duration::ZERO } else { span };
    }

    /// Takes one of the server's events.
    pub fn on_event(&mut self, event: Event) {
        self.take(event, true);
    }

    fn take(&mut self, event: Event, is_at_server: bool) {
        match event {
            Event::Message(_) => {
                _ = if is_at_server { &mut self.up } else { &mut self.down }.pop_front().unwrap()
            }
            Event::Disconnected(_, reason) => {
                assert!(self.is_finished && reason.is_clean(), "the witness: {reason:?}")
            }
            _ => {}
        }
    }

    pub fn finish(&mut self) {
        self.is_finished = true;
        self.client.close(0);
        self.client.flush();
    }
}

impl Cluster {
    pub(super) fn add_witness(&mut self) {
        let address = client_address(100);
        self.sim.set_link(address, Link::default().delay(ONE_WAY));
        let client = self.dial(address, 0, Guest::Witness);
        let (clock, up, down, is_finished) = Default::default();
        self.clients.witness = Some(Witness { client, clock, up, down, is_finished });
        self.run_until("admitted", |cluster| cluster.clients.witness.as_ref().unwrap().client.is_connected());
        self.step(2 * ONE_WAY);
    }
}
