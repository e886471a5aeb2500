//! `tickwire cat`.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, StdoutLock, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use tickwire::{
    ConnectionId, Credentials, Delivery, DisconnectReason, Event, Mode, Pinning, PublicKey, SendError, Swarm,
    escaped,
};

use tickwire::settings::parse_duration;
use tickwire_load::protocols;

use crate::error::usage;
use crate::options::{Address, ConnectionArgs, read_secret};

/// How often to check whether everything has been acknowledged, since no event signals that.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub struct Args {
    /// The server
    #[arg(value_name = "ADDR")]
    address: Address,
    /// unreliable, unreliable-sequenced, reliable, reliable-ordered or reliable-sequenced [default: reliable-ordered, or reliable on radon]
    #[arg(long, value_name = "M")]
    mode: Option<Mode>,
    /// The channel, from 0 to 31
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u8).range(0..32), value_name = "N")]
    channel: u8,
    /// At the end of input, go on printing until nothing has come for this long
    #[arg(long, default_value = "1s", value_parser = parse_duration, value_name = "T")]
    linger: Duration,
    /// Trust only the server with this public key
    #[arg(long, value_name = "KEY")]
    server_key: Option<PublicKey>,
    /// Present the connect token in this file, and trust only the server that it names
    #[arg(long, value_name = "FILE", conflicts_with = "server_key")]
    token: Option<PathBuf>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

/// Splits standard input into lines, without blocking.
#[derive(Default)]
struct Lines {
    buffer: Vec<u8>,
    /// Where the next line starts, and its number from 1.
    start: usize,
    number: u64,
    ended: bool,
}

impl Lines {
    fn read(&mut self) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let mut chunk = [0; 64 * 1024];
        match rustix::io::read(rustix::stdio::stdin(), &mut chunk) {
            Ok(0) => self.ended = true,
            Ok(len) => self.buffer.extend(&chunk[..len]),
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// The next complete line. A line that is already longer than `limit` is returned incomplete.
    fn peek(&self, limit: usize) -> Option<&[u8]> {
        let rest = &self.buffer[self.start..];
        match rest.iter().position(|&byte| byte == b'\n') {
            Some(end) => Some(&rest[..end]),
            None => (rest.len() > limit || (self.ended && !rest.is_empty())).then_some(rest),
        }
    }

    fn consume(&mut self, len: usize) {
        (self.start, self.number) = (self.buffer.len().min(self.start + len + 1), self.number + 1);
    }
}

/// It uses a swarm of one client for its network thread, which keeps the connection alive while a write
/// to standard output blocks.
struct Cat {
    swarm: Swarm,
    connection: ConnectionId,
    output: BufWriter<StdoutLock<'static>>,
    on_terminal: bool,
    last_received_at: Duration,
    /// The lines that Radon gave up on after its last resend.
    lost_lines: u64,
    ended: Option<DisconnectReason>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let credentials = match &args.token {
        Some(file) => Credentials::token(read_secret(file)?),
        None => args.connection.trust(args.server_key),
    };
    let config = args.connection.config().max_connections(1).pinning(Pinning::Off);
    let protocol = config.wire_protocol();
    let mode = protocols::nearest_mode(protocol, args.mode.unwrap_or(Mode::ReliableOrdered));
    if let Some(wanted) = args.mode.filter(|&wanted| wanted != mode) {
        return Err(usage(format_args!("{protocol} has no {wanted} mode")));
    }
    let (delivery, limit) = (mode.on(args.channel), config.message_size_limit(mode.on(args.channel)));
    let mut swarm = Swarm::new(&args.address.0, config)?;
    let connection = swarm.connect(&credentials)?;
    let (output, on_terminal) = (BufWriter::new(io::stdout().lock()), io::stdout().is_terminal());
    let mut cat = Cat {
        swarm,
        connection,
        output,
        on_terminal,
        last_received_at: Duration::ZERO,
        lost_lines: 0,
        ended: None,
    };

