//! Makes and checks cookies, and chooses the shard that each one names.

use super::Responder;
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::time::{MILLISECOND, Micros, SECOND};
use crate::protocol::admission::Admission;
use crate::protocol::native::wire::handshake::Cookie;

const LIFETIME: Micros = 10 * SECOND;
/// How long cookies count towards a shard's load, for the clients that have not arrived yet.
const LOAD_TIME: Micros = 250 * MILLISECOND;

pub(super) fn make(admission: &Admission, client: &Responder, shard: u8, issued_at: Micros) -> Cookie {
    let mac = admission.cookie_mac(client.path.remote, (client.attempt, shard, issued_at));
    Cookie { shard, issued_at, mac }
}

/// Whether this server made it lately, for this client and shard.
pub(super) fn is_valid(
    admission: &Admission,
    client: &Responder,
    cookie: &Cookie,
    shard: u8,
    now: Micros,
) -> bool {
    *cookie == make(admission, client, shard, cookie.issued_at)
        && now.saturating_sub(cookie.issued_at) < LIFETIME
}

pub(super) struct Placement {
    shard: u8,
    /// The cookies that have lately named each shard.
    recent: Box<[u32]>,
    recent_until: Micros,
}

impl Placement {
    pub fn new(admission: &Admission, shard: u8, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        Ok(Self { shard, recent: memory.filled(admission.shards(), || 0)?, recent_until: 0 })
    }

    /// A cookie for the shard that has a connection from this address, or else for the least loaded. With XDP
    /// the card picks the queue, so while this shard has room, a client that came by its queue stays here.
    pub fn cookie_for(&mut self, admission: &Admission, client: &Responder, now: Micros) -> Cookie {
        let stays = client.path.next_hop != 0 && admission.free_slots().nth(self.shard.into()) > Some(0);
        let shard = admission.shard_of(client.path.remote).or(stays.then_some(self.shard));
        make(admission, client, shard.unwrap_or_else(|| self.least_loaded(admission, now)), now)
    }

    fn least_loaded(&mut self, admission: &Admission, now: Micros) -> u8 {
        if now >= self.recent_until {
            self.recent.fill(0);
            self.recent_until = now + LOAD_TIME;
        }
        let room = |(shard, free_slots): (usize, u32)| {
            (free_slots > 0, i64::from(free_slots) - i64::from(self.recent[shard]), shard)
        };
        let shard = admission.free_slots().enumerate().map(room).max().map_or(0, |(.., shard)| shard);
        self.recent[shard] = self.recent[shard].saturating_add(1);
        shard as u8
    }
}
