//! Takes the crowds through a test: connect, measure, wait for the last answers, close.

use std::time::{Duration, Instant};

use tickwire::{Counter, Protocol};

use crate::crowd::{Crowd, Stage};
use crate::progress::Display;
use crate::report::{Report, Strain};
use crate::schedule::deal;
use crate::stall::Sample;
use crate::{Error, LoadTest, raise_file_limit};

/// The shortest sleep on a dense schedule, and a tenth of the longest.
const STEP: Duration = Duration::from_millis(1);
/// How long a generator that is behind may go on sending after the end, and then go on counting.
const OVERTIME: Duration = Duration::from_millis(250);
/// How often the sockets' counters are read.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

pub struct Run<'a> {
    test: &'a LoadTest,
    crowds: Vec<Crowd>,
    stage: Stage,
    display: Display,
    strain: Strain,
    next_sample: Duration,
    /// How long after its start time the first stage began.
    late_start: Duration,
}

impl<'a> Run<'a> {
    pub fn new(test: &'a LoadTest) -> Result<Self, Error> {
        raise_file_limit();
        let (clients, mut members) = (test.schedule.peak(), vec![Vec::new(); test.groups.len()]);
        let groups = deal(test.groups.iter().map(|group| group.share).collect()).take(clients).enumerate();
        groups.skip(test.part.0).step_by(test.part.1).for_each(|(client, group)| members[group].push(client));
        let present = test.groups.iter().zip(members).filter(|(_, members)| !members.is_empty());
        let crowds =
            present.map(|(group, members)| Crowd::new(test, group, members)).collect::<Result<_, _>>()?;
        let stage = Stage {
            origin: Instant::now(),
            end: Duration::ZERO,
            timeline: Default::default(),
            lateness: Default::default(),
            stalls: Default::default(),
            clients,
        };
        Ok(Self {
            test,
            crowds,
            stage,
            display: Display::new(test.progress),
            strain: Strain::default(),
            next_sample: Duration::ZERO,
            late_start: Duration::ZERO,
        })
    }

    fn connected(&self) -> usize {
        self.crowds.iter().map(|crowd| crowd.swarm().connections().len()).sum()
    }

    fn populate(&mut self, clients: usize) -> Result<(), Error> {
        self.crowds.iter_mut().try_for_each(|crowd| crowd.populate(clients, &self.stage))
    }

    /// Messages carry their arrival time, so it can sleep through them without spoiling a latency.
    /// Only bots that answer messages, and so have no alarm near, need waking for them.
    fn pause(&mut self) -> Result<(), Error> {
        let now = self.stage.now();
        let until_alarm =
            self.crowds.iter().map(Crowd::next_alarm).fold(self.stage.end, Duration::min).saturating_sub(now);
        let is_on = now < self.stage.end;
        match &mut self.crowds[..] {
            [only] if until_alarm > STEP || !is_on => {
                return only.receive(&mut self.stage, if is_on { until_alarm.min(10 * STEP) } else { STEP });
            }

            _ => std::thread::sleep(if is_on { until_alarm.clamp(STEP / 2, STEP) } else { STEP }),
        }
        self.crowds.iter_mut().try_for_each(|crowd| crowd.receive(&mut self.stage, Duration::ZERO))
    }

    /// Call it after the messages have been received, so that none that has come is missed.
    fn watch_sockets(&mut self) {
        let now = self.stage.now();
        if now >= self.next_sample {
            let mut sample = Sample::default();
            self.crowds.iter_mut().for_each(|crowd| crowd.sample(now, &mut sample));
            self.stage.stalls.on_sample(now, sample);
            self.next_sample = now + SAMPLE_INTERVAL;
        }
    }

    pub fn connect(&mut self) -> Result<(), Error> {
        loop {
            self.populate(self.test.schedule.initial)?;
            let (connected, wanted) = (self.connected(), self.crowds.iter().map(Crowd::wanted).sum());
            let is_early = self.test.start_at.is_some_and(|time| time.elapsed().is_err());
            if let Some(reason) = self.crowds.iter().find_map(|crowd| crowd.last_drop) {
                return Err(Error::Connect { connected, wanted, reason });
            } else if (connected == wanted && !is_early) || self.test.is_stopped() {
                return Ok(());
            }
            self.display.show(|| format!("connecting: {connected} of {wanted}"));
            self.pause()?;
        }
    }

