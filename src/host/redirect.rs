//! Moves a client to another server.

use std::net::SocketAddr;

use super::Host;
use super::connections::{ConnectionState, Presence};
use crate::base::{ConnectionId, Protocol, SendError, Slot};
use crate::queues::{Command, EventKind, OtherServer, Payload};
use crate::security::{Credentials, CredentialsError};

impl Host {
    /// Moves a client to the server at `address`, without a gap in its game. An address such as `0.0.0.0:7778`
    /// means that port of the machine that the client is connected to.
    ///
    /// `token` is a [`ConnectToken`](crate::ConnectToken) for the new server, its [`PublicKey`](crate::PublicKey), or
    /// any [`Credentials`]. `data`, of up to 128 bytes, is the client's [`hello`](crate::Peer::hello) there, and the
    /// client's game sees it too.
    ///
    /// Go on sending meanwhile. The client connects to the new server first, then each side finishes its reliable
    /// messages here, and the connection ends as [`Redirected`](crate::DisconnectReason::Redirected). For about its
    /// last round trip, `send` takes only unreliable messages. If the new server refuses or is silent, both games get
    /// [`Event::RedirectFailed`](crate::Event::RedirectFailed), and the connection goes on.
    pub fn redirect(
        &mut self,
        connection: ConnectionId,
        address: SocketAddr,
        token: impl Into<Credentials>,
        data: &[u8],
    ) -> Result<(), SendError> {
        if self.protocol() != Protocol::Native {
            return Err(SendError::Unsupported("redirects"));
        } else if self.table.dials() {
            return Err(SendError::Unsupported("redirects of a server by its client"));
        }
        let server = OtherServer::new(address).ok_or(SendError::Unsupported("servers on port 0"))?;
        let encoded =
            token.into().hello(data).encode(self.config.is_encrypted(), true).map_err(
                |error| match error {
                    CredentialsError::LongHello(size) => {
                        SendError::TooLarge { size, limit: Credentials::MAX_HELLO }
                    }
                    _ => SendError::Unsupported("keys or tokens without encryption"),
                },
            )?;
        let entry = self.table.movable(connection)?;
        let command = |slot: Slot, credentials: Payload| Command::Redirect { slot, server, credentials };
        self.senders[connection.shard()]
            .send_credentials((connection, &mut entry.queued), (&encoded, true), command)
            .ok_or(SendError::Full)?;
        entry.presence = Presence::Redirecting;
        Ok(())
    }

    /// Tells the shards that the game has sent its last reliable message to each client that this batch
    /// has found ready to leave.
    #[cold]
    pub(super) fn release_redirected(&mut self) {
        for receiver in self.receivers.iter() {
            for record in receiver.batch().filter(|record| matches!(record.kind, EventKind::RedirectAccepted))
            {
                let connection = receiver.connection(record);
                if let Ok(entry) = self.table.open(connection) {
                    entry.state = ConnectionState::Redirected;
                }
                self.senders[connection.shard()].close(connection, 0);
            }
        }
    }
}
