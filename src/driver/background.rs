//! A client whose shard has a thread of its own.

use std::io;
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::async_host::Async;
use super::remote::{self, RemoteShard};
use super::single_shard::{ClientParts, client_config};
use super::sockets::open_for;
use super::thread::Thread;
use crate::base::Error;
use crate::base::time::{Micros, SECOND};
use crate::config::Config;
use crate::host::Client;
use crate::io::{Portable, Sleep};
use crate::security::Credentials;

/// It looks this often whether its host is gone, in case a firewall has dropped its wake-up datagram.
const LONGEST_SLEEP: Micros = SECOND;

impl Client {
    /// As [`connect`](Self::connect), with a thread that keeps the connection alive and takes in
    /// messages while the game is busy, as in a level load.
    pub fn connect_in_background(
        server: impl ToSocketAddrs,
        credentials: &Credentials,
        config: Config,
    ) -> Result<Self, Error> {
        let mut config = client_config(server, config)?;
        let (io, wake) = open_for(&mut config, |address, config| {
            let io = config.open_portable(address)?;
            io.waker().map(|wake| (io, wake))
        })?;
        let (event_loop, parts) = ClientParts::build(config)?;
        let (mut shard, mut driver) = remote::pair(event_loop);
        let is_woken = Arc::new(AtomicBool::new(false));
        let game_side = is_woken.clone();
        shard.on_flush(move || {
            if !game_side.swap(true, SeqCst) {
                wake();
            }
        });
        let work = move || {
            if let Err(error) = run(&mut shard, io, &is_woken) {
                shard.fail(&error.to_string());
            }
        };
        let thread = Thread::spawn("client", work).map_err(Error::system("start the client's thread"))?;
        driver.thread = Some(Box::new(thread));
        parts.finish(driver, credentials)
    }
}

impl Async<Client> {
    /// Connects on a background thread, and returns when the connection is made. Resolving a name
    /// blocks, so pass addresses where that matters.
    ///
    /// The connected event, and whatever came with it, is still there for [`recv`](Self::recv).
    pub async fn connect(
        server: impl ToSocketAddrs,
        credentials: &Credentials,
        config: Config,
    ) -> Result<Self, Error> {
        Self::new(Client::connect_in_background(server, credentials, config)?)?.connected().await
    }
}

fn run(shard: &mut RemoteShard, mut io: Portable, is_woken: &AtomicBool) -> io::Result<()> {
    loop {
        is_woken.swap(false, SeqCst);
        let timeout = shard.run(&mut io)?.map_or(LONGEST_SLEEP, |timeout| timeout.min(LONGEST_SLEEP));
        if shard.is_finished() {
            return Ok(());
        }
        // That run may have read a wake-up datagram that was sent after it looked at the command queue.
        if timeout > 0 && !is_woken.load(SeqCst) {
            io.sleep(Some(timeout))?;
        }
    }
}
