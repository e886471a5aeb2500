//! Runs a test: connects the clients, measures, waits for the last answers, and closes.

mod load_meter;
mod misbehaving_clients;
mod network;
mod progress;
mod scraper;
mod session;
mod swarm_runner;
mod swarms;
mod timers;
mod traffic;

use std::time::{Duration, SystemTime};

use load_meter::LoadMeter;
use misbehaving_clients::MisbehavingClients;
use network::{Network, SimulatedNetwork, SocketNetwork};
use progress::ProgressPrinter;
use scraper::Scraper;
pub(crate) use session::unreliable_timeout;
use swarm_runner::{RunningCohort, SwarmRunner};
use swarms::SwarmOpener;
use tickwire::Protocol;
use tickwire::sim::Simulator;

use crate::bot::{Measurement, TrafficSample};
use crate::error::Error;
use crate::load_test::{LoadTest, Progress};
use crate::report::{GeneratorLoad, GroupResults, Report, Stalls, interval_of};

/// The sleep between two polls when timers are close together. The longest wait is ten times this.
const STEP: Duration = Duration::from_millis(1);
/// How long after the last stage a generator that is behind may go on sending. For up to eight times as
/// long, it counts what it could not send.
const CATCH_UP_TIME: Duration = Duration::from_millis(250);
/// It bounds that in the simulator too, where no time passes meanwhile.
const CATCH_UP_ROUNDS: usize = 1000;
/// How often the sockets' counters are read.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

struct Run<'a> {
    test: &'a LoadTest,
    network: &'a mut dyn Network,
    seed: u64,
    /// The healthy clients. There is at least one.
    runners: Vec<SwarmRunner>,
    misbehaving: MisbehavingClients,
    measurement: Measurement,
    progress: ProgressPrinter,
    scrapers: Vec<Scraper>,
    meter: LoadMeter,
    generator_load: GeneratorLoad,
    next_sample: Duration,
    started_at: SystemTime,
}

impl<'a> Run<'a> {
    fn new(test: &'a LoadTest, network: &'a mut dyn Network) -> Result<Self, Error> {
        test.validate()?;
        test.metrics.iter().filter(|_| network.is_real()).try_for_each(|address| Scraper::check(address))?;
        let (opener, clients) = (SwarmOpener::new(test, network)?, test.schedule.peak());
        let mut runners = opener.open(test.cohorts(0..clients), &test.config, network)?;
        let misbehaving = MisbehavingClients::new(&opener, network)?;
        runners.iter_mut().for_each(SwarmRunner::restart_clock);
        Ok(Self {
            test,
            seed: opener.seed,
            runners,
            misbehaving,
            measurement: test.measurement(clients),
            progress: ProgressPrinter::new(if network.is_real() { test.progress } else { Progress::Silent }),
            scrapers: Vec::new(),
            meter: LoadMeter::default(),
            generator_load: GeneratorLoad::default(),
            next_sample: Duration::ZERO,
            started_at: network.wall_clock(),
            network,
        })
    }

    fn now(&self) -> Duration {
        self.runners[0].now()
    }

    fn cohorts(&self) -> impl Iterator<Item = &RunningCohort> {
        self.runners.iter().flat_map(|runner| &runner.cohorts)
    }

    fn sum_by_server(&self, count: fn(&RunningCohort) -> u64) -> Vec<u64> {
        let mut sums = vec![0; self.test.servers.len()];
        self.cohorts().for_each(|cohort| sums[cohort.results.server] += count(cohort));
        sums
    }

    fn connected(&self) -> usize {
        self.runners.iter().map(|runner| runner.swarm.connections().len()).sum()
    }

    fn scale_to(&mut self, clients: usize) -> Result<(), Error> {
        let is_interrupted = self.test.is_stopped();
        self.runners.iter_mut().try_for_each(|runner| {
            runner.scale_to(clients, is_interrupted, &mut self.measurement, self.network)
        })
    }

    fn wake_bots(&mut self, until: Duration, too_late: bool) {
        self.runners.iter_mut().for_each(|runner| runner.wake_bots(&mut self.measurement, until, too_late));
    }

    fn next_timer(&self) -> Duration {
        self.runners.iter().map(|runner| runner.timers.next()).fold(Duration::MAX, Duration::min)
    }

    /// Waits for the next timer, and receives what has arrived.
    ///
    /// Messages carry their arrival time, so sleeping through them does not change a latency. It wakes
    /// for a message only if no timer is near, because then the bots send in answer to messages.
    fn wait(&mut self) -> Result<(), Error> {
        let (now, end) = (self.now(), self.measurement.end);
        let until_timer = if now < end { self.next_timer().min(end).saturating_sub(now) } else { STEP };
        if let [only] = &mut self.runners[..]
            && self.network.is_real()
            && (until_timer > STEP || now >= end)
        {
            return only.receive(&mut self.measurement, until_timer.min(10 * STEP));
        }
        self.network.sleep(until_timer.clamp(STEP / 2, STEP))?;
        let slept = self.now() - now;
        self.measurement.idle += slept;
        self.runners.iter_mut().try_for_each(|runner| runner.receive(&mut self.measurement, Duration::ZERO))
    }

