//! What the fragments in the manual of 0.1.0 take for granted. `rust` cuts them out of its pages.
#![allow(dead_code, unused_variables, reason = "they are only compiled")]

use std::collections::HashMap;
use std::sync::mpsc::Sender;
use std::time::Duration;

use tickwire::bits::{self, Pack, Stream};
use tickwire::lobby::{Member, Room};
use tickwire::lockstep::Game;
use tickwire::radon::{Options, Socket};
use tickwire::settings::Settings;
use tickwire::{Client, Config, ConnectionId, Event, Host, Message, Mode, Protocol, Server};

type Outcome = Result<(), Box<dyn std::error::Error>>;
type Players = HashMap<ConnectionId, u32>;

fn clients(
    host: &mut Host,
    event: Event,
    zone: usize,
    zones: &[Sender<Option<u32>>],
    mut players: Players,
) -> Outcome {
    let (enters_zone, take_in_players) = (|_: &Message| true, |_: &mut Players| {});
    include!("../blocks/clients.rs");
    Ok(())
}

fn configuration() -> Outcome {
    include!("../blocks/configuration.rs");
    Ok(())
}

fn delivery(mut server: Server, player: ConnectionId, snapshot: Vec<u8>, chat_line: Vec<u8>) -> Outcome {
    include!("../blocks/delivery.rs");
    Ok(())
}

trait Seeded: Game {
    fn new(seed: u64) -> Self;
}

fn matches<MyGame: Seeded>(mut client: Client, seed: u64, read_controls: fn() -> MyGame::Input) -> Outcome {
    let draw = |_: &MyGame| {};
    include!("../blocks/matches.rs")
}

fn radon(peer: std::net::SocketAddr, stream: u16, frame_time: Duration) -> Outcome {
    include!("../blocks/radon.rs");
    Ok(())
}

#[allow(unused_mut, reason = "the fragment stops before it polls")]
fn raknet() -> Outcome {
    include!("../blocks/raknet.rs");
    Ok(())
}

fn serialization(mut client: Client, message: Message) -> Outcome {
    #[derive(Default)]
    struct Input {
        direction: [f32; 2],
        jump: bool,
    }
    let mut input = Input::default();
    include!("../blocks/serialization.rs");
    Ok(())
}
