//! What the clients do. Their process prints a line when the measured time begins.

use std::time::Duration;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::messages::{INPUT, SNAPSHOT, STEP, TICK_RATE, TICKS_PER_EVENT, message, now, number};
use super::outcome::Outcome;
use crate::libraries::{Host, Reliability};

pub const ONE_WAY_RATE: u32 = 60;
const WARM_UP: Duration = Duration::from_secs(1);
/// This many clients measure the latency of their events, from when the tick was due.
const TIMED: usize = 20;
/// How long connecting may make no progress.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Behaviour {
    /// An unreliable input at 30 Hz, staggered evenly over the tick.
    Tick,
    /// The same, but some clients read all the time, and time their events.
    TimedTick,
    /// Keeps this many reliable messages of this size in flight.
    Echo {
        window: usize,
        size: usize,
    },
    /// One message each millisecond, timed to its echo.
    Ping,
    /// Reliable 32-byte messages at 60 Hz, one way.
    OneWay,
    Idle,
}

impl Behaviour {
    pub fn run(self, host: &mut dyn Host, connections: usize, duration: Duration) -> anyhow::Result<Outcome> {
        connect(host, connections)?;
        Ok(match self {
            Self::Tick => tick(host, connections, 0, duration),
            Self::TimedTick => tick(host, connections, TIMED, duration),
            Self::Echo { window, size } => echo_window(host, connections, duration, window, size),
            Self::Ping => ping(host, duration),
            Self::OneWay => send_one_way(host, duration),
            Self::Idle => {
                println!("ready");
                loop {
                    host.poll(1000 * STEP, &mut |_, _| false);
                }
            }
        })
    }
}

fn connect(host: &mut dyn Host, wanted: usize) -> anyhow::Result<()> {
    let mut progress = (0, now());
    while host.connections() < wanted {
        host.poll(STEP, &mut |_, _| false);
        host.flush();
        progress = if host.connections() > progress.0 { (host.connections(), now()) } else { progress };
        ensure!(now() < progress.1 + CONNECT_TIMEOUT, "only {} of {wanted} clients connected", progress.0);
    }
    Ok(())
}

/// Sends from each client in round-robin order, `rate` times a second each. Returns the number of
/// messages.
fn send_round_robin(
    host: &mut dyn Host,
    (rate, duration): (u32, Duration),
    reliability: Reliability,
    on_message: &mut dyn FnMut(usize, &[u8]) -> bool,
) -> usize {
    let (clients, start, mut sent) = (host.connections(), now(), 0);
    loop {
        let elapsed = duration.min(now() - start);
        let due = (elapsed.as_secs_f64() * f64::from(rate) * clients as f64) as usize;
        let end = due.min(sent + clients);
        for index in sent..end {
            host.send(index % clients, reliability, &message::<INPUT>(now().as_nanos() as u64));
        }
        sent = end;
        host.flush();
        host.poll(Duration::ZERO, on_message);
        if elapsed == duration {
            return sent;
        }
        host.idle(STEP);
    }
}

fn tick(host: &mut dyn Host, connections: usize, timed: usize, duration: Duration) -> Outcome {
    let (mut inputs_seen, mut is_timed) = (vec![0; connections], vec![false; connections]);
    for client in (1..=timed).map(|part| part * (connections - 1) / timed) {
        is_timed[client] = true;
        host.watch(client);
    }
    let mut run_for = |duration: Duration| {
        let (mut messages, mut latencies) = (0, Vec::new());
        let sent =
            send_round_robin(host, (TICK_RATE, duration), Reliability::Unreliable, &mut |client, bytes| {
                messages += 1;
                if bytes.len() == SNAPSHOT {
                    inputs_seen[client] = number(bytes);
                } else if is_timed[client] {
                    latencies.push(now().saturating_sub(Duration::from_nanos(number(bytes))));
                }
                false
            });
        (messages, latencies, sent as f64, inputs_seen.iter().sum::<u64>() as f64)
    };
    let (.., inputs_before) = run_for(WARM_UP);
    println!("ready");
    let (messages, latencies, sent, inputs) = run_for(duration);
    let ticks = connections as f64 * f64::from(TICK_RATE) * duration.as_secs_f64();
    let downstream = messages as f64 / (ticks + ticks / TICKS_PER_EVENT as f64);
    let delivered = downstream.min((inputs - inputs_before) / ticks).min(1.0);
    Outcome { messages, delivered, offered: sent / ticks, latencies }
}

fn echo_window(
    host: &mut dyn Host,
    connections: usize,
    duration: Duration,
    window: usize,
    size: usize,
) -> Outcome {
    let payload = vec![0xFE; size];
    for client in (0..connections).cycle().take(window * connections) {
        host.send(client, Reliability::Reliable, &payload);
    }
    let mut run_for = |duration: Duration, again: bool, limit: u64| {
        let (end, mut messages) = (now() + duration, 0);
        while now() < end && messages < limit {
            host.flush();
            host.poll(STEP, &mut |_, bytes| {
                messages += u64::from(bytes.len() == size);
                again
            });
        }
        messages
    };
    run_for(WARM_UP, true, u64::MAX);
    println!("ready");
    let messages = run_for(duration, true, u64::MAX);
    // A message of the window that does not come back now was lost.
    let in_flight = (window * connections) as u64;
    let delivered = run_for(5 * WARM_UP, false, in_flight) as f64 / in_flight as f64;
    Outcome { messages, delivered, offered: 1.0, ..Outcome::default() }
}

fn ping(host: &mut dyn Host, duration: Duration) -> Outcome {
    println!("ready");
    let (start, mut latencies) = (now(), Vec::new());
    let count = duration.as_millis() as u32;
    for index in 0..count {
        host.idle((start + STEP * index).saturating_sub(now()));
        let (sent_at, answered) = (now(), latencies.len());
        host.send(0, Reliability::Reliable, &message::<INPUT>(index.into()));
        host.flush();
        while latencies.len() == answered && now() < sent_at + 100 * STEP {
            host.poll(10 * STEP, &mut |_, bytes| {
                latencies.extend((number(bytes) == u64::from(index)).then(|| now() - sent_at));
                false
            });
        }
    }
    Outcome { delivered: latencies.len() as f64 / f64::from(count), latencies, ..Outcome::default() }
}

fn send_one_way(host: &mut dyn Host, duration: Duration) -> Outcome {
    println!("ready");
    let messages =
        send_round_robin(host, (ONE_WAY_RATE, duration), Reliability::Reliable, &mut |_, _| false) as u64;
    let end = now() + 3 * WARM_UP;
    while now() < end {
        host.poll(STEP, &mut |_, _| false);
        host.flush();
        host.idle(10 * STEP);
    }
    Outcome { messages, ..Outcome::default() }
}
