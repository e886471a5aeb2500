//! Finds out whether the address in a token leads to this server.
//!
//! Behind a port mapping, a server cannot tell its outer address from that of another server with
//! the same keys, and a client may lie about which it dialled. So the server sends a challenge to
//! the address, and takes it for its own if the challenge arrives at its own socket.

use std::net::SocketAddr;

use arrayvec::ArrayVec;

use crate::base::time::{Micros, SECOND};

/// Only a matchmaker can name an address, and it names few for one server.
const REMEMBERED: usize = 16;
/// How long a challenge may stay away. It is sent again with each repeat of the client's Join.
const PROBE_TIMEOUT: Micros = SECOND;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    Own,
    /// Send this challenge to the address, and ask again later.
    Unknown(u64),
    Foreign,
}

struct Probe {
    address: SocketAddr,
    challenge: u64,
    began_at: Micros,
    has_returned: bool,
}

/// The oldest probe is first.
#[derive(Default)]
pub(crate) struct OwnAddresses(ArrayVec<Probe, REMEMBERED>);

impl OwnAddresses {
    /// `challenge` is a number that no peer can guess, for a probe that begins now.
    pub fn check(&mut self, address: SocketAddr, now: Micros, challenge: u64) -> Ownership {
        let Some(index) = self.0.iter().position(|probe| probe.address == address) else {
            if self.0.is_full() {
                self.0.remove(self.0.iter().position(|probe| !probe.has_returned).unwrap_or(0));
            }
            self.0.push(Probe { address, challenge, began_at: now, has_returned: false });
            return Ownership::Unknown(challenge);
        };
        match self.0[index] {
            Probe { has_returned: true, .. } => Ownership::Own,
            Probe { began_at, challenge, .. } if now < began_at + PROBE_TIMEOUT => {
                Ownership::Unknown(challenge)
            }
            _ => {
                // The next token gets a new probe, in case the mapping was only late.
                self.0.remove(index);
                Ownership::Foreign
            }
        }
    }

    /// Returns whether the challenge is one of this shard's.
    pub fn on_challenge(&mut self, challenge: u64) -> bool {
        let probe = self.0.iter_mut().find(|probe| probe.challenge == challenge);
        probe.map(|probe| probe.has_returned = true).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_for_many_other_servers_do_not_push_out_an_own_address() {
        let (mut addresses, at) = (OwnAddresses::default(), |port| SocketAddr::from(([192, 0, 2, 1], port)));
        assert_eq!(addresses.check(at(1), 0, 11), Ownership::Unknown(11));
        assert!(!addresses.on_challenge(12) && addresses.on_challenge(11));
        for port in 2..100 {
            assert_eq!(addresses.check(at(port), 0, 0), Ownership::Unknown(0));
        }
        assert_eq!(addresses.check(at(1), 9 * SECOND, 0), Ownership::Own);
        assert_eq!(addresses.check(at(99), 9 * SECOND, 5), Ownership::Foreign);
        assert_eq!(addresses.check(at(99), 9 * SECOND, 5), Ownership::Unknown(5));
    }
}
