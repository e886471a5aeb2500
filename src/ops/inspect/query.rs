//! Chooses the connections that a request asks for.

use std::cmp::Reverse;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::base::datagram::canonical;
use crate::base::{ConnectionId, Verdict};
use crate::host::{ConnectionInfo, Monitor};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;

enum Filter {
    All,
    Id(ConnectionId),
    User(u64),
    Ip(IpAddr),
    Address(SocketAddr),
}

/// An id as it displays. That leaves out the shard, which the index implies.
fn parse_id(text: &str) -> Option<ConnectionId> {
    let (index, generation) = text.split_once('.')?;
    Some(ConnectionId::new(index.parse::<u32>().ok()? as usize, 0, generation.parse().ok()?))
}

impl Filter {
    fn parse(text: &str) -> Option<Self> {
        None.or(parse_id(text).map(Self::Id))
            .or(text.parse().ok().map(Self::User))
            .or(text.parse().ok().map(|ip: IpAddr| Self::Ip(ip.to_canonical())))
            .or(text.parse().ok().map(|address| Self::Address(canonical(address))))
    }

    fn matches(&self, connection: &ConnectionInfo) -> bool {
        match *self {
            Self::All => true,
            Self::Id(id) => {
                id.index() == connection.id().index() && id.to_string() == connection.id().to_string()
            }
            Self::User(id) => connection.user_id() == Some(id),
            Self::Ip(ip) => connection.address().ip() == ip,
            Self::Address(address) => connection.address() == address,
        }
    }
}

pub(super) fn by_id<'a>(monitor: &'a Monitor, id: &str) -> Option<ConnectionInfo<'a>> {
    let filter = Filter::Id(parse_id(id)?);
    monitor.connections().find(|connection| filter.matches(connection))
}

pub(super) struct Query {
    filter: Filter,
    limit: usize,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut query = Self { filter: Filter::All, limit: DEFAULT_LIMIT };
        for parameter in text.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("find", value)) => {
                    query.filter = Filter::parse(value)
                        .ok_or("expected a connection id such as 3.0, a user id, or an IP address with or without a port")?
                }
                Some(("limit", value)) => {
                    let limit = value.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
                    query.limit = limit.ok_or(format!("the limit goes from 1 to {MAX_LIMIT}"))?
                }
                _ => return Err("the parameters are find and limit".to_owned()),
            }
        }
        Ok(query)
    }

    /// It never holds more than twice the limit, however many connections there are.
    pub fn worst_first<'a>(&self, monitor: &'a Monitor) -> impl Iterator<Item = ConnectionInfo<'a>> {
        let mut worst: Vec<(Reverse<(bool, u128)>, ConnectionInfo)> = Vec::new();
        let cut = |worst: &mut Vec<(_, _)>| {
            worst.sort_by_key(|&(badness, _)| badness);
            worst.truncate(self.limit);
        };
        for connection in monitor.connections().filter(|connection| self.filter.matches(connection)) {
            worst.push((Reverse(badness(&connection)), connection));
            if worst.len() == 2 * self.limit {
                cut(&mut worst);
            }
        }
        cut(&mut worst);
        worst.into_iter().map(|(_, connection)| connection)
    }
}

/// Whether anything is wrong, and about how much the player lags. Each 1% of loss counts as 10 ms. It goes in
/// steps of that, so that connections which are alike keep their order from one look to the next.
fn badness(connection: &ConnectionInfo) -> (bool, u128) {
    let stats = connection.stats();
    let silence = if stats.verdict() == Verdict::Silent { stats.since_heard() } else { Duration::ZERO };
    let loss = Duration::from_secs_f32(stats.loss() + stats.inbound_loss());
    let lag = stats.rtt() + stats.send_queue_delay() + silence + loss;
    (stats.verdict() != Verdict::Healthy, lag.as_millis() / 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    tickwire_fuzz::target!(fuzz_inspect_queries, |text: &str| {
        assert!(Query::parse(text).into_iter().all(|query| (1..=MAX_LIMIT).contains(&query.limit)));
    });
}
