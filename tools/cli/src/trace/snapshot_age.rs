//! How old the newest snapshot is that each end holds. Any unreliable message counts as a snapshot.
//!
//! A trace has only one end's clock, so half of the least round trip stands in for the way that it cannot see.

use std::collections::HashMap;

use super::file::{Event, Trace};

/// When a snapshot arrived, and when its game sent it, in seconds.
pub type Arrival = (f64, f64);

fn seconds(microseconds: u64) -> f64 {
    microseconds as f64 / 1e6
}

/// Each event with the time that a packet then took to come here.
fn with_way_in(trace: &Trace) -> impl Iterator<Item = (f64, &Event, f64)> {
    let way_in =
        |state: &super::file::State| seconds(state.min_rtt) / 2.0 + seconds(state.inbound_path_queue);
    let first = trace.states().next().map_or(0.0, |(_, state)| way_in(state));
    trace.events.iter().scan(first, move |current, (at, event)| {
        if let Event::State(state) = event {
            *current = way_in(state);
        }
        Some((*at, event, *current))
    })
}

/// The peer's snapshots, as they reached the game here.
pub fn here(trace: &Trace) -> Vec<Arrival> {
    let received = with_way_in(trace).filter(|(_, event, _)| matches!(event, Event::SnapshotReceived {}));
    received.map(|(at, _, way_in)| (at, at - way_in)).collect()
}

/// This host's snapshots, as their acks show them reaching the peer. An ack tells when the newest of its packets
/// arrived, and the others are taken to have been as quick.
pub fn at_the_peer(trace: &Trace) -> Vec<Arrival> {
    let mut sent: HashMap<u64, f64> = HashMap::new();
    // When the ack came, the packet, when that left, and the most that its way can have taken.
    let mut acked: Vec<(f64, u64, f64, f64)> = Vec::new();
    for (at, event, way_in) in with_way_in(trace) {
        match *event {
            Event::SnapshotSent { packet, waited } => {
                _ = sent.insert(packet, at - seconds(waited.unwrap_or(0)))
            }
            Event::Acked { packet, sent_at: Some(sent_at), held } => {
                let left_at = trace.seconds(sent_at);
                acked.push((
                    at,
                    packet,
                    left_at,
                    (at - seconds(held.unwrap_or(0)) - way_in - left_at).max(0.0),
                ));
            }
            _ => {}
        }
    }
    let mut arrivals: Vec<Arrival> = Vec::new();
    for ack in acked.chunk_by(|one, other| one.0 == other.0) {
        let transit = ack.iter().map(|&(.., transit)| transit).fold(f64::MAX, f64::min);
        arrivals.extend(
            ack.iter().filter_map(|&(_, packet, left_at, _)| Some((left_at + transit, *sent.get(&packet)?))),
        );
    }
    arrivals.sort_by(|one, other| one.0.total_cmp(&other.0));
    arrivals
}

/// The greatest age in each of `steps` equal parts of a span, in milliseconds, from the first arrival on.
pub fn worst_ages(arrivals: &[Arrival], span: &std::ops::Range<f64>, steps: u32) -> Vec<(f64, f64)> {
    let (step, mut arrivals, mut newest) =
        ((span.end - span.start) / f64::from(steps), arrivals.iter().peekable(), None::<f64>);
    let worst_until = |index: u32| {
        let (end, mut worst) = (span.start + step * f64::from(index), 0.0f64);
        while let Some(&(at, sent_at)) = arrivals.next_if(|&&(at, _)| at <= end) {
            if at > end - step {
                worst = worst.max(at - newest.unwrap_or(sent_at));
            }
            newest = Some(newest.map_or(sent_at, |newest| newest.max(sent_at)));
        }
        Some((end, 1e3 * worst.max(end - newest?)))
    };
    (1..=steps).filter_map(worst_until).collect()
}