    fn read_sockets(&mut self) -> TrafficSample {
        let mut sample = TrafficSample::default();
        self.runners.iter_mut().for_each(|runner| runner.sample(&self.measurement, &mut sample));
        sample
    }

    /// Samples the sockets' counters for the stall detector. Call it after receiving, so that the
    /// detector has seen every message that the counters include.
    fn sample_sockets(&mut self) {
        let now = self.now();
        if now >= self.next_sample {
            let sample = self.read_sockets();
            let connected = self.sum_by_server(|cohort| cohort.connected as u64);
            for (stalls, connected) in self.measurement.stalls.iter_mut().zip(connected) {
                stalls.on_sample(now, TrafficSample { has_connections: connected > 0, ..sample });
            }
            self.meter.sample(&self.runners);
            self.next_sample = now + SAMPLE_INTERVAL;
        }
    }

    fn connect(&mut self) -> Result<(), Error> {
        loop {
            self.scale_to(self.test.schedule.initial)?;
            let (connected, wanted) = (self.connected(), self.runners.iter().map(SwarmRunner::wanted).sum());
            let is_early = self.test.start_at.is_some_and(|time| self.network.wall_clock() < time);
            let is_ready = connected == wanted && self.misbehaving.have_dialled();
            if let Some(reason) = self.runners.iter().find_map(|runner| runner.last_drop) {
                let own_limit = load_meter::limit_reached(&self.runners, self.network);
                return Err(own_limit.map_or(Error::Connect { connected, wanted, reason }, Error::Generator));
            } else if (is_ready && !is_early) || self.test.is_stopped() {
                return Ok(());
            } else if connected == wanted {
                // They connect last, so that a full server denies them and not the healthy clients.
                self.misbehaving.step(Duration::ZERO, self.network)?;
            }
            self.progress.show(|| vec![format!("connecting: {connected} of {wanted}")]);
            self.runners.iter_mut().for_each(|runner| runner.swarm.flush());
            self.wait()?;
        }
    }

    fn begin(&mut self) -> Result<(), Error> {
        let end = self.test.schedule.duration();
        let metrics = self.test.metrics.iter().filter(|_| self.network.is_real());
        let scrapers = metrics.map(|address| Scraper::start(address, Duration::from_secs(interval_of(end))));
        self.scrapers = scrapers.collect::<Result<_, _>>()?;
        (self.meter, self.started_at) =
            (LoadMeter::start(&self.runners, self.network), self.network.wall_clock());
        (self.measurement.end, self.measurement.idle) = (end, Duration::ZERO);
        self.runners.iter_mut().for_each(SwarmRunner::restart_clock);
        self.misbehaving.start(end);
        self.runners.iter_mut().for_each(SwarmRunner::start_bots);
        // What the sockets did before is not the first sample's.
        self.read_sockets();
        Ok(())
    }

    fn measure(&mut self) -> Result<(), Error> {
        self.begin()?;
        let mut now = Duration::ZERO;
        while now < self.measurement.end {
            if self.test.is_stopped() || self.runners.iter().all(SwarmRunner::is_finished) {
                self.measurement.end = now.max(STEP);
            }
            self.scale_to(self.test.schedule.clients_at(now))?;
            self.wake_bots(now, false);
            self.misbehaving.step(now, self.network)?;
            let connected = self.connected();
            self.measurement.timeline.at(now.as_secs() as usize).record_clients(connected);
            let rows = || self.runners.iter().flat_map(SwarmRunner::results).collect();
            self.progress.show(|| progress::live_view(&self.measurement, &rows(), now));
            self.wait()?;
            self.sample_sockets();
            now = self.now();
        }
        self.misbehaving.stop(self.measurement.end);
        self.scrapers.iter_mut().for_each(Scraper::stop);
        self.catch_up();
        self.generator_load =
            self.meter.finish(&self.runners, self.network, self.now(), self.measurement.idle);
        Ok(())
    }

    /// Runs the timers that expired before the end, so that their messages are sent, or at least counted
    /// as offered.
    fn catch_up(&mut self) {
        let (last, start) = (self.measurement.end - Duration::from_nanos(1), self.now());
        for _ in 0..CATCH_UP_ROUNDS {
            if self.next_timer() > last || self.now() >= start + 8 * CATCH_UP_TIME {
                break;
            }
            self.wake_bots(last, self.now() > start + CATCH_UP_TIME);
        }
    }

    /// The lowest round trip seen, from the answers or else the handshakes; Radon has no handshake. Call
    /// it before waiting for the last answers, since those may include a stall.
    fn round_trip(&self) -> Option<Duration> {
        let answers = self.cohorts().filter_map(|cohort| cohort.results.latency.quantile(0.0));
        let handshakes = self.cohorts().filter_map(|cohort| cohort.fastest_handshake);
        answers.min().or(handshakes.min().filter(|_| self.test.config.wire_protocol() != Protocol::Radon))
    }

