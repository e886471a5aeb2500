//! The `lobby` app: rooms and lockstep matches, for any game.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tickwire::Server;
use tickwire::lobby::{Activity, Lobby};

/// The longest that a signal goes unnoticed.
const MAX_WAIT: Duration = Duration::from_millis(100);

pub fn run(server: &mut Server, stop: &AtomicBool) -> anyhow::Result<()> {
    let (mut lobby, mut timeout) = (Lobby::default(), Duration::ZERO);
    while !stop.load(Ordering::Relaxed) {
        let events = server.wait(timeout.min(MAX_WAIT))?;
        timeout = lobby.update(server, events);
        std::iter::from_fn(|| lobby.next_activity()).for_each(log);
    }
    tracing::info!("closing {} room(s); {} message(s) were dropped", lobby.rooms(), lobby.dropped());
    Ok(())
}

fn log(activity: Activity) {
    match activity {
        Activity::Started { room, players, .. } => {
            tracing::info!("room {room:?}: a match starts with {} player(s)", players.len())
        }
        Activity::Desync { room, tick, player, .. } => {
            tracing::warn!(
                "room {room:?}: {:?} in seat {} fell out of step in tick {tick}",
                player.name(),
                player.seat()
            )
        }
        Activity::UndecidedDesync { room, tick, .. } => {
            tracing::warn!(
                "room {room:?}: the players fell out of step in tick {tick}; undecided who was right"
            )
        }
        Activity::Ended { room, tick, .. } => tracing::info!("room {room:?}: the match ended at tick {tick}"),
        _ => {}
    }
}
