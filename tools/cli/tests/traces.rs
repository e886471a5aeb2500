//! The flight recorder keeps what happened, and `tickwire trace` draws it.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::time::Duration;

use support::{fail, scratch, scratch_folder, succeed};
use tickwire::ops::TraceSaver;
use tickwire::sim::{Link, Simulator};
use tickwire::{Client, Config, Credentials, Error, Event, FlightRecorder, Mode, Protocol, Server};

const TICK: Duration = Duration::from_millis(25);

struct Game {
    sim: Simulator,
    server: Server,
    client: Client,
    /// When the newest snapshot that the client has was sent, and the oldest that it has been, in milliseconds.
    newest: Option<u32>,
    oldest_age: u32,
}

fn clean() -> Link {
    Link::default().delay(Duration::from_millis(30)).bandwidth(2_000_000, Duration::from_millis(300))
}

impl Game {
    fn new(protocol: Protocol) -> Self {
        let (here, there, mut sim) =
            ("192.0.2.1:7777".parse().unwrap(), "198.51.100.1:4000".parse().unwrap(), Simulator::new(1));
        let config = Config::default().max_connections(2).protocol(protocol);
        let server = sim.server(here, config.clone()).unwrap();
        let client = sim.client(there, here, &Credentials::trust_anyone(), config).unwrap();
        let mut game = Self { sim, server, client, newest: None, oldest_age: 0 };
        game.play(1, clean());
        game
    }

    fn play(&mut self, seconds: u32, link: Link) {
        self.sim.set_link("198.51.100.1:4000".parse().unwrap(), link);
        let mode = if self.server.protocol() == Protocol::Radon {
            Mode::Reliable
        } else {
            Mode::UnreliableSequenced
        };
        for _ in 0..40 * seconds {
            let now = self.sim.now().as_millis() as u32;
            for event in &self.client.poll().unwrap() {
                if let Event::Message(snapshot) = event {
                    let arrived_at = snapshot.arrived_at().as_millis() as u32;
                    let before =
                        self.newest.replace(u32::from_be_bytes(snapshot.bytes()[1..5].try_into().unwrap()));
                    self.oldest_age = self.oldest_age.max(arrived_at - before.unwrap_or(arrived_at));
                }
            }
            drop(self.server.poll().unwrap());
            let _ = self.client.send(mode, &[0xFE; 32]);
            self.server
                .broadcast(mode, &[&[0xFE], &now.to_be_bytes()[..], &[0; 300]].concat(), |_, _| {})
                .unwrap();
            self.server.flush();
            self.client.flush();
            self.sim.advance(TICK);
        }
    }

    fn record(&self) -> FlightRecorder {
        FlightRecorder::start(&self.server.monitor(), self.server.connections()[0]).unwrap()
    }
}

#[track_caller]
fn draw(name: &str, trace: impl AsRef<[u8]>, flags: &str) -> String {
    let path = scratch(&format!("{name}.twtrace"), trace);
    let page = String::from_utf8(succeed(&format!("trace {path} {flags}"), b"")).unwrap();
    std::fs::read_to_string(page.trim_end()).unwrap()
}

