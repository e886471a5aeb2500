//! The messages between the two processes, and the moment at which the right to send under the keys moves.
//!
//! That moment is when the new process's `Commit` enters the socket. The old process serves on only after it has shut
//! its socket for reading and found no `Commit` there. From then on the kernel refuses to take one.

use std::io;
use std::time::Duration;

use crate::base::Error;
use crate::base::text::escaped;
use crate::host::Descriptor;

/// How long either process waits for the other while the clients are being served.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_REASON: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// From either: why it gives up, as text.
    Refuse,
    /// From the old process: its description and its sockets.
    Offer,
    /// From the new: it has built its shards.
    Ready,
    /// From the old, which has paused.
    State,
    /// From the new. So the old knows that there is room in the socket for a `Refuse`.
    Received,
    Commit,
}

impl Kind {
    /// By their numbers.
    pub const ALL: [Self; 6] =
        [Self::Refuse, Self::Offer, Self::Ready, Self::State, Self::Received, Self::Commit];
}

pub(crate) struct Message {
    pub kind: Kind,
    pub body: Vec<u8>,
    pub descriptors: Vec<Descriptor>,
}

impl From<Kind> for Message {
    fn from(kind: Kind) -> Self {
        Self { kind, body: Vec::new(), descriptors: Vec::new() }
    }
}

/// One end of a Unix stream socket.
pub(crate) trait Channel {
    fn send(&mut self, message: Message, timeout: Duration) -> io::Result<()>;

    /// `None` if the other end has been closed, or this one shut, and nothing is left to read.
    fn receive(&mut self, timeout: Duration) -> io::Result<Option<Message>>;

    /// What has been sent can still be read, but the other end can send no more.
    fn shut_reading(&mut self);
}

fn refuse(channel: &mut impl Channel, error: Error) -> Error {
    let mut reason = match &error {
        Error::Restart(reason) => reason.clone(),
        other => other.to_string(),
    };
    reason.truncate(reason.floor_char_boundary(MAX_REASON));
    // If the other process is gone, there is nobody to tell.
    let _ = channel.send(Message { body: reason.into_bytes(), ..Kind::Refuse.into() }, Duration::ZERO);
    error
}

/// `other` names the other process.
fn unexpected(other: &str, outcome: io::Result<Option<Message>>) -> Error {
    Error::Restart(match outcome {
        Ok(Some(Message { kind: Kind::Refuse, body, .. })) => {
            format!(
                "the {other} process says: {}",
                escaped(String::from_utf8_lossy(&body[..body.len().min(MAX_REASON)]))
            )
        }
        Ok(Some(message)) => format!("the {other} process has sent {:?} out of turn", message.kind),
        Ok(None) => format!("the {other} process has ended"),
        Err(error) if error.kind() == io::ErrorKind::TimedOut => format!("the {other} process took too long"),
        Err(error) => format!("cannot talk to the {other} process: {error}"),
    })
}

fn expect(channel: &mut impl Channel, other: &str, kind: Kind, timeout: Duration) -> Result<Message, Error> {
    match channel.receive(timeout) {
        Ok(Some(message)) if message.kind == kind => Ok(message),
        outcome => Err(unexpected(other, outcome)),
    }
}

/// If the other process has given up, its reason says more than the broken pipe does.
fn send(channel: &mut impl Channel, other: &str, message: Message, timeout: Duration) -> Result<(), Error> {
    channel.send(message, timeout).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => {
            unexpected(other, channel.receive(timeout))
        }
        _ => unexpected(other, Err(error)),
    })
}

/// After any error but that of [`commit`](Self::commit), call [`refuse`](Self::refuse).
pub(crate) struct NewProcess<C>(pub C);

impl<C: Channel> NewProcess<C> {
    pub fn await_offer(&mut self) -> Result<Message, Error> {
        expect(&mut self.0, "old", Kind::Offer, PATIENCE)
    }

    pub fn say_ready(&mut self) -> Result<(), Error> {
        send(&mut self.0, "old", Kind::Ready.into(), PATIENCE)
    }

    pub fn await_state(&mut self) -> Result<Message, Error> {
        let state = expect(&mut self.0, "old", Kind::State, PATIENCE)?;
        send(&mut self.0, "old", Kind::Received.into(), PATIENCE).map(|()| state)
    }

    /// Takes the right to send. An old process that serves on has said so first, so one that has gone without a word
    /// died while it was paused, and its state is as good as ever.
    pub fn commit(&mut self) -> Result<(), Error> {
        match self.0.send(Kind::Commit.into(), PATIENCE).map_err(|_| self.0.receive(PATIENCE)) {
            Ok(()) | Err(Ok(None)) => Ok(()),
            Err(outcome) => Err(unexpected("old", outcome)),
        }
    }

    pub fn refuse(&mut self, error: Error) -> Error {
        refuse(&mut self.0, error)
    }
}

/// After an error before the state is sent, call [`refuse`](Self::refuse).
pub(crate) struct OldProcess<C>(pub C);

impl<C: Channel> OldProcess<C> {
    pub fn offer(&mut self, body: Vec<u8>, descriptors: Vec<Descriptor>) -> Result<(), Error> {
        send(&mut self.0, "new", Message { kind: Kind::Offer, body, descriptors }, PATIENCE)
    }

    pub fn await_ready(&mut self) -> Result<(), Error> {
        expect(&mut self.0, "new", Kind::Ready, PATIENCE).map(drop)
    }

    /// Whatever this returns goes to [`await_commit`](Self::await_commit).
    pub fn send_state(
        &mut self,
        (body, descriptors): (Vec<u8>, Vec<Descriptor>),
        timeout: Duration,
    ) -> Result<(), Error> {
        send(&mut self.0, "new", Message { kind: Kind::State, body, descriptors }, timeout)
    }

    /// `Ok` means that this process must never send again. An error means that the new one never will.
    pub fn await_commit(
        &mut self,
        sent: Result<(), Error>,
        time_left: impl Fn() -> Duration,
    ) -> Result<(), Error> {
        let mut expect = |kind: Kind| expect(&mut self.0, "new", kind, time_left()).map(drop);
        let Err(error) = sent.and_then(|()| expect(Kind::Received)).and_then(|()| expect(Kind::Commit))
        else {
            return Ok(());
        };
        self.0.shut_reading();
        while let Ok(Some(message)) = self.0.receive(Duration::ZERO) {
            if message.kind == Kind::Commit {
                return Ok(());
            }
        }
        Err(self.refuse(error))
    }

    pub fn refuse(&mut self, error: Error) -> Error {
        refuse(&mut self.0, error)
    }
}
