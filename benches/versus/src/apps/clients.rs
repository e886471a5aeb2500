//! What a crowd of clients does. It prints a line when the measured time begins.

use std::time::Duration;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{INPUT, SNAPSHOT, STEP, TICK_RATE, TICKS_PER_EVENT, message, now, number};
use crate::job::{Job, Outcome};
use crate::libraries::{Host, Kind};

pub const STREAM_RATE: u32 = 60;
const WARM_UP: Duration = Duration::from_secs(1);
/// One client in this many times its events, from when their tick was due.
const TIMED_EVERY: usize = 7;
/// How long connecting may make no progress.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Behaviour {
    /// An unreliable input at 30 Hz, spread evenly over the tick.
    Tick,
    /// Keeps this many reliable messages of this size in flight.
    Bounce {
        window: usize,
        size: usize,
    },
    /// One message each millisecond, timed to its echo.
    Ping,
    /// Reliable 32-byte messages at 60 Hz, one way.
    Stream,
    Idle,
}

impl Behaviour {
    pub fn run(self, host: &mut dyn Host, job: &Job) -> anyhow::Result<Outcome> {
        connect(host, job.connections)?;
        Ok(match self {
            Self::Tick => tick(host, job),
            Self::Bounce { window, size } => bounce(host, job, window, size),
            Self::Ping => ping(host, job),
            Self::Stream => stream(host, job),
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
        ensure!(now() < progress.1 + PATIENCE, "only {} of {wanted} clients connected", progress.0);
    }
    Ok(())
}

/// Has the clients take turns to send, each `rate` times a second. Returns how many turns they took.
fn take_turns(
    host: &mut dyn Host,
    (rate, duration): (u32, Duration),
    kind: Kind,
    on_message: &mut dyn FnMut(usize, &[u8]) -> bool,
) -> usize {
    let (clients, start, mut turns) = (host.connections(), now(), 0);
    loop {
        let elapsed = duration.min(now() - start);
        let due = (elapsed.as_secs_f64() * f64::from(rate) * clients as f64) as usize;
        let end = due.min(turns + clients);
        for turn in turns..end {
            host.send(turn % clients, kind, &message::<INPUT>(now().as_nanos() as u64));
        }
        turns = end;
        host.flush();
        host.poll(Duration::ZERO, on_message);
        if elapsed == duration {
            return turns;
        }
        host.idle(STEP);
    }
}

fn tick(host: &mut dyn Host, job: &Job) -> Outcome {
    let mut inputs_seen = vec![0; job.connections];
    let mut play = |duration: Duration| {
        let (mut messages, mut latencies) = (0, Vec::new());
        let turns = take_turns(host, (TICK_RATE, duration), Kind::Unreliable, &mut |client, bytes| {
            messages += 1;
            if bytes.len() == SNAPSHOT {
                inputs_seen[client] = number(bytes);
            } else if client % TIMED_EVERY == 0 {
                latencies.push(now().saturating_sub(Duration::from_nanos(number(bytes))));
            }
            false
        });
        (messages, latencies, turns as f64, inputs_seen.iter().sum::<u64>() as f64)
    };
    let (.., inputs_before) = play(WARM_UP);
    println!("ready");
    let (messages, latencies, turns, inputs) = play(job.duration);
    let ticks = job.connections as f64 * f64::from(TICK_RATE) * job.duration.as_secs_f64();
    let downstream = messages as f64 / (ticks + ticks / TICKS_PER_EVENT as f64);
    let delivered = downstream.min((inputs - inputs_before) / ticks).min(1.0);
    Outcome { messages, delivered, offered: turns / ticks, latencies }
}

fn bounce(host: &mut dyn Host, job: &Job, window: usize, size: usize) -> Outcome {
    let payload = vec![0xFE; size];
    for client in (0..job.connections).cycle().take(window * job.connections) {
        host.send(client, Kind::Reliable, &payload);
    }
    let mut play = |duration: Duration, again: bool, limit: u64| {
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
    play(WARM_UP, true, u64::MAX);
    println!("ready");
    let messages = play(job.duration, true, u64::MAX);
    // Whatever is not still going round was lost on the way.
    let in_flight = (window * job.connections) as u64;
    let delivered = play(5 * WARM_UP, false, in_flight) as f64 / in_flight as f64;
    Outcome { messages, delivered, offered: 1.0, ..Outcome::default() }
}

fn ping(host: &mut dyn Host, job: &Job) -> Outcome {
    println!("ready");
    let (start, mut latencies) = (now(), Vec::new());
    let count = job.duration.as_millis() as u32;
    for turn in 0..count {
        host.idle((start + STEP * turn).saturating_sub(now()));
        let (sent_at, answered) = (now(), latencies.len());
        host.send(0, Kind::Reliable, &message::<INPUT>(turn.into()));
        host.flush();
        while latencies.len() == answered && now() < sent_at + 100 * STEP {
            host.poll(10 * STEP, &mut |_, bytes| {
                latencies.extend((number(bytes) == u64::from(turn)).then(|| now() - sent_at));
                false
            });
        }
    }
    Outcome { delivered: latencies.len() as f64 / f64::from(count), latencies, ..Outcome::default() }
}

fn stream(host: &mut dyn Host, job: &Job) -> Outcome {
    println!("ready");
    let messages = take_turns(host, (STREAM_RATE, job.duration), Kind::Reliable, &mut |_, _| false) as u64;
    let end = now() + 3 * WARM_UP;
    while now() < end {
        host.poll(STEP, &mut |_, _| false);
        host.flush();
        host.idle(10 * STEP);
    }
    Outcome { messages, ..Outcome::default() }
}
