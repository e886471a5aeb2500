//! What `serve` carries through a hot restart: its app's state and its listeners.

use std::error::Error;

use tickwire::{Event, GameState, Host, Restartable, Server, escaped};

use super::game::Game;
use super::services::Services;
use super::settings::ServeOptions;

pub struct Process<'a, G> {
    pub options: &'a ServeOptions,
    pub game: G,
    /// A new process starts them before it commits, so that a failure leaves the old one serving.
    pub services: Option<Services>,
}

impl<G: Game> Restartable for Process<'_, G> {
    fn event(&mut self, host: &mut Host, event: Event) {
        self.game.on_event(host, event);
    }

    fn save(&mut self, server: &Server, state: &mut GameState) {
        state.set_server([G::FORMAT.as_bytes(), b"\n", &self.game.save()].concat());
        server
            .connections()
            .iter()
            .for_each(|&client| state.set_connection(client, self.game.save_client(client)));
        self.services.iter().for_each(|services| services.save(state));
    }

    fn restore(&mut self, server: &mut Server, state: &mut GameState) -> Result<(), Box<dyn Error>> {
        let mut parts = state.server().splitn(2, |&byte| byte == b'\n');
        let (format, bytes) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        if format != G::FORMAT.as_bytes() {
            let old = escaped(String::from_utf8_lossy(format));
            return Err(format!("the old server runs `{old}`, and the new one `{}`", G::FORMAT).into());
        }
        self.game.restore(bytes)?;
        for (client, bytes) in state.connections() {
            self.game.restore_client(server, client, bytes)?;
        }
        self.services =
            Some(Services::start(self.options, server, state).map_err(|error| format!("{error:#}"))?);
        Ok(())
    }
}

/// Tells systemd, if that runs the server, which process to watch from now on.
pub fn name_successor(process: u32) {
    if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::MainPid(process)]) {
        tracing::error!("cannot tell systemd of the new process: {error}");
    }
}

#[cfg(test)]
mod tests {
    use tickwire::sim::Simulator;
    use tickwire::{Config, ConnectionId};

    use super::super::{echo::Echo, world::World, zone::ZoneApp};
    use super::*;

    /// Restores an app and one client, and saves both again.
    fn reopen(mut app: impl Game, [server, client]: [&[u8]; 2]) -> anyhow::Result<[Vec<u8>; 2]> {
        let config = Config::default().max_connections(1).large_message_pool(2 << 20);
        let (mut host, id) =
            (Simulator::new(1).server("192.0.2.1:7777".parse()?, config)?, ConnectionId::from_bits(0));
        app.restore(server)?;
        app.restore_client(&mut host, id, client)?;
        Ok([app.save(), app.save_client(id)])
    }

    fn check<G: Game>(app: impl Fn() -> G, state: [&[u8]; 2]) {
        if let Ok(saved) = reopen(app(), state) {
            assert_eq!(reopen(app(), [&saved[0], &saved[1]]).unwrap(), saved);
        }
    }

    /// The state of each app and of one client, as 0.2.0 saved them.
    #[test]
    fn a_saved_state_of_each_app_opens_whole() {
        let backlog = b"\x01\x02\0\0\0\xff\xff\xff\xff\x03\x01hi";
        assert_eq!(reopen(Echo::new(1), [b"", backlog]).unwrap(), [&b""[..], backlog]);
        let [world, player] = [12, 29].map(|len| Vec::from_iter(1..=len));
        assert_eq!(reopen(World::new(1, false), [&world, &player]).unwrap(), [world, player]);
        let zone = include_bytes!("../../../../tests/released/0.2.0/zone.bin");
        assert_eq!(
            reopen(ZoneApp::new(2, &Config::default().max_connections(1)).unwrap(), [zone, b""]).unwrap()[0],
            zone
        );
    }

    tickwire_fuzz::target!(fuzz_app_states, |bytes: &[u8]| {
        let [app, len, state @ ..] = bytes else { return };
        let state = state.split_at(state.len().min((*len).into())).into();
        match app % 3 {
            0 => check(|| Echo::new(1), state),
            1 => check(|| World::new(1, true), state),
            _ => check(|| ZoneApp::new(2, &Config::default().max_connections(1)).unwrap(), state),
        }
    });
}
