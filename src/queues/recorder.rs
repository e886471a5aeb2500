//! The rings of the flight recorder, which a shard writes and any thread copies.
//!
//! The thread that first turns a recorder on allocates its rings, and they last as long as the host. So a
//! server that records nothing pays no memory, and the shard neither allocates nor frees.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::time::{MILLISECOND, Micros};
use crate::base::{ConnectionId, DisconnectReason};

/// How many connections one shard records at a time.
pub(crate) const RECORDERS: usize = 8;
/// Each ring holds over three minutes of a game at 30 Hz.
const PACKET_EVENTS: usize = 32_768;
const STATES: usize = 4096;
const STATE_INTERVAL: Micros = 50 * MILLISECOND;
/// Stands for a value that an event does not have.
pub(crate) const NO_VALUE: u64 = u64::MAX;
const FREE: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub(crate) enum PacketEvent {
    Sent,
    Received,
    Acked,
    Lost,
    /// An unreliable message has left in full, or has gone to the game.
    SnapshotSent,
    SnapshotReceived,
}

impl PacketEvent {
    /// Each event's name in a trace, and those of its values.
    const NAMES: [(&str, [&str; 3]); 6] = [
        ("sent", ["packet", "bytes", ""]),
        ("received", ["packet", "bytes", ""]),
        ("acked", ["packet", "sent_at", "held"]),
        ("lost", ["packet", "sent_at", "bytes"]),
        ("snapshot_sent", ["packet", "channel", "waited"]),
        ("snapshot_received", ["channel", "bytes", ""]),
    ];
}

/// The values of a state, before its verdict.
pub(crate) const STATE_FIELDS: [&str; 14] = [
    "rtt",
    "min_rtt",
    "latest_rtt",
    "jitter",
    "path_queue",
    "inbound_path_queue",
    "send_queue_delay",
    "bandwidth",
    "window",
    "in_flight",
    "sent_bytes",
    "received_bytes",
    "loss_ppm",
    "inbound_loss_ppm",
];
/// Its time, its values and its verdict.
const STATE_WORDS: usize = STATE_FIELDS.len() + 2;

/// The newest records of `N` words. It has one writer, which never waits for a reader.
struct OverwritingRing<const N: usize> {
    records: Box<[[AtomicU64; N]]>,
    written: AtomicU64,
}

impl<const N: usize> OverwritingRing<N> {
    fn new(len: usize) -> Result<Self, OutOfMemory> {
        Ok(Self { records: Preallocator::resident().zeroed_with_resident(len, len)?, written: 0.into() })
    }

    fn at(&self, position: u64) -> &[AtomicU64; N] {
        &self.records[(position % self.records.len() as u64) as usize]
    }

    fn push(&self, record: [u64; N]) {
        let position = self.written.load(Relaxed);
        // A reader that sees one of these words also sees the count that says which record it overwrites.
        fence(Release);
        self.at(position).iter().zip(record).for_each(|(cell, word)| cell.store(word, Relaxed));
        self.written.store(position + 1, Release);
    }

    /// Those from position `first` on, less any that were overwritten while they were being copied.
    fn copy(&self, first: u64) -> Vec<[u64; N]> {
        let (end, len) = (self.written.load(Acquire), self.records.len() as u64);
        let start = first.max(end.saturating_sub(len));
        let read = |position: u64| self.at(position).each_ref().map(|cell| cell.load(Relaxed));
        let mut records: Vec<[u64; N]> = (start..end).map(read).collect();
        fence(Acquire);
        let overwritten = (self.written.load(Relaxed) + 1).saturating_sub(len + start);
        records.drain(..records.len().min(overwritten as usize));
        records
    }
}

struct Rings {
    /// Each has its time above its kind, and its values.
    packets: OverwritingRing<4>,
    states: OverwritingRing<STATE_WORDS>,
    next_state_at: AtomicU64,
}

struct Recorder {
    /// The bits of the connection's id, and of the last that ended while it was recorded.
    owner: AtomicU64,
    ended: AtomicU64,
    ending: [AtomicU64; 3],
    rings: OnceLock<Rings>,
}

impl Default for Recorder {
    fn default() -> Self {
        Self { owner: FREE.into(), ended: FREE.into(), ending: Default::default(), rings: OnceLock::new() }
    }
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Recorders {
    in_use: AtomicU32,
    recorders: [Recorder; RECORDERS],
}

/// The shard's side.
impl Recorders {
    pub fn any_in_use(&self) -> bool {
        self.in_use.load(Relaxed) > 0
    }

    fn of(&self, connection: ConnectionId) -> impl Iterator<Item = (&Recorder, &Rings)> {
        let own = self.recorders.iter().filter(move |one| one.owner.load(Acquire) == connection.to_bits());
        own.filter_map(|recorder| Some((recorder, recorder.rings.get()?)))
    }

