//! What befalls the players and the servers.

use std::net::SocketAddr;

use tickwire::sim::Link;
use tickwire::{ConnectionId, Host, SendError};

use super::Cluster;
use super::player::SERVER_CODE;
use super::zone::Guest;
use crate::choices::{self, MAX_PLAYERS};

impl Cluster {
    /// A player's connection at a server: the zone, its id there, the player, and the place in its visits.
    pub(super) fn any_visit(&mut self) -> Option<(usize, ConnectionId, usize, usize)> {
        let zone = self.rng.usize(..2);
        let visits = self.zones[zone].game.guests.iter().filter_map(|(&id, guest)| match *guest {
            Guest::Player(player, visit) => Some((zone, id, player.into(), visit.into())),
            _ => None,
        });
        self.rng.choice(visits.collect::<Vec<_>>())
    }

    pub(super) fn add_fault(&mut self) {
        let (zone, flag) = (self.rng.usize(..2), self.rng.bool());
        match self.rng.u8(..32) {
            0..12 => self.add_players_fault(flag),
            12..14 => self.zones[zone].reads = flag,
            14 => self.zones[zone].freeze(&mut self.sim, flag),
            15..18 => self.throttle(flag),
            18 if flag => self.close_visit(),
            19 if self.clients.players.len() < MAX_PLAYERS => self.add_player(),
            20..27 => self.redirect(),
            27.. => self.restart(zone),
            _ => {}
        }
    }

    fn add_players_fault(&mut self, flag: bool) {
        let (rng, sim) = (&mut self.rng, &mut self.sim);
        let number = rng.usize(..self.clients.players.len());
        let player = &mut self.clients.players[number];
        match rng.u8(..26) {
            0..12 => sim.set_links(player.address, choices::path(rng), choices::path(rng)),
            12..14 => {
                sim.set_links(player.address, Link::default().loss(1.0), Link::default().loss(flag.into()))
            }
            14..18 => player.reads = flag,
            18..20 => sim.freeze(player.address, flag),
            20..24 if player.is_open() => {
                let ip = if flag { player.address.ip() } else { [203, 0, rng.u8(..), number as u8].into() };
                let new = SocketAddr::new(ip, player.address.port() + 1);
                sim.rebind(std::mem::replace(&mut player.address, new), new);
            }
            24 if player.is_open() => player.close(),
            25 if flag && player.is_open() => player.crash(sim),
            _ => {}
        }
    }

    /// Pauses or caps one end, or lets it go again.
    fn throttle(&mut self, flag: bool) {
        let (pauses, rate) = (self.rng.bool(), flag.then_some(self.rng.u64(2000..200_000)));
        let apply = |host: &mut Host, id| {
            _ = if pauses { host.pause_receiving(id, flag) } else { host.cap_send_rate(id, rate) }
        };
        match self.any_visit().filter(|_| self.rng.bool()) {
            Some((zone, id, ..)) => apply(&mut self.zones[zone].server, id),
            None => {
                let client = &mut self.rng.choice(&mut self.clients.players).unwrap().client;
                let id = client.connection();
                apply(client.as_host(), id);
            }
        }
    }

    fn close_visit(&mut self) {
        if let Some((zone, id, player, visit)) = self.any_visit() {
            self.zones[zone].server.close(id, SERVER_CODE);
            self.clients.players[player].visits[visit].is_closed = true;
        }
    }

    fn redirect(&mut self) {
        let Some((zone, id, number, visit)) = self.any_visit() else { return };
        let (player, to) = (&mut self.clients.players[number], 1 - zone);
        let (address, credentials) =
            (self.zones[to].server.local_addr(), self.zones[to].credentials(&mut self.sim));
        let hello = Guest::Player(number as u8, player.next_dial()).to_bytes();
        match self.zones[zone].server.redirect(id, address, credentials, &hello) {
            Ok(()) => player.on_redirect(visit, to),
            Err(error) => assert!(
                matches!(error, SendError::Full | SendError::Moving | SendError::NotConnected),
                "{error}"
            ),
        }
    }
}
