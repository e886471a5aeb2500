//! Builds both sides of a host from a configuration. All allocation happens here.

use std::sync::Arc;

use super::inbox::{Inbox, Tray};
use super::outlet::{Outlet, RESERVED_ORDERS};
use super::roster::Roster;
use super::{Core, Driver, Host, Monitor};
use crate::config::Config;
use crate::delivery::{Board, Context, Route, Uplink};
use crate::error::Error;
use crate::memory::{Budget, Offset, Pool, queue};
use crate::protocol::{Admission, AnyEndpoint, Env, Instance, Role};
use crate::security::{Entropy, ServerKey};
use crate::time::NEVER;

/// The game's ends of one shard's queues.
pub(crate) struct Half {
    outlet: Outlet,
    tray: Tray,
}

fn all_slots(config: &Config) -> Vec<usize> {
    (0..config.shards).map(|shard| config.slots(shard)).collect()
}

/// What the shards of a server share.
pub(crate) fn listen(
    config: &Config,
    instance: Instance,
    entropy: &mut Entropy,
    budget: &mut Budget,
) -> Result<Arc<Admission>, Error> {
    let key = config.server_key.clone().or_else(|| entropy.bytes().map(ServerKey::from_bytes));
    let (Some(key), Some(cookies), Some(hashes)) = (key, entropy.bytes(), entropy.bytes()) else {
        return Err(Error::no_randomness());
    };
    Ok(Arc::new(Admission::new(
        config.admission_rules(),
        (key, config.server_key.is_some().then_some(instance)),
        [cookies, hashes],
        &all_slots(config),
        budget,
    )?))
}

/// One shard of a valid configuration, and a half for each worker.
pub(crate) fn assemble(
    config: &Config,
    shard: usize,
    role: Role,
    mut entropy: Entropy,
    budget: &mut Budget,
) -> Result<(Vec<Half>, Core), Error> {
    let capacity = config.capacity(shard);
    let hash_secret = entropy.u64().ok_or_else(Error::no_randomness)?;
    let (board, first_index) =
        (Arc::new(Board::new(capacity, budget)?), all_slots(config)[..shard].iter().sum());
    let (mut routes, mut orders, mut game_ends) = (Vec::new(), Vec::new(), Vec::new());
    for worker in 0..capacity.workers {
        let pool = Pool::new(capacity.send_pool, budget)?;
        let (order_sender, order_taker) =
            queue::bounded(capacity.messages + RESERVED_ORDERS * capacity.slots, budget)?;
        let (spent, spent_taker) = queue::bounded(capacity.messages, budget)?;
        let (notices, notice_taker) = queue::bounded(capacity.notices(), budget)?;
        routes.push(Route {
            notices,
            spent,
            payloads: pool.reader(),
            unread_since: NEVER,
            was_stalled: false,
        });
        orders.push(order_taker);
        game_ends.push((
            Outlet::new(board.clone(), worker, first_index, pool, (order_sender, spent_taker)),
            notice_taker,
        ));
    }
    let uplink = Uplink::new(&capacity, board, routes, budget)?;
    uplink.show_room();
    let half = |(outlet, notices): (Outlet, _)| Half {
        outlet,
        tray: Tray { notices, bytes: uplink.pool.reader(), shard, first_index },
    };
    let halves = game_ends.into_iter().map(half).collect();

    let settings = config.settings_for(&role);
    let cx = Context::new(config.rules.clone(), &capacity, uplink, hash_secret, budget)?;
    let env = Env { cx, settings, entropy, store: (), unix_time: 0 };
    Ok((halves, Core::new(AnyEndpoint::new(env, shard as u8, role, hash_secret, budget)?, orders, budget)?))
}

impl Host {
    /// `halves` are one worker's, from shards that follow each other.
    pub(crate) fn new(
        config: Config,
        dials: bool,
        halves: Vec<Half>,
        driver: Box<dyn Driver>,
        budget: &mut Budget,
    ) -> Result<Self, Error> {
        let (outlets, trays): (Vec<Outlet>, Vec<Tray>) =
            halves.into_iter().map(|half| (half.outlet, half.tray)).unzip();
        let shards = trays[0].shard..trays[0].shard + trays.len();
        Ok(Self {
            roster: Roster::new(&all_slots(&config), shards.clone(), dials, budget)?,
            monitor: Monitor {
                boards: outlets.iter().map(|outlet: &Outlet| outlet.board.clone()).collect(),
                pulse: driver.pulse(),
            },
            outlets: Offset::new(shards.start, outlets),
            again: false,
            got_room: false,
            inbox: Arc::new(Inbox { trays: trays.into() }),
            lent: false,
            flushes: false,
            tick: 0,
            config,
            driver,
        })
    }
}
