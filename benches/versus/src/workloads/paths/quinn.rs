//! quinn plays the game: datagrams for what is unreliable, and a stream for each kind of ordered message.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use quinn::congestion::ControllerFactory;
use quinn::{Connection, Endpoint, RecvStream, TransportConfig};
use tickwire::Mode;
use tokio::sync::Semaphore;
use tokio::time::{Interval, MissedTickBehavior};
use tokio::try_join;

use super::relay::RelayThread;
use crate::harness::game::{Bulk, CHUNK, Game, INPUT, INPUT_RATE, Snapshots};
use crate::harness::outcome::{HEADERS, Outcome};
use crate::harness::scenario::Path;
use crate::libraries::bind;
use crate::libraries::quinn::{NAME, client_config, endpoint, server_config};

type Controller = Arc<dyn ControllerFactory + Send + Sync>;

/// How often the bytes sent are read.
const SAMPLES_PER_SECOND: u32 = 20;

fn ticks(per_second: u32) -> Interval {
    let mut ticks = tokio::time::interval(Duration::from_secs(1) / per_second);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    ticks
}

fn bytes_sent(connection: &Connection) -> u64 {
    let sent = connection.stats().udp_tx;
    sent.bytes + HEADERS as u64 * sent.datagrams
}

/// Both ends of one connection.
struct Session {
    server: Connection,
    client: Connection,
    start: Instant,
    outcome: RefCell<Outcome>,
}

impl Session {
    async fn play(&self, game: Game) -> Result<()> {
        try_join!(
            self.snapshots(game.snapshots),
            self.inputs(game.inputs),
            self.bulk(game),
            self.count_bytes()
        )?;
        Ok(())
    }

    async fn snapshots(&self, snapshots: Option<Snapshots>) -> Result<()> {
        let Some(snapshots) = snapshots else { return Ok(()) };
        try_join!(self.send_snapshots(snapshots), self.receive_snapshots(snapshots)).map(drop)
    }

    async fn send_snapshots(&self, snapshots: Snapshots) -> Result<()> {
        let (mut ticks, mut stream) = (ticks(snapshots.ticks_per_second), self.server.open_uni().await?);
        loop {
            ticks.tick().await;
            for _ in 0..snapshots.per_tick {
                let bytes = self.outcome.borrow_mut().next_snapshot(snapshots.size, self.start.elapsed());
                if snapshots.mode == Mode::ReliableOrdered {
                    stream.write_all(&bytes).await?;
                } else {
                    // One that is too large for the path counts as lost.
                    let _ = self.server.send_datagram(bytes.into());
                }
            }
        }
    }

    async fn receive_snapshots(&self, snapshots: Snapshots) -> Result<()> {
        let arrive = |bytes: &[u8]| self.outcome.borrow_mut().on_snapshot(bytes, self.start.elapsed());
        if snapshots.mode == Mode::ReliableOrdered {
            return read_messages(self.client.accept_uni().await?, snapshots.size, arrive).await;
        }
        loop {
            arrive(&self.client.read_datagram().await?);
        }
    }

    async fn inputs(&self, is_wanted: bool) -> Result<()> {
        if !is_wanted {
            return Ok(());
        }
        let mut ticks = ticks(INPUT_RATE);
        loop {
            tokio::select! {
                _ = ticks.tick() => self.client.send_datagram(Bytes::from_static(&INPUT))?,
                input = self.server.read_datagram() => drop(input?),
            }
        }
    }

    async fn bulk(&self, game: Game) -> Result<()> {
        tokio::time::sleep_until((self.start + game.bulk_from).into()).await;
        self.outcome.borrow_mut().bulk_started_at = Some(self.start.elapsed());
        match game.bulk {
            Bulk::None => Ok(()),
            Bulk::Download => self.download(CHUNK, usize::MAX).await,
            Bulk::Message(size) => self.download(size, 1).await,
            Bulk::Echo { size, outstanding } => self.echo(size, outstanding).await,
        }
    }

    fn on_bulk(&self, message: &[u8]) {
        self.outcome.borrow_mut().bulk_bytes.add(self.start.elapsed(), message.len());
    }

    async fn download(&self, size: usize, count: usize) -> Result<()> {
        let (mut stream, _) = self.server.open_bi().await?;
        let send = async {
            for message in std::iter::repeat_n(Bytes::from(vec![0; size]), count) {
                stream.write_chunk(message).await?;
            }
            Ok(())
        };
        let receive =
            async { read_messages(self.client.accept_bi().await?.1, size, |it| self.on_bulk(it)).await };
        try_join!(send, receive).map(drop)
    }

    async fn echo(&self, size: usize, outstanding: usize) -> Result<()> {
        let ((mut requests, replies), room) = (self.client.open_bi().await?, Semaphore::new(outstanding));
        let send = async {
            while let Ok(permit) = room.acquire().await {
                permit.forget();
                requests.write_chunk(vec![0; size].into()).await?;
            }
            Ok(())
        };
        let receive = read_messages(replies, size, |message| {
            self.on_bulk(message);
            room.add_permits(1);
        });
        try_join!(send, self.send_back(size), receive).map(drop)
    }

    async fn send_back(&self, size: usize) -> Result<()> {
        let ((mut replies, mut requests), mut message) = (self.server.accept_bi().await?, vec![0; size]);
        loop {
            requests.read_exact(&mut message).await?;
            replies.write_all(&message).await?;
        }
    }

    async fn count_bytes(&self) -> Result<()> {
        let (mut ticks, mut sent) = (ticks(SAMPLES_PER_SECOND), [0; 2]);
        loop {
            ticks.tick().await;
            let (now, mut outcome) = (self.start.elapsed(), self.outcome.borrow_mut());
            outcome.server_datagrams.add_growth(now, &mut sent[0], bytes_sent(&self.server));
            outcome.client_datagrams.add_growth(now, &mut sent[1], bytes_sent(&self.client));
        }
    }
}

async fn read_messages(mut stream: RecvStream, size: usize, on_message: impl Fn(&[u8])) -> Result<()> {
    let mut message = vec![0; size];
    loop {
        stream.read_exact(&mut message).await?;
        on_message(&message);
    }
}

fn endpoints(controller: Controller) -> Result<[Endpoint; 2]> {
    let mut transport = TransportConfig::default();
    transport.congestion_controller_factory(controller);
    let (transport, mut server, mut client) = (Arc::new(transport), server_config()?, client_config()?);
    server.transport_config(transport.clone());
    client.transport_config(transport);
    let mut dialler = endpoint(bind()?, None)?;
    dialler.set_default_client_config(client);
    Ok([endpoint(bind()?, Some(server))?, dialler])
}

pub fn play(controller: Controller, path: Path, game: Game, end: Duration) -> Result<Outcome> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let [listener, dialler] = endpoints(controller)?;
        let (relay, start) = (RelayThread::start(listener.local_addr()?, path)?, Instant::now());
        let accept = async { anyhow::Ok(listener.accept().await.context("the endpoint closed")?.await?) };
        let (server, client) = try_join!(accept, async { Ok(dialler.connect(relay.address, NAME)?.await?) })?;
        let session = Session { server, client, start, outcome: RefCell::default() };
        // The game has no end of its own, so it returns only if it fails.
        tokio::time::timeout_at((start + end).into(), session.play(game)).await.unwrap_or(Ok(()))?;
        Ok(session.outcome.into_inner())
    })
}
