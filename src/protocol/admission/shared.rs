//! The little that a server's shards share: what admission needs, as atomics.

use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use siphasher::sip::{SipHasher13, SipHasher24};

use super::spent_tokens::SpentTokens;
use crate::base::memory::{OutOfMemory, Padded, Preallocator};
use crate::config::AdmissionRules;
use crate::security::{IpPrefix, ResetKey, ResetToken, ServerKey, to_ipv6};

const HINT_BUCKET: usize = 4;

/// What tells a server from others that have, or have had, the same key.
#[derive(Clone, Copy)]
pub(crate) struct Instance {
    /// What it is bound to, which may be a wildcard.
    pub address: SocketAddr,
    /// When it got that address, in microseconds since 1970.
    pub started_at: u64,
}

/// The count that an IPv4 address or an IPv6 /64 has.
#[derive(Clone, Copy, Default)]
pub(crate) struct Source(u32);

pub(crate) struct Admission {
    pub rules: AdmissionRules,
    pub key: ServerKey,
    /// `None` if the key was made at this start, so that a token which names it is for nobody else.
    pub instance: Option<Instance>,
    reset_key: ResetKey,
    cookie_secret: [u8; 16],
    pub hash_secret: [u8; 16],
    /// For each shard, how many more connections it takes.
    free_slots: Box<[Padded<AtomicU32>]>,
    /// Connections by the hash of their source. Sources that collide share a limit.
    sources: Box<[AtomicU32]>,
    pub spent_tokens: SpentTokens,
    /// An address's fingerprint in the high three bytes of each entry, and its shard in the low.
    shard_hints: Box<[AtomicU32]>,
}

impl Admission {
    /// `slots` has each shard's number of connections.
    pub fn new(
        rules: AdmissionRules,
        (key, instance): (ServerKey, Option<Instance>),
        [cookie_secret, hash_secret]: [[u8; 16]; 2],
        slots: &[usize],
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let total: usize = slots.iter().sum();
        let tokens = if rules.token_keys.is_empty() { 0 } else { rules.spent_tokens };
        let shard_hints = if slots.len() > 1 { 4 * total } else { 0 };
        Ok(Self {
            free_slots: slots.iter().map(|&slots| Padded(AtomicU32::new(slots as u32))).collect(),
            sources: memory.filled((4 * total).max(4096), AtomicU32::default)?,
            spent_tokens: SpentTokens::new(tokens, hash_secret, memory)?,
            shard_hints: memory.filled(shard_hints.next_multiple_of(HINT_BUCKET), AtomicU32::default)?,
            reset_key: ResetKey::of(&key),
            rules,
            key,
            instance,
            cookie_secret,
            hash_secret,
        })
    }

    /// The keyed hash of anything that a peer chooses.
    pub fn hash(&self, value: impl Hash) -> u64 {
        let mut hasher = SipHasher13::new_with_key(&self.hash_secret);
        value.hash(&mut hasher);
        hasher.finish()
    }

    pub fn cookie_mac(&self, client: SocketAddr, contents: impl Hash) -> u64 {
        let mut hasher = SipHasher24::new_with_key(&self.cookie_secret);
        // As plain numbers, whose hashing no release of Rust will change under the recorded exchanges.
        (to_ipv6(client.ip()).to_bits(), client.port(), contents).hash(&mut hasher);
        hasher.finish()
    }

    /// `local` is where the client's datagram arrived. A server with a key of its own needs no address to
    /// tell it from others.
    pub fn reset_token(&self, local: Option<IpAddr>, connection_id: u128) -> ResetToken {
        let bound = |Instance { address, .. }: Instance| {
            SocketAddr::new(local.unwrap_or(address.ip()), address.port())
        };
        let address = self.rules.public_address.or(self.instance.map(bound));
        self.reset_key.token(address.unwrap_or((Ipv6Addr::UNSPECIFIED, 0).into()), connection_id)
    }

    pub fn shards(&self) -> usize {
        self.free_slots.len()
    }

    pub fn free_slots(&self) -> impl Iterator<Item = u32> {
        self.free_slots.iter().map(|free_slots| free_slots.0.load(Relaxed))
    }

    pub fn set_free_slots(&self, shard: u8, free_slots: usize) {
        self.free_slots[usize::from(shard)].0.store(free_slots as u32, Relaxed);
    }

    pub fn source_of(&self, client: SocketAddr) -> Source {
        Source((self.hash(IpPrefix::from(client.ip())) % self.sources.len() as u64) as u32)
    }

    fn source(&self, client: SocketAddr) -> &AtomicU32 {
        &self.sources[self.source_of(client).0 as usize]
    }

    fn source_limit(&self, client: SocketAddr) -> u32 {
        self.rules.connections_per_source.on(client.ip()).unwrap_or(u32::MAX)
    }

    pub fn is_source_full(&self, client: SocketAddr) -> bool {
        self.source(client).load(Relaxed) >= self.source_limit(client)
    }

    /// Counts a connection against its source, unless that has reached its limit.
    pub fn enter_source(&self, client: SocketAddr) -> bool {
        let limit = self.source_limit(client);
        self.source(client)
            .fetch_update(Relaxed, Relaxed, |count| (count < limit).then_some(count + 1))
            .is_ok()
    }

    pub fn count_source(&self, client: SocketAddr) {
        self.source(client).fetch_add(1, Relaxed);
    }

    pub fn leave_source(&self, source: Source) {
        self.sources[source.0 as usize].fetch_sub(1, Relaxed);
    }

    /// Whether a token's address is this server's, if that is known without a probe. `local` is where
    /// the client's datagram arrived.
    pub fn has_address(&self, named: SocketAddr, local: Option<IpAddr>) -> Option<bool> {
        // A token has no room for an IPv6 scope.
        let is_named = |ip: IpAddr, port: u16| (ip, port) == (named.ip(), named.port());
        match (self.rules.public_address, self.instance) {
            (Some(public), _) => Some(is_named(public.ip(), public.port())),
            (None, Some(Instance { address, .. })) => {
                is_named(local.unwrap_or(address.ip()), address.port()).then_some(true)
            }
            (None, None) => Some(true),
        }
    }

    fn hint_entries(&self, client: SocketAddr) -> (&[AtomicU32], u32) {
        let hash = self.hash(client);
        let start = (hash as u32 as usize).checked_rem(self.shard_hints.len() / HINT_BUCKET).unwrap_or(0)
            * HINT_BUCKET;
        let entries = self.shard_hints.get(start..start + HINT_BUCKET).unwrap_or_default();
        (entries, ((hash >> 32) as u32 | 0x100) & !0xFF)
    }

    /// The shard that probably has a connection from this address, which a new one should replace.
    pub fn shard_of(&self, client: SocketAddr) -> Option<u8> {
        let (entries, fingerprint) = self.hint_entries(client);
        entries
            .iter()
            .map(|entry| entry.load(Relaxed))
            .find(|entry| entry & !0xFF == fingerprint)
            .map(|entry| entry as u8)
    }

    /// It is only a hint: without it, the old connection times out instead of being replaced.
    pub fn set_shard_hint(&self, client: SocketAddr, shard: u8, present: bool) {
        let (entries, fingerprint) = self.hint_entries(client);
        let entry = fingerprint | u32::from(shard);
        let (old, new) = if present { (0, entry) } else { (entry, 0) };
        entries.iter().any(|cell| cell.compare_exchange(old, new, Relaxed, Relaxed).is_ok());
    }
}
