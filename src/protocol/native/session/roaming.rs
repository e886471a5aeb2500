//! Follows a client to a new address, once it has shown that it receives there.
//!
//! Until then, packets from that address are not even marked as seen. So someone who copies a
//! packet and gets it here first neither moves the connection nor displaces the original.

use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;

use siphasher::sip::SipHasher24;

use super::Session;
use crate::base::Counter;
use crate::base::datagram::{Outbox, Path};
use crate::base::time::{MILLISECOND, Micros};
use crate::delivery::{Mtu, PacketSet};
use crate::protocol::native::EndpointState;
use crate::protocol::native::wire::frame::{self, Control, Frame, Parser};

/// The least time between two challenges, each of which is no larger than the packet that caused it
/// plus nine bytes.
const CHALLENGE_INTERVAL: Micros = 25 * MILLISECOND;

#[derive(Default)]
pub(super) struct Roaming {
    /// A challenge is the hash of its path under this, so no path needs to be kept. Each move takes a new one.
    secret: Option<NonZeroU64>,
    next_challenge_at: Micros,
    /// The newest packet that has caused a challenge. A replay of it causes no other.
    newest_challenged: u64,
}

impl Roaming {
    fn challenge_for(&self, path: &Path) -> Option<u64> {
        let mut hasher = SipHasher24::new_with_keys(self.secret?.get(), 0);
        (path.remote, path.local, path.socket).hash(&mut hasher);
        Some(hasher.finish())
    }
}

impl Session {
    /// An authenticated packet has come by another path. Returns whether that path is now the connection's.
    pub(super) fn on_other_path(
        &mut self,
        state: &mut EndpointState,
        (path, outbox): (&Path, &mut Outbox),
        number: u64,
        frames: &[u8],
    ) -> bool {
        let roaming = &mut self.roaming;
        if roaming.challenge_for(path).is_some_and(|token| has_response(frames, token)) {
            self.migrate(state, path);
            return true;
        }
        let is_newest = number > self.received.newest_seen().max(roaming.newest_challenged);
        if is_newest
            && self.peer_frames.has(frame::PATH_CHALLENGE)
            && state.cx.now >= roaming.next_challenge_at
        {
            roaming.secret = roaming.secret.or_else(|| NonZeroU64::new(state.entropy.u64()?));
            (roaming.newest_challenged, roaming.next_challenge_at) =
                (number, state.cx.now + CHALLENGE_INTERVAL);
            if let Some(token) = roaming.challenge_for(path) {
                // If the outbox is full, the next packet from that path causes another.
                self.send_one(state, (outbox, path), |session, cx, datagram| {
                    session.write_lone(cx, datagram, Some(Control::PathChallenge(token)))
                });
            }
        }
        false
    }

    fn migrate(&mut self, state: &mut EndpointState, path: &Path) {
        // A new port on the same address is a NAT's doing, and the route is the same.
        if path.remote.ip() != self.connection.path.remote.ip() {
            self.connection.recovery.on_new_path(Mtu::for_peer(
                &state.config,
                path.remote,
                self.peer_largest_datagram,
            ));
        }
        self.connection.has_moved |= path.remote != self.connection.path.remote;
        (self.connection.path, self.roaming.secret, self.keep_alive.ping_due) = (*path, None, true);
        state.cx.stats.directory.set_address(self.connection.slot, path.remote);
        state.cx.count(Counter::Moves);
    }
}

fn has_response(frames: &[u8], token: u64) -> bool {
    let (mut parser, mut ignored) = (Parser::new(frames), PacketSet::default());
    std::iter::from_fn(|| parser.frame(&mut ignored))
        .any(|frame| frame == Frame::Control(Control::PathResponse(token)))
}