    cat.print_while(|cat| cat.swarm.connections().is_empty())?;
    if let (Some(reason), 0) = (cat.ended, cat.swarm.counters().get(tickwire::Counter::Connects)) {
        bail!("cannot connect to {}: {reason}", args.address.0);
    }
    // The lines before one that cannot be sent are still delivered and answered.
    let outcome = cat.send_input(delivery, limit).and_then(|unsent| cat.finish(args.linger).and(unsent));
    match outcome {
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

impl Cat {
    /// The inner error is for a line that cannot be sent.
    fn send_input(&mut self, delivery: Delivery, limit: usize) -> anyhow::Result<anyhow::Result<()>> {
        let (mut lines, prefix) = (Lines::default(), protocols::prefix(self.swarm.protocol()));
        while self.ended.is_none() {
            let Some(line) = lines.peek(limit) else {
                if lines.ended {
                    return Ok(Ok(()));
                } else if self.wait_for_input()? {
                    lines.read().context("cannot read standard input")?;
                }
                continue;
            };
            let (number, mode) = (lines.number + 1, delivery.mode());
            match self.swarm.send(self.connection, delivery, &[prefix, line].concat()) {
                Ok(()) => lines.consume(line.len()),
                Err(SendError::Full | SendError::NotConnected) => self.print(POLL_INTERVAL)?,
                Err(SendError::TooLarge { limit, .. }) => {
                    let limit = limit - prefix.len();
                    return Ok(Err(anyhow!(
                        "line {number} is longer than {limit} bytes, the limit of {mode}"
                    )));
                }
                Err(error) => return Ok(Err(anyhow!("line {number}: {error}"))),
            }
        }
        Ok(Ok(()))
    }

    /// Sends what is queued and prints what has come. Returns whether standard input can be read.
    fn wait_for_input(&mut self) -> anyhow::Result<bool> {
        // After the first call of `event_fd`, every poll arms the descriptor.
        self.swarm.event_fd();
        self.print(Duration::ZERO)?;
        let timeout = self.ended.map(|_| Timespec::default());
        let events = self.swarm.event_fd().context("the swarm has no descriptor to wait on")?;
        let mut watched =
            [rustix::stdio::stdin(), events].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        match poll(&mut watched, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(!watched[0].revents().is_empty()),
            Err(error) => Err(error.into()),
        }
    }

    fn finish(&mut self, linger: Duration) -> anyhow::Result<()> {
        let interrupted = self.ended.is_some();
        self.print_while(|cat| cat.swarm.queued_messages(cat.connection) > Some(0))?;
        self.last_received_at = self.swarm.clock();
        self.print_while(|cat| cat.swarm.clock() < cat.last_received_at + linger)?;
        self.swarm.close(self.connection, 0);
        self.print_while(|_| true)?;
        let all_sent = !interrupted && self.swarm.counters().get(tickwire::Counter::DroppedClosed) == 0;
        match self.ended {
            _ if self.lost_lines > 0 => bail!("{} line(s) were never acknowledged", self.lost_lines),
            None | Some(DisconnectReason::Closed(_)) => Ok(()),
            Some(DisconnectReason::ClosedByPeer(0)) if all_sent => Ok(()),
            Some(reason) => bail!("the connection ended: {reason}"),
        }
    }

    fn print_while(&mut self, condition: impl Fn(&Self) -> bool) -> anyhow::Result<()> {
        while self.ended.is_none() && condition(self) {
            self.print(POLL_INTERVAL)?;
        }
        Ok(())
    }

    fn print(&mut self, timeout: Duration) -> anyhow::Result<()> {
        for event in &self.swarm.wait(timeout)? {
            match event {
                Event::Message(message) => {
                    let line = protocols::strip_prefix(self.swarm.protocol(), message.bytes());
                    match self.on_terminal {
                        true => write_as_text(&mut self.output, line)?,
                        false => self.output.write_all(line)?,
                    }
                    self.output.write_all(b"\n")?;
                    self.last_received_at = self.swarm.clock();
                }
                Event::Lost(_) => self.lost_lines += 1,
                Event::Disconnected(_, reason) => self.ended = Some(reason),
                _ => {}
            }
        }
        Ok(self.output.flush()?)
    }
}

/// Escapes control characters other than tabs, and bytes that are not UTF-8.
fn write_as_text(output: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    for chunk in bytes.utf8_chunks() {
        for (index, field) in chunk.valid().split('\t').enumerate() {
            write!(output, "{}{}", if index > 0 { "\t" } else { "" }, escaped(field))?;
        }
        write!(output, "{}", chunk.invalid().escape_ascii())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_terminal_gets_no_control_characters() {
        let mut shown = Vec::new();
        super::write_as_text(&mut shown, b"caf\xc3\xa9\t\x1b[2J\r\xc2\x9b\xe2\x80\xae\xff").unwrap();
        assert_eq!(String::from_utf8(shown).unwrap(), "café\t\\u{1b}[2J\\r\\u{9b}\\u{202e}\\xff");
    }
}