    /// The time that the network threads have worked, each on average, and what their sockets dropped.
    fn effort(&self) -> Vec<(f64, u64)> {
        let of_crowd = |crowd: &Crowd| {
            let (counters, shards) = (crowd.swarm().counters(), crowd.swarm().monitor().shards().len());
            (
                counters.get(Counter::BusyMicroseconds) as f64 / 1e6 / shards as f64,
                counters.get(Counter::DroppedByKernel),
            )
        };
        self.crowds.iter().map(of_crowd).collect()
    }

    pub fn measure(&mut self) -> Result<(), Error> {
        let before = self.effort();
        let start_at = self.test.start_at.filter(|_| self.test.part.1 > 1);
        self.late_start = start_at.and_then(|time| time.elapsed().ok()).unwrap_or_default();
        (self.stage.origin, self.stage.end) = (Instant::now(), self.test.schedule.duration());
        self.crowds.iter_mut().for_each(|crowd| crowd.begin(Duration::ZERO));
        let mut now = Duration::ZERO;
        while now < self.stage.end {
            if self.test.is_stopped() || self.crowds.iter().all(Crowd::is_spent) {
                self.stage.end = now.max(STEP);
            }
            self.populate(self.test.schedule.clients_at(now))?;
            self.crowds.iter_mut().for_each(|crowd| crowd.wake_bots(&mut self.stage, now, false));
            let (connected, end) = (self.connected(), self.stage.end);
            self.stage.timeline.at(now).note_clients(connected);
            self.display.show(|| self.stage.timeline.describe(now, end));
            self.pause()?;
            self.watch_sockets();
            now = self.stage.now();
        }
        self.catch_up();
        for ((busy, drops), (busy_before, drops_before)) in self.effort().into_iter().zip(before) {
            self.strain.busiest_shard =
                self.strain.busiest_shard.max((busy - busy_before) / self.stage.now().as_secs_f64());
            self.strain.kernel_drops += drops - drops_before;
        }
        Ok(())
    }

    /// What fell due before the end is sent, or at least counted as offered.
    fn catch_up(&mut self) {
        let (end, start) = (self.stage.end, self.stage.now());
        while self.crowds.iter().any(|crowd| crowd.next_alarm() < end)
            && self.stage.now() < start + 8 * OVERTIME
        {
            let too_late = self.stage.now() > start + OVERTIME;
            self.crowds.iter_mut().for_each(|crowd| crowd.wake_bots(&mut self.stage, end, too_late));
        }
    }

    /// The path's own round trip. An answer that comes after the end may have waited out a stall,
    /// so this is for before then. Radon has no handshake to go by.
    fn round_trip(&self) -> Option<Duration> {
        let answers = self.crowds.iter().filter_map(|crowd| crowd.results.latency.quantile(0.0));
        let handshakes = self.crowds.iter().filter_map(|crowd| crowd.fastest_handshake);
        answers.min().or(handshakes.min().filter(|_| self.test.config.wire_protocol() != Protocol::Radon))
    }

    /// The closes that a live server answers, and the datagrams received.
    fn closes_and_datagrams(&self) -> (u64, u64) {
        let datagrams = |crowd: &Crowd| crowd.swarm().counters().get(Counter::DatagramsReceived);
        (self.crowds.iter().map(|crowd| crowd.closes).sum(), self.crowds.iter().map(datagrams).sum())
    }

    pub fn finish(mut self) -> Result<Report, Error> {
        let (round_trip, before) = (self.round_trip(), self.closes_and_datagrams());
        while self.crowds.iter().any(|crowd| crowd.live > 0) {
            self.populate(0)?;
            let connected = self.connected();
            self.display.show(|| format!("closing: {connected} left"));
            self.pause()?;
            self.watch_sockets();
        }
        let (round_trip, after) = (round_trip.or(self.round_trip()), self.closes_and_datagrams());
        let Stage { end, timeline, lateness, stalls, .. } = self.stage;
        let mut report =
            Report::new(self.test, end, self.crowds.into_iter().map(Crowd::into_results).collect());
        (report.timeline, report.strain) = (timeline, Strain { lateness, ..self.strain });
        report.stalls = stalls.finish(end, round_trip.unwrap_or_default());
        // A close ends cleanly even if nothing answers it.
        report.unanswered_close = after.0 > before.0 && after.1 == before.1;
        report.late_start = self.late_start.as_secs_f64();
        Ok(report)
    }
}
