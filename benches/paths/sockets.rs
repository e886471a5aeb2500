//! The rows of slow clients on loopback, where arrival times come from the kernel.

use std::time::{Duration, Instant};

use tickwire::{Client, Credentials, Pinning, Server};

use crate::paths::game::{Game, Session, poll_server};
use crate::paths::outcome::Outcome;
use crate::paths::rows::{FRAME_AT_30_HZ, HEAVY_GAME, SLOW_FRAME, SlowFrames, one_message};
use crate::paths::scenario::{SETTLED, host_config};

/// The server's shard has a thread of its own, so one loop can be the game at both ends.
fn play(game: Game, frame: Duration, limit: Duration) -> Outcome {
    let config = host_config().pinning(Pinning::Off);
    let mut server = Server::bind("127.0.0.1:0", config.clone()).expect("the server starts");
    let client = Client::connect(server.local_addr(), &Credentials::trust_anyone(), config);
    let mut client = client.expect("the client starts");
    let (mut session, start, mut next_frame) =
        (Session::new(game, Outcome::default()), Instant::now(), Duration::ZERO);
    while start.elapsed() < limit && session.outcome.bulk_bytes.0.is_empty() {
        poll_server(&mut server);
        if let Some(&id) = server.connections().first() {
            session.serve(&mut server, id, start.elapsed());
        }
        server.flush();
        if start.elapsed() >= next_frame {
            session.play(&mut client, start.elapsed());
            next_frame += if next_frame < SETTLED { Duration::from_millis(1) } else { frame };
        }
        std::thread::sleep(Duration::from_micros(500));
    }
    session.outcome
}

pub fn slow_frames() -> SlowFrames {
    SlowFrames::of(&play(HEAVY_GAME, SLOW_FRAME, SlowFrames::SPAN.end + Duration::from_millis(1500)))
}

pub fn message_to_polled_client() -> Duration {
    play(one_message(200_000), FRAME_AT_30_HZ, Duration::from_secs(10)).transfer_time()
}
