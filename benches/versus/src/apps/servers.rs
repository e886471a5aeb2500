//! What a server does.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::messages::{EVENT, SNAPSHOT, STEP, TICK, TICKS_PER_EVENT, message, now, number};
use super::outcome::Outcome;
use crate::libraries::{Host, Reliability};

/// How long a sink waits for late messages.
const GRACE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum App {
    /// Sends each client that has sent an input a snapshot every tick, and an event every sixth.
    World,
    /// The same, with one snapshot for all.
    SharedWorld,
    Echo,
    /// Measures the one-way latency of each message.
    Sink,
}

impl App {
    pub fn run(self, host: &mut dyn Host, duration: Duration) -> Outcome {
        match self {
            Self::World | Self::SharedWorld => world(host, self == Self::SharedWorld),
            Self::Echo => loop {
                host.poll(10 * STEP, &mut |_, _| true);
                host.flush();
            },
            Self::Sink => sink(host, duration),
        }
    }
}

fn world(host: &mut dyn Host, shared: bool) -> ! {
    let (mut inputs, mut players) = (Vec::<u64>::new(), Vec::<usize>::new());
    let (mut tick, mut due) = (0, now());
    loop {
        host.poll(Duration::ZERO, &mut |from, _| {
            inputs.resize(inputs.len().max(from + 1), 0);
            players.extend((inputs[from] == 0).then_some(from));
            inputs[from] += 1;
            false
        });
        if shared {
            host.broadcast(&message::<SNAPSHOT>(inputs.iter().sum::<u64>() / players.len().max(1) as u64));
        }
        let event = message::<EVENT>(due.as_nanos() as u64);
        for &player in &players {
            // The count of inputs tells the client how many of them arrived.
            if !shared {
                host.send(player, Reliability::Unreliable, &message::<SNAPSHOT>(inputs[player]));
            }
            if (tick + player) % TICKS_PER_EVENT == 0 {
                host.send(player, Reliability::Reliable, &event);
            }
        }
        host.flush();
        (tick, due) = (tick + 1, (due + TICK).max(now() - 3 * TICK));
        host.idle(due.saturating_sub(now()));
    }
}

fn sink(host: &mut dyn Host, duration: Duration) -> Outcome {
    let (mut latencies, mut end) = (Vec::new(), Duration::MAX);
    while now() < end {
        host.poll(STEP, &mut |_, bytes| {
            latencies.push(now() - Duration::from_nanos(number(bytes)));
            end = end.min(now() + duration + GRACE);
            false
        });
        host.flush();
    }
    Outcome { latencies, ..Outcome::default() }
}
