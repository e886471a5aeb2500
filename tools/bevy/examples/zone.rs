//! Joins `tickwire serve --app zone` and runs towards its middle.
//!
//! `cargo run --example zone [ADDRESS]`

use std::time::Duration;

use bevy::app::ScheduleRunnerPlugin;
use bevy::prelude::*;
use bevy_tickwire::{Avatar, ClientEvents, ClientReplica, ReplicateApp, TickwireClient, TickwirePlugin};
use tickwire::bits::{self, Pack, Stream};
use tickwire::{Client, Config, Credentials, Mode, replication};

#[derive(Clone, Default, PartialEq, Component, replication::Entity)]
struct Walker {
    #[entity(position, range = 0.0..=4096.0, step = 0.01)]
    position: [f32; 2],
    #[entity(angle = 360)]
    heading: f32,
    #[entity(range = 0..=100)]
    health: u8,
    #[entity(range = 0..=7)]
    animation: u8,
}

#[derive(Default)]
struct Input {
    number: u32,
    degrees: Option<u16>,
}

impl Pack for Input {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        stream.varint(&mut self.number)?;
        stream.option(&mut self.degrees, |stream, degrees| stream.int(degrees, 0..=359))
    }
}

fn run(own: Single<&Walker, With<Avatar>>, mut client: ResMut<TickwireClient>, mut input: Local<Input>) {
    input.number += 1;
    input.degrees.get_or_insert(if own.position[0] < 450.0 { 0 } else { 180 });
    // An input that finds no room is made up for by the next.
    let _ = client.get().send_packed(Mode::UnreliableSequenced, &mut *input);
}

fn stop_after_5_m(
    own: Single<&Walker, With<Avatar>>,
    all: Query<&Walker>,
    mut start: Local<Option<f32>>,
    mut exit: MessageWriter<AppExit>,
) {
    if (own.position[0] - *start.get_or_insert(own.position[0])).abs() >= 5.0 {
        println!("ran 5 m, and sees {} walkers", all.count());
        exit.write(AppExit::Success);
    }
}

fn stop_at_a_disconnect(
    events: Res<ClientEvents>,
    replica: Res<ClientReplica>,
    mut exit: MessageWriter<AppExit>,
) {
    for event in events.iter() {
        if let tickwire::Event::Disconnected(_, reason) = event {
            eprintln!("error: {}", replica.error().map_or(reason.to_string(), ToString::to_string));
            exit.write(AppExit::error());
        }
    }
}

fn main() -> Result<AppExit> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:7777".to_owned());
    // A shipped game trusts a key, or has a token.
    let client = Client::connect(address, &Credentials::trust_anyone(), Config::default())?;
    Ok(App::new()
        .add_plugins((
            MinimalPlugins.set(ScheduleRunnerPlugin::run_loop(Duration::from_millis(16))),
            TickwirePlugin::default(),
        ))
        .replicate::<Walker>()
        .insert_resource(TickwireClient::new(client))
        .insert_resource(Time::<Fixed>::from_hz(30.0))
        .add_systems(FixedUpdate, run)
        .add_systems(Update, (stop_after_5_m, stop_at_a_disconnect))
        .run())
}
