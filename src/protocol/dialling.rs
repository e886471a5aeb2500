//! What a client's handshake has on every protocol, until it has a session.

use super::wire::Env;
use crate::datagram::Path;
use crate::delivery::{Context, Counter};
use crate::memory::Buffer;
use crate::security::Introduction;
use crate::time::Micros;

pub(crate) struct Dialling {
    /// Encoded credentials, in the game's pool.
    pub credentials: Buffer,
    pub path: Path,
    pub send_at: Micros,
    pub give_up_at: Micros,
}

impl Dialling {
    pub fn new<S>(env: &Env<S>, path: Path, credentials: Buffer) -> Self {
        Self { credentials, path, send_at: env.cx.now, give_up_at: env.cx.now + env.settings.connect_timeout }
    }

    pub fn introduction<'a>(&'a self, cx: &'a Context) -> Introduction<'a> {
        Introduction::decode(cx.uplink.post.payload(&self.credentials)).unwrap_or_default()
    }

    /// The first answer may come from any of the server's addresses, and the others only from that one.
    pub fn check_sender<S>(&self, env: &Env<S>, path: &Path, is_first: bool) -> Result<(), Counter> {
        let is_server =
            path.remote == self.path.remote || is_first && env.settings.candidates.contains(&path.remote);
        is_server.then_some(()).ok_or(Counter::DroppedWrongAddress)
    }

    /// The `spread`, a random number, keeps a crowd that was dropped together from returning together.
    pub fn resend_after(&mut self, now: Micros, interval: Micros, spread: u64) {
        self.send_at = now + interval + spread % (interval / 4);
    }

    pub fn deadline(&self) -> Micros {
        self.send_at.min(self.give_up_at)
    }
}
