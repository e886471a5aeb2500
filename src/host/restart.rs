//! The hosts' part in a hot restart.

use super::connections::{ConnectionState, Presence};
use super::{Event, Host, Restartable, Server, Worker};
use crate::base::{ConnectionId, Error};
use crate::config::Config;
use crate::queues::{
    CommandSender, EventKind, EventReceiver, QueuedSends, RestoredConnection, RestoredStage, Workers,
};

/// The hosts of all of a server's workers, by their numbers.
pub(crate) struct AllHosts<'a>(Vec<&'a mut Host>);

impl<'a> AllHosts<'a> {
    /// `workers` are those that have been taken from the server.
    pub fn of(server: &'a mut Server, workers: &'a mut [Worker]) -> Result<Self, Error> {
        let (expected, monitor) = (server.config.workers, server.monitor());
        let mut hosts: Vec<&mut Host> =
            server.hosts().chain(workers.iter_mut().map(|worker| &mut worker.host)).collect();
        hosts.sort_by_key(|host| host.worker_index());
        let is_own = |host: &&mut Host| std::sync::Arc::ptr_eq(&host.monitor.shards[0], &monitor.shards[0]);
        if hosts.len() != expected || !hosts.iter().all(is_own) {
            return Err(Error::Restart(format!(
                "the game must stop and pass all {} of the server's further workers",
                expected - 1
            )));
        }
        Ok(Self(hosts))
    }

    /// Gives the game the events that are waiting, and flushes its replies. Returns whether there were any.
    /// A request is not shown, since its client has been made to start again.
    pub fn finish_events(&mut self, game: &mut impl Restartable) -> Result<bool, Error> {
        let mut has_any = false;
        for host in &mut self.0 {
            for event in host.poll()?.iter().filter(|event| !matches!(event, Event::Request(_))) {
                game.event(host, event);
            }
            has_any |= host.has_batch || host.receivers.iter().any(EventReceiver::has_more);
            host.publish(false);
        }
        Ok(has_any)
    }

    pub fn publish(&mut self) {
        self.0.iter_mut().for_each(|host| host.publish(false));
    }

    pub fn enter(&mut self, &RestoredConnection { id, worker, address, stage, .. }: &RestoredConnection) {
        let table = &mut self.0[worker].table;
        table.on_event(id, &EventKind::Arrived { peer: address.into() });
        let Some(entry) = table.get_mut(id) else { return };
        match stage {
            RestoredStage::Open => {}
            RestoredStage::Redirecting => entry.presence = Presence::Redirecting,
            RestoredStage::Redirected => entry.state = ConnectionState::Redirected,
            RestoredStage::Closing => entry.state = ConnectionState::Closing,
        }
    }
}

impl Workers for AllHosts<'_> {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn sends_of(
        &mut self,
        worker: usize,
        connection: ConnectionId,
    ) -> (&mut CommandSender, &mut QueuedSends) {
        let host = &mut *self.0[worker];
        (&mut host.senders[connection.shard()], host.table.queued_at(connection.index()))
    }
}

impl Host {
    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.table.is_draining()
    }
}
