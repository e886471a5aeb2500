//! `tickwire cat`.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, StdoutLock, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use tickwire::{
    ConnectionId, Credentials, Delivery, DisconnectReason, Event, Mode, Pinning, PublicKey, SendError, Swarm,
};

use tickwire_load::dialect;
use tickwire_load::units::duration;

use crate::options::{Wire, read_secret};
use crate::usage;

/// How often to look whether everything has been acknowledged, which is not an event.
const RECHECK: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub struct Args {
    /// The server
    #[arg(value_name = "ADDR")]
    address: String,
    /// unreliable, unreliable-sequenced, reliable, reliable-ordered or reliable-sequenced [default: reliable-ordered, or reliable on radon]
    #[arg(long, value_name = "M")]
    mode: Option<Mode>,
    /// The channel, from 0 to 31
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u8).range(0..32), value_name = "N")]
    channel: u8,
    /// At the end of input, go on printing until nothing has come for this long
    #[arg(long, default_value = "1s", value_parser = duration, value_name = "T")]
    linger: Duration,
    /// Trust only the server with this public key
    #[arg(long, value_name = "KEY")]
    server_key: Option<PublicKey>,
    /// Present the connect token in this file, and trust only the server that it names
    #[arg(long, value_name = "FILE", conflicts_with = "server_key")]
    token: Option<PathBuf>,
    #[command(flatten)]
    wire: Wire,
}

/// Standard input, cut into lines without ever blocking on it.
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

    /// The next line. One that has outgrown `limit` is not read to its end.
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

/// A swarm of one has a network thread, so a slow reader of the output does not time it out.
struct Cat {
    swarm: Swarm,
    connection: ConnectionId,
    output: BufWriter<StdoutLock<'static>>,
    on_terminal: bool,
    heard_at: Duration,
    /// Lines that Radon has run out of resends for.
    given_up: u64,
    ended: Option<DisconnectReason>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let credentials = match &args.token {
        Some(file) => Credentials::token(read_secret(file)?),
        None => args.wire.trust(args.server_key),
    };
    let config = args.wire.config().max_connections(1).pinning(Pinning::Off);
    let protocol = config.wire_protocol();
    let mode = dialect::nearest_mode(protocol, args.mode.unwrap_or(Mode::ReliableOrdered));
    if let Some(wanted) = args.mode.filter(|&wanted| wanted != mode) {
        return Err(usage(format_args!("{protocol} has no {wanted} mode")));
    }
    let (delivery, limit) = (mode.on(args.channel), config.message_size_limit(mode.on(args.channel)));
    let mut swarm = Swarm::new(&args.address, config)?;
    let connection = swarm.connect(&credentials)?;
    let (output, on_terminal) = (BufWriter::new(io::stdout().lock()), io::stdout().is_terminal());
    let mut cat =
        Cat { swarm, connection, output, on_terminal, heard_at: Duration::ZERO, given_up: 0, ended: None };

    cat.print_while(|cat| cat.swarm.connections().is_empty())?;
    if let (Some(reason), 0) = (cat.ended, cat.swarm.counters().get(tickwire::Counter::Connects)) {
        bail!("cannot connect to {}: {reason}", args.address);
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
        let (mut lines, prefix) = (Lines::default(), dialect::prefix(self.swarm.protocol()));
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
                Err(SendError::Full | SendError::NotConnected) => self.print(RECHECK)?,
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
        // Asking for the descriptor has every later poll arm it.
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
        self.heard_at = self.swarm.clock();
        self.print_while(|cat| cat.swarm.clock() < cat.heard_at + linger)?;
        self.swarm.close(self.connection, 0);
        self.print_while(|_| true)?;
        let all_sent = !interrupted && self.swarm.counters().get(tickwire::Counter::DroppedClosed) == 0;
        match self.ended {
            _ if self.given_up > 0 => bail!("{} line(s) were never acknowledged", self.given_up),
            None | Some(DisconnectReason::Closed(_)) => Ok(()),
            Some(DisconnectReason::ClosedByPeer(0)) if all_sent => Ok(()),
            Some(reason) => bail!("the connection ended: {reason}"),
        }
    }

    fn print_while(&mut self, goes_on: impl Fn(&Self) -> bool) -> anyhow::Result<()> {
        while self.ended.is_none() && goes_on(self) {
            self.print(RECHECK)?;
        }
        Ok(())
    }

    fn print(&mut self, timeout: Duration) -> anyhow::Result<()> {
        for event in &self.swarm.wait(timeout)? {
            match event {
                Event::Message(message) => {
                    let line = dialect::strip(self.swarm.protocol(), message.bytes());
                    match self.on_terminal {
                        true => write_as_text(&mut self.output, line)?,
                        false => self.output.write_all(line)?,
                    }
                    self.output.write_all(b"\n")?;
                    self.heard_at = self.swarm.clock();
                }
                Event::Lost(_) => self.given_up += 1,
                Event::Disconnected(_, reason) => self.ended = Some(reason),
                _ => {}
            }
        }
        Ok(self.output.flush()?)
    }
}

/// Escapes whatever a terminal would take for a command.
fn write_as_text(output: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character.is_control() && character != '\t' {
                true => write!(output, "{}", character.escape_default())?,
                false => write!(output, "{character}")?,
            }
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
        super::write_as_text(&mut shown, b"caf\xc3\xa9\t\x1b[2J\r\xc2\x9b\xff").unwrap();
        assert_eq!(String::from_utf8(shown).unwrap(), "café\t\\u{1b}[2J\\r\\u{9b}\\xff");
    }
}
