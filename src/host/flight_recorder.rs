//! Records one connection's recent past, and writes it as a trace. `docs/tracing.md` has the format.

use std::fmt::{self, Display, Formatter};
use std::net::SocketAddr;
use std::sync::Arc;

use super::monitor::Monitor;
use crate::base::time::Micros;
use crate::base::{ConnectionId, Error, Verdict};
use crate::queues::{NO_VALUE, RecorderClaim, STATE_FIELDS, SharedStats};

const TRACE_VERSION: u32 = 1;

/// Keeps a connection's recent packets, acks, losses and congestion control, until it is dropped. It holds over
/// three minutes of a game at 30 Hz, and none of the messages' bytes.
///
/// It displays as a trace, which `tickwire trace` draws. That can be taken at any time, from any thread, and
/// after the connection has ended.
///
/// ```no_run
/// # fn complain(server: &tickwire::Server, player: tickwire::ConnectionId) -> Result<(), Box<dyn std::error::Error>> {
/// let recorder = tickwire::FlightRecorder::start(&server.monitor(), player)?;
/// // Some time later:
/// std::fs::write("player.twtrace", recorder.to_string())?;
/// # Ok(())
/// # }
/// ```
pub struct FlightRecorder {
    monitor: Monitor,
    shard: Arc<SharedStats>,
    claim: RecorderClaim,
    connection: ConnectionId,
    address: SocketAddr,
    user_id: Option<u64>,
    started_at: Micros,
}

impl FlightRecorder {
    /// How many connections of one shard can be recorded at a time.
    pub const PER_SHARD: usize = crate::queues::RECORDERS;

    /// Starts to record an open connection. It may allocate 1.5 MiB, on this thread, which the host keeps for
    /// later recorders.
    pub fn start(monitor: &Monitor, connection: ConnectionId) -> Result<Self, Error> {
        let info = monitor.connection(connection).ok_or(Error::NotConnected)?;
        Ok(Self {
            claim: info
                .shard
                .recorders
                .claim(connection)?
                .ok_or(Error::Full("the shard's set of flight recorders"))?,
            monitor: monitor.clone(),
            shard: info.shard.clone(),
            connection,
            address: info.address(),
            user_id: info.user_id(),
            started_at: (monitor.clock)(),
        })
    }

    /// The connection that it records.
    pub fn connection(&self) -> ConnectionId {
        self.connection
    }

    /// Whether the connection has ended.
    pub fn has_ended(&self) -> bool {
        self.monitor.connection(self.connection).is_none()
    }

    /// Whether it has ended for a reason that is not [clean](crate::DisconnectReason::is_clean).
    pub fn has_failed(&self) -> bool {
        self.shard.recorders.ending(&self.claim).is_some_and(|ending| !ending.is_clean)
    }

    fn write_header(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { connection, address, started_at, .. } = self;
        let (protocol, now) = (self.monitor.protocol, (self.monitor.clock)());
        write!(
            f,
            r#"{{"tickwire_trace":{TRACE_VERSION},"protocol":"{protocol}","connection":"{connection}""#
        )?;
        write!(f, r#","address":"{address}","started_at":{started_at},"written_at":{now}"#)?;
        self.user_id.map_or(Ok(()), |id| write!(f, r#","user_id":"{id}""#))?;
        f.write_str("}\n")
    }
}

fn write_event(
    f: &mut Formatter<'_>,
    (at, name): (Micros, &str),
    values: impl IntoIterator<Item = (&'static str, u64)>,
    rest: impl Display,
) -> fmt::Result {
    write!(f, r#"{{"at":{at},"event":"{name}""#)?;
    for (field, value) in values.into_iter().filter(|&(_, value)| value != NO_VALUE) {
        write!(f, r#","{field}":{value}"#)?;
    }
    writeln!(f, "{rest}}}")
}

fn verdict_fields(verdict: Verdict) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, r#","verdict":"{}""#, verdict.name())?;
        verdict.way().map_or(Ok(()), |way| write!(f, r#","way":"{}""#, way.name()))
    })
}

impl Display for FlightRecorder {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (recorders, claim) = (&self.shard.recorders, &self.claim);
        let ending = recorders.ending(claim);
        let (mut packets, states) = (recorders.packet_events(claim).peekable(), recorders.states(claim));
        self.write_header(f)?;
        for (state_at, values, verdict) in states {
            while let Some((at, name, values)) = packets.next_if(|&(at, ..)| at <= state_at) {
                write_event(f, (at, name), values, "")?;
            }
            let verdict = verdict_fields(Verdict::from_byte(verdict));
            write_event(f, (state_at, "state"), STATE_FIELDS.into_iter().zip(values), verdict)?;
        }
        packets.try_for_each(|(at, name, values)| write_event(f, (at, name), values, ""))?;
        ending.map_or(Ok(()), |end| {
            write_event(f, (end.at, "ended"), [], format_args!(r#","reason":"{}""#, end.reason))
        })
    }
}

impl Drop for FlightRecorder {
    fn drop(&mut self) {
        self.shard.recorders.release(&self.claim);
    }
}

impl fmt::Debug for FlightRecorder {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlightRecorder").field("connection", &self.connection).finish_non_exhaustive()
    }
}