    /// For each server, the number of closes that it would answer if it runs, and of packets from it.
    fn closes_and_packets(&self) -> Vec<(u64, u64)> {
        let closes = self.sum_by_server(|cohort| cohort.closes);
        closes.into_iter().zip(self.sum_by_server(|cohort| cohort.packets_received)).collect()
    }

    /// Returns whether a server left every close unanswered. A close ends cleanly even then.
    fn close(&mut self) -> Result<bool, Error> {
        self.runners.iter_mut().for_each(|runner| runner.read_stats(0, 1));
        let before = self.closes_and_packets();
        while self.runners.iter().any(|runner| runner.live > 0) {
            self.scale_to(0)?;
            let (now, connected) = (self.now(), self.connected());
            self.wake_bots(now, false);
            self.misbehaving.step(now, self.network)?;
            self.progress.show(|| vec![format!("closing: {connected} left")]);
            self.wait()?;
            self.sample_sockets();
        }
        Ok(self
            .closes_and_packets()
            .into_iter()
            .zip(before)
            .any(|(after, before)| after.0 > before.0 && after.1 == before.1))
    }

    /// Each cohort's, in the order of the test's groups and servers.
    fn take_results(&mut self) -> Vec<GroupResults> {
        let cohorts = self.runners.drain(..).flat_map(|runner| runner.cohorts);
        let mut rows: Vec<GroupResults> = cohorts.map(|cohort| cohort.results).collect();
        rows.sort_by_cached_key(|row| {
            (self.test.groups.iter().position(|group| group.name == row.name), row.server)
        });
        rows
    }

    fn finish(mut self) -> Result<Report, Error> {
        let round_trip = self.round_trip();
        let unanswered_close = self.close()?;
        let round_trip = round_trip.or(self.round_trip()).unwrap_or_default();
        let handshake =
            self.cohorts().filter_map(|cohort| cohort.fastest_handshake).max().unwrap_or_default();
        let (limit, rows) = (load_meter::limit_reached(&self.runners, self.network), self.take_results());
        let Measurement { end, timeline, lateness, stalls, .. } = self.measurement;
        let description = self.test.describe(self.started_at, self.network.name(), self.seed);
        let mut report = Report::new(self.test.summary(description), end, rows);
        (report.timeline, report.unanswered_close) = (timeline, unanswered_close);
        report.generator_load = GeneratorLoad { lateness, limit, ..self.generator_load };
        report.stalls = stalls
            .into_iter()
            .map(|one| one.finish(end, round_trip, handshake))
            .fold(Stalls::default(), Stalls::max);
        let start_at = self.test.start_at.filter(|_| self.test.generators > 1);
        let late_start = start_at.and_then(|time| self.started_at.duration_since(time).ok());
        report.late_start = late_start.unwrap_or_default().as_secs_f64();
        report.misbehaving = self.misbehaving.into_results();
        report.server_figures = self.scrapers.into_iter().filter_map(Scraper::finish).collect();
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
        self.warn_of_trust_once();
        self.run_on(&mut SocketNetwork::new(), on_start, on_end)
    }

    /// As [`run`](Self::run), in the simulator, which must have a server at each of the test's addresses.
    /// `game` is called after each simulated millisecond, to poll those servers and run their ticks.
    ///
    /// The same seed gives the same report. Work takes no simulated time, so this finds what is wrong with a
    /// game's logic, its limits and its timers, and does not measure how many players a machine holds.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tickwire::sim::Simulator;
    /// use tickwire::{Config, Event};
    /// use tickwire_load::{Preset, Scenario, Verdict};
    ///
    /// let (mut sim, address) = (Simulator::new(7), "192.0.2.1:7777".parse()?);
    /// let mut server = sim.server(address, Config::default())?;
    /// let test = Scenario::preset(Preset::Churn, 3, Duration::from_secs(1)).against(address, Config::default())?;
    /// let report = test.thresholds(&["connect.p99<5ms".parse()?]).simulate(&mut sim, |_| {
    ///     for event in &server.poll()? {
    ///         if let Event::Message(message) = event {
    ///             let _ = server.send(message.connection(), message.delivery(), message.bytes());
    ///         }
    ///     }
    ///     Ok(())
    /// })?;
    /// assert_eq!(report.verdict(), Verdict::Passed, "{report}");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn simulate(
        &self,
        sim: &mut Simulator,
        mut game: impl FnMut(&mut Simulator) -> Result<(), tickwire::Error>,
    ) -> Result<Report, Error> {
        self.run_on(&mut SimulatedNetwork::new(sim, &mut game), || {}, || {})
    }

    fn run_on(
        &self,
        network: &mut dyn Network,
        on_start: impl FnOnce(),
        on_end: impl FnOnce(),
    ) -> Result<Report, Error> {
        let mut run = Run::new(self, network)?;
        run.connect()?;
        on_start();
        run.measure()?;
        on_end();
        run.finish()
    }
}
