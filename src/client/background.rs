//! A client whose transport has a thread of its own.

use std::io;
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{Transport, build_client, dialling, open_for};
use crate::config::Config;
use crate::error::Error;
use crate::host::Client;
use crate::io::{Portable, Sleep};
use crate::security::Credentials;
use crate::system::Thread;
use crate::time::{Micros, SECOND};

/// It looks this often whether its host is gone, in case a firewall has swallowed its alarm.
const LONGEST_SLEEP: Micros = SECOND;

impl Client {
    /// As [`connect`](Self::connect), with a thread that keeps the connection alive and takes in
    /// messages while the game is busy, as in a level load.
    pub fn connect_in_background(
        server: impl ToSocketAddrs,
        credentials: &Credentials,
        config: Config,
    ) -> Result<Self, Error> {
        let mut config = dialling(server, config)?;
        let (io, alarm) = open_for(&mut config, |address, config| {
            config.open_portable(address).and_then(|io| Ok((io.alarm()?, io))).map(|(alarm, io)| (io, alarm))
        })?;
        build_client(config, credentials, |pump| {
            let (mut transport, rung) = (Transport::new(pump), Arc::new(AtomicBool::new(false)));
            let (mut remote, ringing) = (transport.remote(), rung.clone());
            transport.on_flush(move || _ = (!ringing.swap(true, SeqCst)).then(&alarm));
            let work = move || {
                if let Err(error) = run(&mut transport, io, &rung) {
                    transport.link.failure.get_or_init(|| error.to_string());
                }
            };
            let thread = Thread::spawn("client", work);
            remote.thread = Some(thread.map_err(Error::system("start the client's thread"))?);
            Ok(Box::new(remote))
        })
    }
}

fn run(transport: &mut Transport, mut io: Portable, rung: &AtomicBool) -> io::Result<()> {
    loop {
        rung.swap(false, SeqCst);
        let timeout = transport.turn(&mut io)?.map_or(LONGEST_SLEEP, |timeout| timeout.min(LONGEST_SLEEP));
        if transport.is_finished() {
            return Ok(());
        }
        // The turn may have read an alarm that was rung after it looked at the game's queue.
        if timeout > 0 && !rung.load(SeqCst) {
            io.sleep(Some(timeout))?;
        }
    }
}
