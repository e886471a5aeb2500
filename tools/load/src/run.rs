//! Runs a test: connects the clients, measures, waits for the last answers, and closes.

use std::time::{Duration, Instant};

use tickwire::{Counter, Protocol};

use crate::error::Error;
use crate::group_runner::GroupRunner;
use crate::load_test::LoadTest;
use crate::measurement::Measurement;
use crate::misbehaving_clients::MisbehavingClients;
use crate::progress::ProgressPrinter;
use crate::relay::raise_file_limit;
use crate::report::{GeneratorLoad, Report};
use crate::stall::TrafficSample;

/// The sleep between two polls when timers are close together. The longest wait is ten times this.
const STEP: Duration = Duration::from_millis(1);
/// How long after the last stage a generator that is behind may go on sending. For up to eight times as
/// long, it counts what it could not send.
const CATCH_UP_TIME: Duration = Duration::from_millis(250);
/// How often the sockets' counters are read.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

struct Run<'a> {
    test: &'a LoadTest,
    /// The healthy clients.
    groups: Vec<GroupRunner>,
    misbehaving: MisbehavingClients,
    measurement: Measurement,
    progress: ProgressPrinter,
    generator_load: GeneratorLoad,
    next_sample: Duration,
    /// How long after its start time the first stage began.
    late_start: Duration,
}

