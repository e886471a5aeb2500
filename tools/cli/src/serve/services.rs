//! What runs beside the app: the block list, the HTTP endpoints and the warning about kernel drops.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};

use anyhow::Context;
use tickwire::ops::{InspectEndpoint, MetricsEndpoint};
use tickwire::{Error, GameState, Server};

use super::kernel_drops;
use super::settings::ServeOptions;

/// They serve until this is dropped.
#[derive(Default)]
pub struct Services {
    metrics: Option<MetricsEndpoint>,
    inspect: Option<InspectEndpoint>,
    /// Copies of the endpoints' listeners, for the next process.
    listeners: Vec<(&'static str, TcpListener)>,
}

impl Services {
    /// `inherited` has the listeners of the process that this one replaces.
    pub fn start(
        options: &ServeOptions,
        server: &mut Server,
        inherited: &mut GameState,
    ) -> anyhow::Result<Self> {
        options.block.iter().try_for_each(|&network| server.block(network))?;
        // The flush puts the block list into effect.
        server.flush();
        let mut services = Self::default();
        if let Some(address) = &options.metrics {
            let listener = services.listen("metrics", address, inherited)?;
            services.metrics = Some(MetricsEndpoint::from_listener(listener, server.monitor())?);
        }
        if let Some(address) = &options.inspect {
            let listener = services.listen("inspect", address, inherited)?;
            services.inspect =
                Some(InspectEndpoint::from_listener(listener, server.monitor(), &options.trace_dir)?);
        }
        kernel_drops::start_warning(server.monitor())?;
        Ok(services)
    }

    fn listen(
        &mut self,
        name: &'static str,
        address: &str,
        inherited: &mut GameState,
    ) -> anyhow::Result<TcpListener> {
        let address = address.to_socket_addrs().map_err(Error::Resolve)?.min_by_key(SocketAddr::is_ipv6);
        let address = address.ok_or_else(|| crate::error::usage(format!("`{name}` leads to no address")))?;
        let is_wanted = |listener: &TcpListener| {
            listener
                .local_addr()
                .is_ok_and(|old| old.ip() == address.ip() && [0, old.port()].contains(&address.port()))
        };
        let listener = match inherited.take_descriptor(name).map(TcpListener::from).filter(is_wanted) {
            Some(listener) => listener,
            None => TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?,
        };
        self.listeners.push((name, listener.try_clone()?));
        Ok(listener)
    }

    pub fn save(&self, state: &mut GameState) {
        for (name, listener) in &self.listeners {
            // Without it the new process cannot have the port, and refuses the restart.
            listener.try_clone().into_iter().for_each(|copy| state.add_descriptor(*name, copy));
        }
    }

    pub fn log(&self) {
        if let Some(metrics) = &self.metrics {
            tracing::info!("metrics on http://{}/metrics", metrics.local_addr());
        }
        if let Some(address) = self.inspect.as_ref().map(InspectEndpoint::local_addr) {
            tracing::info!("see the connections with: tickwire top {address}");
            if !address.ip().is_loopback() {
                tracing::warn!("whoever can reach {address} sees every player's address and user id");
            }
        }
    }
}
