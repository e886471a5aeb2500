//! One shard's checks on who is asking: the block list, the rate per source, and tokens.

use std::net::{IpAddr, SocketAddr};

use arrayvec::ArrayVec;

use super::shared::Admission;
use crate::base::DenyReason;
use crate::base::memory::{HashIndex, OutOfMemory, Preallocator};
use crate::base::time::{Micros, SECOND};
use crate::config::limits::{MAX_PING_REPLY, MAX_TOKEN_KEYS};
use crate::protocol::rate_limiter::RateLimiter;
use crate::queues::Policy;
use crate::security::{IpPrefix, MAX_TOKEN, SealedToken, TokenKey};

/// Sources that collide here share a handshake rate.
const RATE_CELLS: usize = 4096;

/// An authentic token for this server's key. Its address and its use have yet to be checked.
pub(crate) struct ValidToken {
    pub address: SocketAddr,
    pub nonce: [u8; 12],
    pub expires_at: u64,
    /// The user id and the user data.
    pub contents: ArrayVec<u8, MAX_TOKEN>,
}

pub(crate) struct AdmissionFilter {
    pub admitting: bool,
    pub ping_reply: ArrayVec<u8, MAX_PING_REPLY>,
    token_keys: [Option<TokenKey>; MAX_TOKEN_KEYS],
    blocked: Box<[Option<IpPrefix>]>,
    blocked_index: HashIndex,
    /// How many blocked networks have each prefix length, so that only those lengths are looked up.
    prefix_counts: [u32; 129],
    blocked_count: usize,
    rates: Box<[RateLimiter]>,
}

impl AdmissionFilter {
    pub fn new(
        admission: &Admission,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let rules = &admission.rules;
        Ok(Self {
            admitting: true,
            ping_reply: rules.ping_reply.iter().copied().take(MAX_PING_REPLY).collect(),
            token_keys: std::array::from_fn(|position| rules.token_keys.get(position).cloned()),
            blocked: memory.filled(rules.block_list, || None)?,
            blocked_index: HashIndex::new(rules.block_list, hash_secret, memory)?,
            prefix_counts: [0; _],
            blocked_count: 0,
            rates: memory.filled(RATE_CELLS, RateLimiter::default)?,
        })
    }

    pub fn apply(&mut self, admission: &Admission, policy: Policy) {
        match policy {
            Policy::Admitting(admitting) => self.admitting = admitting,
            Policy::TokenKey { position, secret } => {
                self.token_keys[usize::from(position)] = secret.map(TokenKey::from_bytes)
            }
            Policy::PingReply { offset, len, bytes } => {
                self.ping_reply.truncate(offset.into());
                self.ping_reply.extend(bytes.into_iter().take(len.into()));
            }
            Policy::Block { position, prefix } => {
                let position = position as usize;
                if let Some(old) = std::mem::replace(&mut self.blocked[position], prefix) {
                    self.blocked_index.remove(position);
                    self.prefix_counts[usize::from(old.bits())] -= 1;
                    self.blocked_count -= 1;
                }
                if let Some(new) = prefix {
                    self.blocked_index.insert(position, admission.hash(new));
                    self.prefix_counts[usize::from(new.bits())] += 1;
                    self.blocked_count += 1;
                }
            }
        }
    }

    pub fn blocks(&self, admission: &Admission, ip: IpAddr) -> bool {
        let is_blocked = |prefix: IpPrefix| {
            self.blocked_index
                .find(admission.hash(prefix))
                .is_some_and(|position| self.blocked[position] == Some(prefix))
        };
        let mut lengths = (0..=128).filter(|&bits| self.prefix_counts[usize::from(bits)] > 0);
        self.blocked_count > 0 && lengths.any(|bits| is_blocked(IpPrefix::around(ip, bits)))
    }

    pub fn within_rate(&mut self, admission: &Admission, ip: IpAddr, now: Micros) -> bool {
        admission.rules.handshakes_per_source.on(ip).is_none_or(|rate| {
            self.rates[admission.hash(IpPrefix::from(ip)) as usize % RATE_CELLS].admit(now, rate, SECOND)
        })
    }

    /// `Ok(None)` if there is no token and none is needed.
    pub fn check_token(
        &self,
        admission: &Admission,
        token: &[u8],
        unix_time: u64,
    ) -> Result<Option<ValidToken>, DenyReason> {
        let rules = &admission.rules;
        if token.is_empty() {
            return if rules.requires_token { Err(DenyReason::TokenRequired) } else { Ok(None) };
        }
        let token = SealedToken::parse(token).ok_or(DenyReason::TokenInvalid)?;
        let contents = self
            .token_keys
            .iter()
            .flatten()
            .find_map(|key| token.open(key))
            .ok_or(DenyReason::TokenInvalid)?;
        if token.server_key != admission.key.public_key() {
            return Err(DenyReason::TokenForeign);
        } else if unix_time >= token.expires_at {
            return Err(DenyReason::TokenExpired);
        } else if admission.instance.is_some_and(|instance| token.issued_at < instance.started_at) {
            return Err(DenyReason::TokenStale);
        }
        Ok(Some(ValidToken {
            address: token.address,
            nonce: token.nonce,
            expires_at: token.expires_at,
            contents,
        }))
    }
}