impl<'a> Run<'a> {
    fn new(test: &'a LoadTest) -> Result<Self, Error> {
        raise_file_limit();
        let clients = test.schedule.peak();
        let groups = test
            .clients_by_group(0..clients)
            .map(|(group, clients)| GroupRunner::new(test, group, clients))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            test,
            groups,
            misbehaving: MisbehavingClients::new(test)?,
            measurement: Measurement::new(clients),
            progress: ProgressPrinter::new(test.progress),
            generator_load: GeneratorLoad::default(),
            next_sample: Duration::ZERO,
            late_start: Duration::ZERO,
        })
    }

    fn connected(&self) -> usize {
        self.groups.iter().map(|group| group.swarm().connections().len()).sum()
    }

    fn scale_to(&mut self, clients: usize) -> Result<(), Error> {
        self.groups.iter_mut().try_for_each(|group| group.scale_to(clients, &self.measurement))
    }

    /// Waits for the next timer, and receives what has arrived.
    ///
    /// Messages carry their arrival time, so sleeping through them does not change a latency. It wakes
    /// for a message only if no timer is near, because then the bots send in answer to messages.
    fn wait(&mut self) -> Result<(), Error> {
        let now = self.measurement.now();
        let until_timer = self
            .groups
            .iter()
            .map(GroupRunner::next_timer)
            .fold(self.measurement.end, Duration::min)
            .saturating_sub(now);
        let is_measuring = now < self.measurement.end;
        match &mut self.groups[..] {
            [only] if until_timer > STEP || !is_measuring => {
                return only.receive(
                    &mut self.measurement,
                    if is_measuring { until_timer.min(10 * STEP) } else { STEP },
                );
            }

            _ => std::thread::sleep(if is_measuring { until_timer.clamp(STEP / 2, STEP) } else { STEP }),
        }
        self.groups.iter_mut().try_for_each(|group| group.receive(&mut self.measurement, Duration::ZERO))
    }

    /// Samples the sockets' counters for the stall detector. Call it after receiving, so that the
    /// detector has seen every message that the counters include.
    fn sample_sockets(&mut self) {
        let now = self.measurement.now();
        if now >= self.next_sample {
            let mut sample = TrafficSample::default();
            self.groups.iter_mut().for_each(|group| group.sample(now, &mut sample));
            self.measurement.stalls.on_sample(now, sample);
            self.next_sample = now + SAMPLE_INTERVAL;
        }
    }

    fn connect(&mut self) -> Result<(), Error> {
        loop {
            self.scale_to(self.test.schedule.initial)?;
            let (connected, wanted) = (self.connected(), self.groups.iter().map(GroupRunner::wanted).sum());
            let is_early = self.test.start_at.is_some_and(|time| time.elapsed().is_err());
            let is_ready = connected == wanted && self.misbehaving.have_dialled();
            if let Some(reason) = self.groups.iter().find_map(|group| group.last_drop) {
                return Err(Error::Connect { connected, wanted, reason });
            } else if (is_ready && !is_early) || self.test.is_stopped() {
                return Ok(());
            } else if connected == wanted {
                // They connect last, so that a full server denies them and not the healthy clients.
                self.misbehaving.step()?;
            }
            self.progress.show(|| format!("connecting: {connected} of {wanted}"));
            self.wait()?;
        }
    }

    /// For each group: the average busy seconds of its network threads, and the datagrams that the
    /// kernel dropped at its sockets.
    fn shard_usage(&self) -> Vec<(f64, u64)> {
        let of_group = |group: &GroupRunner| {
            let (counters, shards) = (group.swarm().counters(), group.swarm().monitor().shards().len());
            (
                counters.get(Counter::BusyMicroseconds) as f64 / 1e6 / shards as f64,
                counters.get(Counter::DroppedByKernel),
            )
        };
        self.groups.iter().map(of_group).collect()
    }

    fn measure(&mut self) -> Result<(), Error> {
        let before = self.shard_usage();
        let start_at = self.test.start_at.filter(|_| self.test.generators > 1);
        self.late_start = start_at.and_then(|time| time.elapsed().ok()).unwrap_or_default();
        (self.measurement.origin, self.measurement.end) = (Instant::now(), self.test.schedule.duration());
        self.groups.iter_mut().for_each(|group| group.begin(Duration::ZERO));
        self.misbehaving.start(&self.measurement);
        let mut now = Duration::ZERO;
        while now < self.measurement.end {
            if self.test.is_stopped() || self.groups.iter().all(GroupRunner::is_finished) {
                self.measurement.end = now.max(STEP);
            }
            self.scale_to(self.test.schedule.clients_at(now))?;
            self.groups.iter_mut().for_each(|group| group.wake_bots(&mut self.measurement, now, false));
            self.misbehaving.step()?;
            let (connected, end) = (self.connected(), self.measurement.end);
            self.measurement.timeline.at(now).record_clients(connected);
            self.progress.show(|| self.measurement.timeline.describe(now, end));
            self.wait()?;
            self.sample_sockets();
            now = self.measurement.now();
        }
        self.misbehaving.stop(self.measurement.end);
        self.catch_up();
        for ((busy, drops), (busy_before, drops_before)) in self.shard_usage().into_iter().zip(before) {
            self.generator_load.busiest_shard = self
                .generator_load
                .busiest_shard
                .max((busy - busy_before) / self.measurement.now().as_secs_f64());
            self.generator_load.kernel_drops += drops - drops_before;
        }
        Ok(())
    }

    /// Runs the timers that expired before the end, so that their messages are sent, or at least counted
    /// as offered.
    fn catch_up(&mut self) {
        let (end, start) = (self.measurement.end, self.measurement.now());
        while self.groups.iter().any(|group| group.next_timer() < end)
            && self.measurement.now() < start + 8 * CATCH_UP_TIME
        {
            let too_late = self.measurement.now() > start + CATCH_UP_TIME;
            self.groups.iter_mut().for_each(|group| group.wake_bots(&mut self.measurement, end, too_late));
        }
    }

    /// The lowest round trip seen, from the answers or else the handshakes; Radon has no handshake. Call
    /// it before waiting for the last answers, since those may include a stall.
    fn round_trip(&self) -> Option<Duration> {
        let answers = self.groups.iter().filter_map(|group| group.results.latency.quantile(0.0));
        let handshakes = self.groups.iter().filter_map(|group| group.fastest_handshake);
        answers.min().or(handshakes.min().filter(|_| self.test.config.wire_protocol() != Protocol::Radon))
    }

    /// The number of closes that a running server would answer, and of datagrams received.
    fn closes_and_datagrams(&self) -> (u64, u64) {
        let datagrams = |group: &GroupRunner| group.swarm().counters().get(Counter::DatagramsReceived);
        (self.groups.iter().map(|group| group.closes).sum(), self.groups.iter().map(datagrams).sum())
    }

    fn finish(mut self) -> Result<Report, Error> {
        let (round_trip, before) = (self.round_trip(), self.closes_and_datagrams());
        while self.groups.iter().any(|group| group.live > 0) {
            self.scale_to(0)?;
            self.misbehaving.step()?;
            let connected = self.connected();
            self.progress.show(|| format!("closing: {connected} left"));
            self.wait()?;
            self.sample_sockets();
        }
        let (round_trip, after) = (round_trip.or(self.round_trip()), self.closes_and_datagrams());
        let Measurement { end, timeline, lateness, stalls, .. } = self.measurement;
        let mut report = Report::new(
            self.test.summary(),
            end,
            self.groups.into_iter().map(GroupRunner::into_results).collect(),
        );
        (report.timeline, report.generator_load) =
            (timeline, GeneratorLoad { lateness, ..self.generator_load });
        report.stalls = stalls.finish(end, round_trip.unwrap_or_default());
        // A close ends cleanly even if nothing answers it.
        report.unanswered_close = after.0 > before.0 && after.1 == before.1;
        report.late_start = self.late_start.as_secs_f64();
        report.misbehaving = self.misbehaving.into_results();
        Ok(report)
    }
}

impl LoadTest {
    /// Runs the test. A client's failure is an error only before the first stage. Later ones are in
    /// the report, so check its [`verdict`](Report::verdict).
    pub fn run(&self) -> Result<Report, Error> {
        self.run_with_hooks(|| {}, || {})
    }

    /// As [`run`](Self::run), and calls `on_start` when the first stage begins and `on_end` when the
    /// last one ends. For example, they can read a server's counters for just the measured time.
    pub fn run_with_hooks(&self, on_start: impl FnOnce(), on_end: impl FnOnce()) -> Result<Report, Error> {
        self.validate()?;
        let mut run = Run::new(self)?;
        run.connect()?;
        on_start();
        run.measure()?;
        on_end();
        run.finish()
    }
}
