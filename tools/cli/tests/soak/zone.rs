//! Zone players behind a lossy relay. They come and go, a tenth misbehave, and the server is restarted hot under them.

use std::time::{Duration, Instant};

use tickwire::{Config, Message, Mode};
use tickwire_load::zone::{CHAT_CHANNEL, ZoneBot};
use tickwire_load::{Bot, Context, Group, LoadTest, Misbehavior, Progress, Report};

use crate::support::Daemon;
use crate::{await_empty_pools, full_length, resident_kib};

const CHAT: Mode = Mode::ReliableOrdered;
/// At 30 Hz the server, the relay and the players together need more than two cores.
const TICK: Duration = Duration::from_millis(100);
const TICKS_PER_CHAT: u32 = 10;
const TROUBLES: [Misbehavior; 3] = [Misbehavior::Vanish, Misbehavior::Crawl, Misbehavior::Deaf];

struct Plan {
    players: usize,
    length: Duration,
    between_restarts: Duration,
    /// How long those stay who come and go, and how long each wave of misbehaving players does.
    session: Duration,
}

impl Plan {
    fn new() -> Self {
        let seconds = Duration::from_secs;
        match full_length() {
            Some(length) => Self {
                players: 2000,
                length,
                between_restarts: seconds(300).min(length / 4),
                session: seconds(60),
            },
            None => {
                Self { players: 30, length: seconds(4), between_restarts: seconds(1), session: seconds(2) }
            }
        }
    }
}

/// A zone's player that also sends a numbered line of chat each second.
#[derive(Default)]
struct Chatter {
    player: ZoneBot,
    ticks: u32,
    lines_sent: u32,
    lines_received: u32,
}

/// Now and then one takes two datagrams.
fn line(client: usize, number: u32) -> Vec<u8> {
    format!("{client} {number};").bytes().cycle().take(if number % 16 == 15 { 2000 } else { 60 }).collect()
}

impl Bot for Chatter {
    fn wake(&mut self, cx: &mut Context) {
        self.player.wake(cx);
        self.ticks += 1;
        cx.wake_at(cx.due() + if self.ticks == 1 { TICK.mul_f64(cx.phase()) } else { TICK });
        if (self.ticks + cx.client() as u32).is_multiple_of(TICKS_PER_CHAT) && cx.is_measuring() {
            self.lines_sent +=
                u32::from(cx.request(CHAT.on(CHAT_CHANNEL), &line(cx.client(), self.lines_sent)));
        }
    }

    fn message(&mut self, cx: &mut Context, message: &Message) {
        if message.channel() != CHAT_CHANNEL {
            return self.player.message(cx, message);
        }
        assert_eq!(
            message.bytes(),
            line(cx.client(), self.lines_received),
            "a line is missing, repeated or damaged"
        );
        self.lines_received += 1;
        cx.count(message, None);
    }

    fn early_message(&mut self, message: &Message) {
        self.player.early_message(message);
    }
}

fn test(relay: &str, clients: usize, length: Duration) -> LoadTest {
    LoadTest::new(relay)
        .config(Config::default().tick_interval(TICK))
        .trust_anyone()
        .progress(Progress::Silent)
        .clients(clients)
        .stage(length, clients)
}

/// Half stay throughout. The others' sessions differ in length, so that they do not all leave at once.
fn play(plan: &Plan, relay: &str) -> Report {
    let test = test(relay, plan.players - plan.players / 10, plan.length)
        .group(Group::new("staying", Chatter::default).share(8));
    let visitors = |number: u32| {
        Group::new(format!("visiting {number}"), Chatter::default).session(plan.session * (4 + number) / 8)
    };
    (0..8).map(visitors).fold(test, LoadTest::group).run().unwrap()
}

/// Returns how many of them connected.
fn misbehave_in_waves(plan: &Plan, relay: &str) -> u64 {
    let wave = test(relay, 1, plan.session).group(Group::new("misbehaving", Chatter::default));
    let wave =
        TROUBLES.into_iter().fold(wave, |wave, kind| wave.misbehave(kind, (plan.players / 10).div_ceil(3)));
    let (started, mut connected) = (Instant::now(), 0);
    while started.elapsed() < plan.length {
        let report = wave.run().unwrap();
        connected += TROUBLES.iter().map(|&kind| report.misbehaving(kind).unwrap().connected).sum::<u64>();
    }
    connected
}

#[derive(Debug, Clone, Copy)]
struct Usage {
    kib: u64,
    descriptors: usize,
}

fn usage(process: &Daemon) -> Usage {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", process.child.id())).unwrap().count();
    Usage { kib: resident_kib(process), descriptors }
}

/// Returns what each process used early in its life, and just before it was replaced.
fn restart_regularly(plan: &Plan, server: &mut Daemon, serve: &str, relay: &Daemon) -> Vec<[Usage; 2]> {
    let (started, mut samples) = (Instant::now(), Vec::new());
    for round in 0..plan.length.div_duration_f64(plan.between_restarts) as u32 {
        let [early, late] = [0.2, 1.0].map(|age| {
            let due = plan.between_restarts.mul_f64(f64::from(round) + age);
            std::thread::sleep(due.saturating_sub(started.elapsed()));
            usage(server)
        });
        println!("{:.0?}: {early:?}, then {late:?}; the relay has {:?}", started.elapsed(), usage(relay));
        samples.push([early, late]);
        server.hand_over(serve);
        println!("restarted with a pause of {}", server.logged("after a pause of "));
    }
    samples
}

/// A restart hides a leak from the next process, so each is compared with itself too.
fn assert_flat(samples: &[[Usage; 2]]) {
    let is_within = |later: Usage, earlier: Usage, percent: u64| {
        100 * later.kib < (100 + percent) * earlier.kib && later.descriptors == earlier.descriptors
    };
    let first = samples[0][1];
    assert!(
        samples.iter().all(|&[early, late]| is_within(late, early, 5) && is_within(late, first, 10)),
        "{samples:?}"
    );
}

#[test]
fn memory_and_descriptors_stay_flat_and_every_reliable_message_is_answered() {
    let (plan, folder) = (Plan::new(), tempfile::tempdir().unwrap());
    let (players, socket) = (plan.players, folder.path().join("socket"));
    let serve = format!(
        "serve --app zone --npcs {} --max-connections {} --tick-interval {}ms --connection-reserve 16KiB --metrics 0 --hot-restart {}",
        players / 2,
        2 * players,
        TICK.as_millis(),
        socket.display()
    );
    let mut server = Daemon::start(&serve);
    let metrics = server.logged("metrics on http://");
    let relay =
        Daemon::start(&format!("relay {} --delay 20ms --jitter 5ms --loss 2% --burst 2", server.address));
    let (report, misbehaved, samples) = std::thread::scope(|scope| {
        let report = scope.spawn(|| play(&plan, &relay.address));
        let misbehaved = scope.spawn(|| misbehave_in_waves(&plan, &relay.address));
        let samples = restart_regularly(&plan, &mut server, &serve, &relay);
        (report.join().unwrap(), misbehaved.join().unwrap(), samples)
    });
    let chat = report.counts_in(CHAT);
    println!("{report}\nchat: {chat:?}\n{misbehaved} misbehaving connections");
    assert!(chat.sent > 0 && chat.received == chat.sent && report.counts().corrupt == 0);
    assert!(report.dropped_connections() == 0 && report.connections() > players as u64 && misbehaved > 0);
    assert_flat(&samples);
    await_empty_pools(&metrics);
}
