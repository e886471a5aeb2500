//! Saves a whole server whose shards stand still, and restores it into one whose shards have not started.

use std::collections::BTreeMap;

use crate::base::saved::{StateReader, StateWriter};
use crate::base::time::Micros;
use crate::base::{ConnectionId, Error};
use crate::host::{AllHosts, Descriptor, GameState, Restartable, Server, Worker};
use crate::shard::{Clock, EventLoop};

/// A game that answers each event with something that makes another would never be done.
const MAX_ROUNDS: usize = 1000;

/// Lets the game handle every event, so that the state has none.
fn finish_events(
    (shards, clock): (&mut [EventLoop], &impl Clock),
    mut hosts: AllHosts,
    game: &mut impl Restartable,
) -> Result<(), Error> {
    hosts.publish();
    for shard in shards.iter_mut() {
        shard.settle(clock);
        shard.withdraw_requests();
    }
    for _ in 0..MAX_ROUNDS {
        if !hosts.finish_events(game)? {
            return Ok(());
        }
        shards.iter_mut().for_each(|shard| shard.settle(clock));
    }
    Err(Error::Restart("the game's last events keep causing others".to_owned()))
}

pub(crate) fn save(
    (shards, clock): (&mut [EventLoop], &impl Clock),
    (server, workers): (&mut Server, &mut [Worker]),
    game: &mut impl Restartable,
) -> Result<(Vec<u8>, Vec<Descriptor>), Error> {
    if server.is_draining() {
        return Err(Error::Restart("the old server is draining".to_owned()));
    }
    let paused_at = clock.now();
    finish_events((shards, clock), AllHosts::of(server, workers)?, game)?;
    let (mut out, mut state) = (StateWriter::default(), GameState::default());
    game.save(server, &mut state);
    out.put((paused_at, shards.len()));
    shards[0].admission().inspect(|admission| admission.spent_tokens.save(&mut out, clock.unix_time()));
    shards.iter_mut().for_each(|shard| shard.save(&mut out));
    match state.save(&mut out) {
        descriptors if descriptors.len() <= GameState::MAX_DESCRIPTORS => Ok((out.0, descriptors)),
        _ => Err(Error::Restart(format!(
            "a game can pass on at most {} descriptors",
            GameState::MAX_DESCRIPTORS
        ))),
    }
}

/// Returns when the old server paused.
pub(crate) fn restore(
    (bytes, descriptors): (&[u8], Vec<Descriptor>),
    (shards, clock): (&mut [EventLoop], &impl Clock),
    server: &mut Server,
    game: &mut impl Restartable,
) -> Result<Micros, Error> {
    let mut input = StateReader::new(bytes);
    let (paused_at, old_shards): (Micros, usize) = input.get()?;
    if paused_at > clock.now() {
        return Err(Error::Restart(
            "the two processes have different clocks, as in different time namespaces".to_owned(),
        ));
    }
    shards[0]
        .admission()
        .map(|admission| admission.spent_tokens.restore(&mut input, clock.unix_time()))
        .transpose()?;
    let (mut hosts, mut new_ids) =
        (AllHosts::of(server, &mut [])?, Vec::<(ConnectionId, ConnectionId)>::new());
    for shard in shards.iter_mut().take(old_shards) {
        for connection in shard.restore(&mut input, clock, &mut hosts)? {
            hosts.enter(&connection);
            new_ids.push((connection.old_id, connection.id));
        }
    }
    let mut state = GameState::restore(&mut input, BTreeMap::from_iter(new_ids), descriptors)?;
    input.finish()?;
    game.restore(server, &mut state).map_err(|error| Error::Restart(error.to_string()))?;
    AllHosts::of(server, &mut [])?.publish();
    Ok(paused_at)
}