fn tile(page: &str, label: &str) -> f64 {
    page.split_once(&format!("</b>{label}<"))
        .unwrap()
        .0
        .rsplit_once('>')
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn the_page_shows_each_trouble_and_the_age_that_the_client_really_had() {
    let mut game = Game::new(Protocol::Native);
    let player = game.server.connections()[0];
    game.server.set_user_id(player, 7);
    let (at_server, at_client) =
        (game.record(), FlightRecorder::start(&game.client.monitor(), game.client.connection()).unwrap());
    let before = game.server.stats(at_server.connection()).unwrap();
    for (seconds, link) in [
        (4, clean().loss(0.25)),
        (2, clean().loss(1.0)),
        (5, clean().bandwidth(64_000, Duration::from_millis(400))),
    ] {
        game.play(6, clean());
        game.play(seconds, link);
    }
    game.play(8, clean());
    let (page, after) =
        (draw("troubles", at_server.to_string(), ""), game.server.stats(at_server.connection()).unwrap());
    let troubles = page.split_once("When it was not healthy").unwrap().1;
    let places = ["losing both ways", "silent", "link full outbound"]
        .map(|words| troubles.find(words).expect(troubles));
    assert!(places.is_sorted() && page.contains("198.51.100.1:4000, user 7") && !page.contains("<script"));
    assert_eq!(tile(&page, "packets sent") as u64, after.sent().packets() - before.sent().packets());
    assert_eq!(tile(&page, "lost") as u64, after.packets_lost() - before.packets_lost());
    assert_eq!(page.matches("<figcaption>").count(), 8);
    for page in [page, draw("client", at_client.to_string(), "")] {
        let drawn = tile(&page, "oldest snapshot");
        assert!(
            game.oldest_age > 2000 && (drawn / f64::from(game.oldest_age) - 1.0).abs() < 0.1,
            "{drawn} {}",
            game.oldest_age
        );
    }
    let quiet = draw("zoom", at_server.to_string(), "--from 1s --to 5s");
    assert_eq!(
        [tile(&quiet, "shown"), tile(&quiet, "not healthy"), tile(&quiet, "oldest snapshot")],
        [4.0, 0.0, 56.0]
    );
}

#[test]
fn only_an_abnormal_end_writes_the_trace_on_every_protocol() {
    for protocol in [Protocol::Native, Protocol::RakNet, Protocol::Radon] {
        for is_outage in [true, false] {
            let (mut game, path) = (Game::new(protocol), format!("{}/end.twtrace", scratch_folder("end")));
            let saver = TraceSaver::start(game.record(), &path).unwrap();
            game.play(1, clean());
            if !is_outage {
                game.server.close(saver.recorder().connection(), 0);
            }
            game.play(12, clean().loss(f64::from(is_outage)));
            assert!(saver.recorder().has_ended());
            drop(saver);
            let page = std::fs::read(path).ok().map(|trace| draw("end", trace, ""));
            assert_eq!(
                page.map(|page| page.contains(" s: timed out.") && page.contains("<td>silent")),
                is_outage.then_some(true),
                "{protocol}"
            );
        }
    }
}

#[test]
fn a_recorder_keeps_a_fixed_amount_and_the_next_sees_none_of_it() {
    let mut game = Game::new(Protocol::Native);
    let recorder = game.record();
    let lengths = [(); 2].map(|()| {
        game.play(240, clean());
        recorder.to_string().lines().count()
    });
    assert_eq!(lengths[0], lengths[1]);
    assert!(draw("full", recorder.to_string(), "").contains("Packets were kept only from"));
    drop(recorder);
    let all: Vec<_> = (0..FlightRecorder::PER_SHARD).map(|_| game.record()).collect();
    assert_eq!(all[0].to_string().lines().count(), 1);
    assert!(matches!(
        FlightRecorder::start(&game.server.monitor(), all[0].connection()),
        Err(Error::Full(_))
    ));
}

/// The file must never change, since users keep traces.
#[test]
fn a_trace_of_version_1_draws_however_it_was_saved() {
    let trace = include_str!("v1.twtrace");
    let (clean, windows) =
        (draw("v1", trace, ""), format!("\u{feff}{}\r\n\r\n", trace.replace('\n', "\r\n")));
    assert_eq!(["packets sent", "lost", "received"].map(|label| tile(&clean, label)), [14.0, 1.0, 12.0]);
    assert_eq!(draw("crlf", &windows, ""), clean);
    assert_eq!(
        draw("utf16", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(), ""),
        clean
    );
    let later = trace
        .replace(r#""event":"sent""#, r#""event":"sent","new":[1]"#)
        .replace(r#""event":"ended""#, r#""event":"new""#);
    assert_eq!(tile(&draw("later", later, ""), "packets sent"), 14.0);
    assert!(draw("cut", &trace[..trace.len() - 9], "").contains("cut short"));
    assert!(
        !draw("hostile", trace.replace("198.51", "<script>").replace("silent", "</svg><script>"), "")
            .contains("<script")
    );
}

#[test]
fn what_is_no_trace_gets_a_reason() {
    let trace = include_str!("v1.twtrace");
    for (content, problem) in [
        (String::new(), "not a Tickwire trace"),
        (trace.replace(r#"trace":1"#, r#"trace":2"#), "it has version 2"),
        (trace.replacen(r#"{"at""#, "oops", 1), "line 2 is damaged"),
        (trace.lines().next().unwrap().to_owned(), "no events"),
    ] {
        fail(&format!("trace {}", scratch("bad.twtrace", content)), b"", 2, problem);
    }
    let path = scratch("good.twtrace", trace);
    fail(&format!("trace {path} --from 1h"), b"", 2, "nothing to draw");
    fail(&format!("trace {path} --output {path}"), b"", 2, "an input of this command");
}