    pub fn record(&self, connection: ConnectionId, now: Micros, event: PacketEvent, [a, b, c]: [u64; 3]) {
        self.of(connection).for_each(|(_, rings)| rings.packets.push([now << 8 | event as u64, a, b, c]));
    }

    /// Asks for the state, and its verdict's byte, if one is due.
    pub fn record_state(
        &self,
        connection: ConnectionId,
        now: Micros,
        state: impl Fn() -> ([u64; STATE_FIELDS.len()], u8),
    ) {
        for (_, rings) in self.of(connection).filter(|(_, rings)| now >= rings.next_state_at.load(Relaxed)) {
            let ((values, verdict), mut record) = (state(), [now; STATE_WORDS]);
            record[1..=values.len()].copy_from_slice(&values);
            record[STATE_WORDS - 1] = verdict.into();
            rings.states.push(record);
            rings.next_state_at.store(now + STATE_INTERVAL, Relaxed);
        }
    }

    pub fn record_end(&self, connection: ConnectionId, now: Micros, reason: DisconnectReason) {
        for (recorder, _) in self.of(connection) {
            let ending = [now, reason.index() as u64, reason.is_clean().into()];
            recorder.ending.iter().zip(ending).for_each(|(cell, word)| cell.store(word, Relaxed));
            recorder.ended.store(connection.to_bits(), Release);
        }
    }
}

/// One use of a recorder.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    index: usize,
    connection: ConnectionId,
    /// Where its records begin in the two rings.
    first: [u64; 2],
}

/// How a recorded connection ended.
pub(crate) struct Ending {
    pub at: Micros,
    pub reason: &'static str,
    pub is_clean: bool,
}

/// A packet event's time, its name, and its values with theirs.
pub(crate) type NamedEvent = (Micros, &'static str, [(&'static str, u64); 3]);

/// The reader's side.
impl Recorders {
    /// `Ok(None)` if all are in use.
    pub fn claim(&self, connection: ConnectionId) -> Result<Option<Claim>, OutOfMemory> {
        for (index, recorder) in self.recorders.iter().enumerate() {
            if recorder.rings.get().is_none() {
                let (packets, states) = (OverwritingRing::new(PACKET_EVENTS)?, OverwritingRing::new(STATES)?);
                recorder.rings.get_or_init(|| Rings { packets, states, next_state_at: 0.into() });
            }
            if let Some(Rings { packets, states, .. }) = recorder.rings.get()
                && recorder.owner.compare_exchange(FREE, connection.to_bits(), AcqRel, Relaxed).is_ok()
            {
                self.in_use.fetch_add(1, Relaxed);
                let first = [packets.written.load(Acquire), states.written.load(Acquire)];
                return Ok(Some(Claim { index, connection, first }));
            }
        }
        Ok(None)
    }

    pub fn release(&self, claim: &Claim) {
        self.recorders[claim.index].owner.store(FREE, Release);
        self.in_use.fetch_sub(1, Relaxed);
    }

    pub fn packet_events(&self, claim: &Claim) -> impl Iterator<Item = NamedEvent> {
        let records = self.recorders[claim.index].rings.get().map(|rings| rings.packets.copy(claim.first[0]));
        records.into_iter().flatten().map(|[first, values @ ..]| {
            let (name, fields) = PacketEvent::NAMES[usize::from(first as u8)];
            (first >> 8, name, std::array::from_fn(|index| (fields[index], values[index])))
        })
    }

    /// Each with its time, its values and its verdict's byte.
    pub fn states(&self, claim: &Claim) -> impl Iterator<Item = (Micros, [u64; STATE_FIELDS.len()], u8)> {
        let records = self.recorders[claim.index].rings.get().map(|rings| rings.states.copy(claim.first[1]));
        records.into_iter().flatten().map(|[at, values @ .., verdict]| (at, values, verdict as u8))
    }

    pub fn ending(&self, claim: &Claim) -> Option<Ending> {
        let recorder = &self.recorders[claim.index];
        (recorder.ended.load(Acquire) == claim.connection.to_bits()).then(|| {
            let [at, reason, is_clean] = recorder.ending.each_ref().map(|cell| cell.load(Relaxed));
            Ending { at, reason: DisconnectReason::NAMES[reason as usize], is_clean: is_clean == 1 }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_only_whole_records_in_order_while_the_writer_laps_it() {
        let history = OverwritingRing::<4>::new(64).unwrap();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| (0..2_000_000).for_each(|number| history.push([number; 4])));
            while !writer.is_finished() {
                let records = history.copy(0);
                assert!(records.iter().zip(0..).all(|(record, index)| *record == [records[0][0] + index; 4]));
            }
        });
        assert_eq!(history.copy(0).len(), 63);
        assert_eq!(history.copy(1_999_999), [[1_999_999; 4]]);
    }
}
