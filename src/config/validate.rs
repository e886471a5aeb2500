//! Finds the setting that makes a configuration impossible.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::limits::{
    MAX_CHANNEL_TABLE, MAX_DATAGRAM, MAX_POOL, MAX_RECEIVE_WINDOW, MAX_RESERVE, MAX_SHARDS, MAX_SLOTS,
    MAX_TOKEN_KEYS, MIN_DATAGRAM, min_large_pool,
};
use super::{Channel, ChannelLimits, Config, IoBackend, Limit, Pinning};
use crate::base::time::{MILLISECOND, Micros, SECOND};
use crate::base::{Error, Protocol};
use crate::security::Security;

const DAY: Micros = 86_400 * SECOND;

pub(super) fn within<T: PartialOrd + Display>(
    setting: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), Error> {
    require(
        range.contains(&value),
        setting,
        format_args!("{value} is not from {} to {}", range.start(), range.end()),
    )
}

pub(super) fn span_within(
    setting: &'static str,
    span: Micros,
    range: RangeInclusive<Micros>,
) -> Result<(), Error> {
    let shown = Duration::from_micros;
    let (start, end) = (shown(*range.start()), shown(*range.end()));
    require(
        range.contains(&span),
        setting,
        format_args!("{:?} is not from {start:?} to {end:?}", shown(span)),
    )
}

pub(super) fn require(holds: bool, setting: &'static str, problem: impl Display) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::config(setting, problem.to_string())) }
}

impl Config {
    /// Checks the settings as starting a host would, without touching the system.
    pub fn validate(&self) -> Result<(), Error> {
        self.validate_threads()?;
        self.validate_channels()?;
        self.validate_memory()?;
        self.validate_link()?;
        self.validate_protocol()?;
        self.validate_admission()
    }

