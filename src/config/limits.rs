//! Limits and accounting rules that the game's side, the shard and validation must agree on.

use crate::base::memory::PAGE;

/// A datagram names its shard in one byte, and 255 stands for any shard.
pub(crate) const MAX_SHARDS: usize = 255;
/// A connection id on the wire has 24 bits for the slot and its generation, which needs at least four.
pub(crate) const MAX_SLOTS: usize = 1 << 20;
pub(crate) const MAX_TOKEN_KEYS: usize = 4;
/// With this much, the answer to a ping still fits [`MIN_DATAGRAM`].
pub(crate) const MAX_PING_REPLY: usize = 512;
pub(crate) const MAX_RECEIVE_WINDOW: u32 = 1 << 28;
pub(crate) const MAX_RESERVE: usize = 1 << 20;
/// The most that a pool can be set to. An account counts its bytes in 32 bits.
pub(crate) const MAX_POOL: usize = 1 << 30;

/// What every IPv4 path carries: 576 bytes less the IP and UDP headers.
pub(crate) const MIN_DATAGRAM: usize = 548;
/// What every IPv6 path carries: 1,280 bytes less the IP and UDP headers.
pub(crate) const MIN_DATAGRAM_V6: u16 = 1232;
/// The longest handshake packet. Only a long token, a long hello and many channel settings together
/// make one longer than [`MIN_DATAGRAM`].
pub(crate) const MAX_HANDSHAKE: usize = MIN_DATAGRAM_V6 as usize;
/// What is left of that for the channels' limits.
pub(crate) const MAX_CHANNEL_TABLE: usize = 662;
/// What a 9,000-byte jumbo frame carries.
pub(crate) const MAX_DATAGRAM: usize = 8972;
/// The IP and UDP headers together.
pub(crate) const IPV4_HEADERS: u16 = 28;
pub(crate) const IPV6_HEADERS: u16 = 48;

/// A larger reliable message is offered first, and sent once the receiver has reserved its buffer.
pub(crate) const OFFER_THRESHOLD: usize = 64 * 1024;
/// The end of a large pool, which is kept for messages of up to half this size so that they pass larger ones.
pub(crate) const LARGE_POOL_RESERVE: usize = 4 * OFFER_THRESHOLD;
/// Fragments start on multiples of this, so that a small bitmap says which have arrived.
pub(crate) const FRAGMENT_UNIT: usize = 16;
/// What each message costs in credit beside its bytes, so that empty ones are not free.
pub(crate) const MESSAGE_OVERHEAD: usize = 64;

/// The least that an outgoing message takes of a reserve. Its records take about as much memory as that.
pub(crate) const RESERVE_PER_MESSAGE: usize = 512;

/// The buffer that a split message of `total` bytes needs: its bytes, and the bitmap of its fragments.
pub(crate) fn reassembly_size(total: usize) -> usize {
    total + total.div_ceil(FRAGMENT_UNIT).div_ceil(8)
}

/// The smallest large pool that can receive a message of `size` bytes.
pub(crate) fn min_large_pool(size: usize) -> usize {
    reassembly_size(size).next_multiple_of(PAGE) + LARGE_POOL_RESERVE
}

/// The credit that a reliable message uses. An offered message's bytes are granted separately.
pub(crate) fn credit_cost(len: usize) -> u32 {
    (MESSAGE_OVERHEAD + if len > OFFER_THRESHOLD { 0 } else { len }) as u32
}

/// The rule of every surplus: whether a connection may have `borrowed` of `total`, when that leaves `left`.
///
/// The first three quarters are for any connection, which may hold four times what it leaves of them, so
/// that each new borrower finds some. The last quarter is only for small amounts, and not for connections
/// whose queues are standing. So however many of those there are, the others can still exceed their reserves.
#[inline]
pub(crate) fn may_borrow(
    borrowed: usize,
    left: usize,
    total: usize,
    is_backed_up: impl FnOnce() -> bool,
) -> bool {
    borrowed <= 4 * left.saturating_sub(total / 4)
        || borrowed <= left.saturating_sub(total / 16) / 16 && !is_backed_up()
}
