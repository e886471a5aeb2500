//! The zone without a transport, so that only replication is timed. Receipts come after 3 to 6 ticks, and 2% say "lost".

use std::time::{Duration, Instant};

use tickwire::replication::Outbox;
use tickwire::{ConnectionId, Delivery, SendError};
use tickwire_load::world::TICK;
use tickwire_load::zone::{Input, Zone};

pub const WARM_UP_TICKS: usize = 60;

/// How many ticks a client's receipts take.
pub fn round_trip(client: usize) -> usize {
    3 + client % 4
}

#[derive(Default)]
struct Receipts {
    /// By the tick in which they come.
    due: [Vec<(ConnectionId, u64, bool)>; 8],
    tick: usize,
    rng: fastrand::Rng,
}

impl Outbox for Receipts {
    fn room(&self, _: ConnectionId) -> (usize, usize) {
        (10_000, 1340)
    }

    fn send(&mut self, client: ConnectionId, delivery: Delivery, bytes: &[u8]) -> Result<(), SendError> {
        std::hint::black_box(bytes);
        let arrives = delivery.mode().is_reliable() || self.rng.u8(..50) > 0;
        let receipt = delivery.receipt().map(|tag| (client, tag, arrives));
        self.due[(self.tick + round_trip(client.index())) % 8].extend(receipt);
        Ok(())
    }
}

#[derive(Default)]
pub struct Cost {
    /// Moving the NPCs, and giving the world every new state.
    pub setting: Duration,
    /// Receipts, interest, priority and encoding.
    pub sending: Duration,
    pub updates: u64,
}

pub struct Detached {
    pub zone: Zone,
    inputs: Vec<Input>,
    receipts: Receipts,
}

pub fn client(number: usize) -> ConnectionId {
    ConnectionId::from_bits(number as u64)
}

impl Detached {
    pub fn new(players: usize, npcs: usize, side: f32) -> anyhow::Result<Self> {
        let mut zone = Zone::new(npcs, players, side)?;
        (0..players).try_for_each(|number| zone.join(client(number)))?;
        let mut detached =
            Self { zone, inputs: vec![Input::default(); players], receipts: Receipts::default() };
        detached.run(WARM_UP_TICKS)?;
        Ok(detached)
    }

    pub fn run(&mut self, ticks: usize) -> anyhow::Result<Cost> {
        let (Self { zone, inputs, receipts }, mut cost) = (self, Cost::default());
        let before = zone.replicator.totals().updates;
        for _ in 0..ticks {
            receipts.tick += 1;
            for (number, input) in inputs.iter_mut().enumerate() {
                *input = input.next_at_random(number as u64);
                zone.on_input(client(number), *input);
            }
            let started = Instant::now();
            zone.step(TICK * receipts.tick as u32)?;
            let stepped = Instant::now();
            for (client, tag, is_delivered) in receipts.due[receipts.tick % 8].drain(..) {
                zone.replicator.on_receipt(client, tag, is_delivered);
            }
            zone.replicator.send(&zone.world, receipts)?;
            (cost.setting, cost.sending) =
                (cost.setting + (stepped - started), cost.sending + stepped.elapsed());
        }
        Ok(Cost { updates: zone.replicator.totals().updates - before, ..cost })
    }
}
