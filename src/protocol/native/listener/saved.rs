//! What a listener carries through a hot restart: its clients' slots, and the verdicts that may not have arrived.
//! Other handshakes start again.

use super::Listener;
use super::join::Joined;
use crate::base::Slot;
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter};
use crate::base::time::Micros;
use crate::protocol::connection::Connection;
use crate::protocol::native::wire::handshake::Attempt;

impl Listener {
    pub fn save(&mut self, out: &mut StateWriter, connection: &Connection) {
        let Attempt { client_id, nonce } = self.joined[connection.slot as usize].attempt;
        let unconfirmed = self.verdicts.get(connection.slot).filter(|_| !connection.is_confirmed());
        out.put(unconfirmed.is_some());
        if let Some(unconfirmed) = unconfirmed {
            out.put((client_id, nonce, unconfirmed.token)).counted(&unconfirmed.verdict);
        }
    }

    pub fn restore(&mut self, input: &mut StateReader, connection: &Connection) -> Restored {
        let (slot, client) = (connection.slot, connection.path.remote);
        self.acceptor.slots.restore(slot, client);
        if let Some((client_id, nonce, token)) = input.get()? {
            let attempt = Attempt { client_id, nonce };
            self.joined[slot as usize] = Joined { attempt, cookie_issued_at: 0 };
            self.by_attempt.insert(slot as usize, self.acceptor.admission.hash((client, attempt)));
            self.verdicts.begin(slot, token).verdict =
                input.counted()?.try_into().or(Err(RestoreError::Damaged))?;
        }
        Ok(())
    }

    pub fn finish_restoring(&mut self, now: Micros) {
        self.restored_at = now;
        self.acceptor.slots.finish_restoring();
    }

    /// A client that the game has not answered must start again, so its token is good once more.
    pub fn return_token(&mut self, slot: Slot) {
        if let Some(nonce) = self.verdicts.get(slot).and_then(|unconfirmed| unconfirmed.token.take()) {
            self.acceptor.admission.spent_tokens.remove(nonce);
        }
    }
}
