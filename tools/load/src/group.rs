//! Clients that behave alike.

use std::rc::Rc;
use std::time::Duration;

use tickwire::Credentials;
use tickwire::sim::Link;

use crate::bot::{Bot, BotLibrary, NewClient, SessionBot, UserBot};
use crate::error::Error;
use crate::login::Login;
use crate::report::{GroupResults, OperationResults};

/// A larger message lies in the engine's large pools.
pub(crate) const LARGEST_SMALL_MESSAGE: usize = 4096;

pub(crate) type MakeBot = dyn Fn(NewClient) -> Box<dyn SessionBot>;
pub(crate) type MakeHello = dyn Fn(NewClient) -> Vec<u8>;

/// What a group's bots will do. Only a scenario knows that beforehand.
#[derive(Clone, Default)]
pub(crate) struct Workload {
    /// The count and the size of the messages that a client has in flight, for each kind of message.
    pub in_flight: Vec<(usize, usize)>,
    /// Each operation's name, and whether it is unreliable.
    pub operations: Vec<(String, bool)>,
    /// For the report.
    pub description: String,
}

/// Clients that run one kind of bot.
#[derive(Clone)]
#[must_use]
pub struct Group {
    pub(crate) name: String,
    pub(crate) make_bot: Rc<MakeBot>,
    pub(crate) make_hello: Option<Rc<MakeHello>>,
    pub(crate) share: u32,
    pub(crate) session: Option<Duration>,
    /// Towards the server, and towards the client.
    pub(crate) links: Option<[Link; 2]>,
    /// The options of its links, if they were given as text.
    pub(crate) link_description: Option<String>,
    pub(crate) login: Option<Login>,
    pub(crate) workload: Option<Workload>,
}

impl std::fmt::Debug for Group {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Group").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Group {
    /// `make_bot` is called for each connection.
    pub fn new<B: Bot + 'static>(name: impl Into<String>, make_bot: impl Fn() -> B + 'static) -> Self {
        Self::of(name.into(), Rc::new(move |_| Box::new(UserBot(make_bot()))))
    }

    pub(crate) fn of(name: String, make_bot: Rc<MakeBot>) -> Self {
        Self {
            name,
            make_bot,
            make_hello: None,
            share: 1,
            session: None,
            links: None,
            link_description: None,
            login: None,
            workload: None,
        }
    }

    /// What the report calls it.
    pub fn name(&self) -> &str {
        &self.name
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
        Self { links: Some([to_server, to_client]), ..self }
    }

    /// Makes each connection's credentials from its client's number, in place of the test's.
    pub fn credentials(self, make: impl Fn(usize) -> Result<Credentials, Error> + 'static) -> Self {
        Self { login: Some(Login::Custom(Rc::new(make))), ..self }
    }

    /// Makes each connection's [hello](Credentials::hello) from its client's number.
    pub fn hello(self, make: impl Fn(usize) -> Vec<u8> + 'static) -> Self {
        Self { make_hello: Some(Rc::new(move |client| make(client.number))), ..self }
    }

    pub(crate) fn in_flight(&self) -> &[(usize, usize)] {
        self.workload.as_ref().map_or(&[], |workload| &workload.in_flight)
    }

    /// Whether its bots are known to send nothing.
    pub(crate) fn is_idle(&self) -> bool {
        self.workload.is_some() && self.in_flight().is_empty()
    }

    /// Whether its bots are known to exchange messages that take several datagrams.
    pub(crate) fn has_large_messages(&self) -> bool {
        self.in_flight().iter().any(|&(_, size)| size > LARGEST_SMALL_MESSAGE)
    }

    /// Its results before any client has run, with the operations that it is known to have.
    pub(crate) fn empty_results(&self, server: usize) -> GroupResults {
        let (mut results, known) = (GroupResults::new(&self.name, server), self.workload.iter());
        let operations = known.flat_map(|workload| &workload.operations);
        results
            .operations
            .extend(operations.map(|(name, is_unreliable)| OperationResults::new(name, *is_unreliable)));
        results
    }

    /// One line for the report.
    pub(crate) fn describe(&self) -> String {
        let link =
            |_: &[Link; 2]| format!("link {}", self.link_description.as_deref().unwrap_or("set in code"));
        let parts = [
            Some(format!("share {}", self.share)),
            self.session.map(|length| format!("sessions of {}", humantime::format_duration(length))),
            self.links.as_ref().map(link),
            self.login.as_ref().map(|login| login.describe().to_owned()),
            Some(
                self.workload
                    .as_ref()
                    .map_or("runs a bot".to_owned(), |workload| workload.description.clone()),
            ),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

impl BotLibrary {
    /// A group whose clients run the bot.
    pub fn group(self, name: impl Into<String>) -> Group {
        let mut group = Group::of(name.into(), Rc::new(move |client| Box::new(self.create(client))));
        group.make_hello = self.hello_writer().map(|write| Rc::new(write) as _);
        group
    }
}