    fn validate_threads(&self) -> Result<(), Error> {
        within("shards", self.shards, 1..=MAX_SHARDS)?;
        within("workers", self.workers, 1..=64)?;
        let range = self.shards..=self.shards * MAX_SLOTS;
        let problem = format!(
            "{} is not from 1 to {MAX_SLOTS} for each of {} shard(s)",
            self.max_connections, self.shards
        );
        require(range.contains(&self.max_connections), "max_connections", problem)?;
        if let Pinning::Cores(cores) = &self.pinning {
            require(
                cores.len() == self.shards,
                "pinning",
                format!("{} core(s) for {} shard(s)", cores.len(), self.shards),
            )?;
        }
        let is_name =
            |name: &String| (1..16).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic());
        require(
            self.interface.iter().all(is_name),
            "interface",
            "a name has 1 to 15 letters, digits or signs",
        )?;
        require(
            self.io != IoBackend::Xdp || self.interface.is_some(),
            "io",
            "xdp needs an `interface`, such as eth0",
        )?;
        within("socket_buffer", self.socket_buffer, 1..=1 << 30)?;
        span_within("batch_window", self.batch_window, 0..=20 * MILLISECOND)
    }

    fn validate_channels(&self) -> Result<(), Error> {
        within("channel", self.no_such_channel.unwrap_or(0), 0..=31)?;
        within("max_message_size", self.rules.largest(), 0..=Channel::MAX_MESSAGE_SIZE)?;
        let table: usize =
            self.rules.channel_limits().chunk_by(ChannelLimits::eq).map(|run| run[0].encoded_len()).sum();
        require(
            table <= MAX_CHANNEL_TABLE || self.wire.protocol != Protocol::Native,
            "max_message_size",
            "so many different limits of 2 MiB or more do not fit a handshake; give neighbouring channels the same",
        )?;
        self.rules.channels.iter().try_for_each(|channel| within("weight", channel.weight, 1..=u8::MAX))
    }

    /// The default sizes follow from the other settings, and are always valid.
    fn validate_memory(&self) -> Result<(), Error> {
        if let Some(messages) = self.max_queued_messages {
            within("max_queued_messages", messages, 64..=1 << 24)?;
        }
        if let Some(bytes) = self.small_pool {
            within("small_message_pool", bytes, 64 << 10..=MAX_POOL)?;
        }
        if let Some(bytes) = self.large_pool {
            let least = min_large_pool(self.rules.largest().max(self.rules.largest_reassembly()));
            let most = MAX_POOL;
            let problem = format!("the largest allowed message needs it to be from {least} to {most} bytes");
            require((least..=most).contains(&bytes), "large_message_pool", problem)?;
        }
        if let Some(bytes) = self.reserve {
            within("connection_reserve", bytes, 0..=MAX_RESERVE)?;
            let (slots, most) =
                (self.slots(0), self.small_pool.map_or(MAX_POOL.saturating_mul(16), |pool| pool / 2));
            let problem = format!(
                "the reserves of a shard's {slots} connections may take {most} bytes together; see `small_message_pool`"
            );
            require(slots.saturating_mul(bytes) <= most, "connection_reserve", problem)?;
        }
        within("send_queue_limit", self.send_queue_limit, 1..=1 << 30)?;
        within("receive_window", self.rules.receive_window, 1024..=MAX_RECEIVE_WINDOW)
    }

    fn validate_link(&self) -> Result<(), Error> {
        let (wire, rules, quality) = (&self.wire, &self.rules, &self.rules.quality);
        let spans = [
            ("timeout", wire.timeout),
            ("connect_timeout", wire.connect_timeout),
            ("close_timeout", wire.close_timeout),
            ("stall_timeout", rules.stall_timeout),
            ("unreliable_expiry", rules.unreliable_expiry),
            ("tick_interval", rules.tick),
            ("bad_rtt", quality.bad_rtt),
            ("probation", quality.probation),
        ];
        spans.into_iter().try_for_each(|(setting, span)| span_within(setting, span, MILLISECOND..=DAY))?;
        if let Some(silence) = wire.keep_alive {
            let fits = (MILLISECOND..wire.timeout).contains(&silence);
            require(fits, "keep_alive", "it must be at least 1ms, and shorter than `timeout`")?;
        }
        span_within("penalty", quality.first_penalty, quality.min_penalty..=quality.max_penalty)?;
        within("bad_send_rate", quality.bad_rate, 1..=quality.good_rate)?;
        within("max_send_rate", rules.max_send_rate.unwrap_or(1), 1..=u64::MAX)?;
        within("link_mtu", wire.link_mtu, 1280..=9000)?;
        within(
            "pin_datagram_size",
            wire.pinned_datagram.map_or(MIN_DATAGRAM, usize::from),
            MIN_DATAGRAM..=MAX_DATAGRAM,
        )
    }

    fn validate_admission(&self) -> Result<(), Error> {
        let rules = self.admission_rules();
        let keys = rules.token_keys.len();
        let fits = (usize::from(rules.requires_token)..=MAX_TOKEN_KEYS).contains(&keys);
        require(fits, "require_tokens", format!("it takes from 1 to {MAX_TOKEN_KEYS} keys, not {keys}"))?;
        let exposed = self.wire.security == Security::Checksum && (keys > 0 || self.server_key.is_some());
        require(!exposed, "security", "tokens and server keys need encryption")?;
        let limits = [
            ("max_connections_per_source", rules.connections_per_source),
            ("max_handshakes_per_source", rules.handshakes_per_source),
            ("max_packet_rate", self.wire.packet_rate),
        ];
        for (setting, Limit::Default(limit) | Limit::Chosen(limit)) in limits {
            within(setting, limit, 1..=u32::MAX)?;
        }
        within("max_spent_tokens", rules.spent_tokens, 1..=1 << 30)?;
        within("handshakes_per_pass", rules.handshakes_per_pass, 1..=256)?;
        within("max_blocked", rules.block_list, 0..=1 << 24)
    }
}
