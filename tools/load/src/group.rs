//! Clients that behave alike.

use std::rc::Rc;
use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{Config, Credentials};

use crate::bot::Bot;
use crate::error::Error;
use crate::session::{SessionBot, UserBot};

/// Clients that run one kind of bot, on a swarm of their own.
#[derive(Clone)]
#[must_use]
pub struct Group {
    pub(crate) name: String,
    pub(crate) make_bot: Rc<dyn Fn() -> Box<dyn SessionBot>>,
    pub(crate) share: u32,
    pub(crate) session: Option<Duration>,
    /// Towards the server, and towards the client.
    pub(crate) link: Option<(Link, Link)>,
    pub(crate) credentials: Option<Rc<MakeCredentials>>,
    /// The count and the size of the messages that a client has in flight on each stream, if known.
    pub(crate) in_flight: Vec<(usize, usize)>,
    /// Whether its bots are known to send nothing.
    pub(crate) is_idle: bool,
}

/// Makes a client's credentials from its number.
pub(crate) type MakeCredentials = dyn Fn(usize) -> Result<Credentials, Error>;

impl std::fmt::Debug for Group {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Group").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Group {
    /// `make_bot` is called for each connection.
    pub fn new<B: Bot + 'static>(name: impl Into<String>, make_bot: impl Fn() -> B + 'static) -> Self {
        let make_bot = Rc::new(move || Box::new(UserBot(make_bot())) as Box<dyn SessionBot>);
        Self {
            name: name.into(),
            make_bot,
            share: 1,
            session: None,
            link: None,
            credentials: None,
            in_flight: Vec::new(),
            is_idle: false,
        }
    }

    /// The groups divide the clients in proportion to their shares. Default: 1.
    pub fn share(self, share: u32) -> Self {
        Self { share, ..self }
    }

    /// Makes each client disconnect after this long and connect again. A dropped client reconnects too.
    pub fn session(self, length: Duration) -> Self {
        Self { session: Some(length), ..self }
    }

    /// Gives each client a bad link of its own, both ways. That takes a file descriptor for each.
    pub fn link(self, link: Link) -> Self {
        self.links(link.clone(), link)
    }

    /// As [`link`](Self::link), with one for each direction.
    pub fn links(self, to_server: Link, to_client: Link) -> Self {
        Self { link: Some((to_server, to_client)), ..self }
    }

    /// Makes each connection's credentials from its client's number, in place of the test's.
    pub fn credentials(self, make: impl Fn(usize) -> Result<Credentials, Error> + 'static) -> Self {
        Self { credentials: Some(Rc::new(make)), ..self }
    }

    /// Whether its bots are known to send messages that take several datagrams.
    pub(crate) fn has_large_messages(&self) -> bool {
        self.in_flight.iter().any(|&(_, size)| size > 4096)
    }

    /// Sizes the swarm's queues and pools for twice the messages in flight, so that the generator is not
    /// the bottleneck.
    pub(crate) fn size_pools(&self, config: Config, clients_per_shard: usize) -> Config {
        const MIB: usize = 1 << 20;
        if self.in_flight.is_empty() {
            return config;
        }
        let total = |cost: fn(usize) -> usize| {
            2 * clients_per_shard
                * self.in_flight.iter().map(|&(count, size)| count * cost(size)).sum::<usize>()
        };
        config
            .max_queued_messages(total(|_| 1).clamp(1 << 16, 1 << 20))
            .small_message_pool(
                total(|size| if size <= 4096 { size.max(256) } else { 0 }).clamp(4 * MIB, 256 * MIB),
            )
            .large_message_pool(total(|size| if size <= 4096 { 0 } else { size }).clamp(4 * MIB, 256 * MIB))
    }
}
