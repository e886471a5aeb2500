//! The example's town, with a fault put in from outside.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use tickwire::{ConnectionId, Event, Server};
use tickwire_examples::town::{LOGIN, MAP, Town};

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/town");

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    LoginsTake(Duration),
    /// One in four is never answered.
    LoginsLost,
    /// Five in six are never sent.
    MapsLost,
    /// The game's thread does nothing for 3 s, once ten clients have asked to connect.
    StandsStill,
}

pub struct FaultyTown {
    town: Town,
    fault: Fault,
    /// How many events the fault could have applied to.
    seen: u32,
    delayed: VecDeque<(Duration, ConnectionId, Vec<u8>)>,
    still_until: Duration,
}

impl FaultyTown {
    pub fn new(server: Server, fault: Fault) -> Self {
        Self {
            town: Town::new(server),
            fault,
            seen: 0,
            delayed: VecDeque::new(),
            still_until: Duration::ZERO,
        }
    }

    fn count(&mut self) -> u32 {
        self.seen += 1;
        self.seen
    }

    pub fn update(&mut self) -> Result<(), tickwire::Error> {
        let now = self.town.server.clock();
        if now < self.still_until {
            return Ok(());
        }
        for event in &self.town.server.poll()? {
            let bytes = if let Event::Message(message) = event { message.bytes() } else { &[] };
            match (self.fault, bytes.first().copied()) {
                (Fault::LoginsTake(time), Some(LOGIN)) => {
                    self.delayed.push_back((now + time, event.connection(), bytes.to_vec()))
                }
                (Fault::LoginsLost, Some(LOGIN)) if self.count().is_multiple_of(4) => {}
                (Fault::MapsLost, Some(MAP)) if !self.count().is_multiple_of(6) => {}
                _ => self.town.on_event(event),
            }
            if self.fault == Fault::StandsStill && matches!(event, Event::Request(_)) && self.count() == 10 {
                self.still_until = now + Duration::from_secs(3);
            }
        }
        while let Some((_, client, login)) = self.delayed.pop_front_if(|login| login.0 <= now) {
            self.town.on_message(client, &login);
        }
        self.town.tick_if_due();
        Ok(())
    }
}

/// A town on loopback, which runs until this is dropped.
pub struct LiveTown {
    pub address: String,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl LiveTown {
    pub fn start(fault: Fault) -> Self {
        let server = Server::bind("127.0.0.1:0", Town::config().max_connections(1024)).unwrap();
        let (address, stop) = (server.local_addr().to_string(), Arc::new(AtomicBool::new(false)));
        let (mut town, stopped) = (FaultyTown::new(server, fault), stop.clone());
        let thread = std::thread::spawn(move || {
            while !stopped.load(Relaxed) {
                town.update().unwrap();
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        Self { address, stop, thread: Some(thread) }
    }
}

impl Drop for LiveTown {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
