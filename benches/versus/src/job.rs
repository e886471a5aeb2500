//! What a child process is told to do. It prints its outcome as JSON.

use std::net::SocketAddr;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::affinity::pin;
use crate::apps::{App, Behaviour};
use crate::libraries::Library;
use crate::veth::Link;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Role {
    Serve(App),
    Connect(SocketAddr, Behaviour),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Job {
    pub library: Library,
    pub link: Link,
    pub role: Role,
    pub connections: usize,
    pub duration: Duration,
    /// The core that all its threads run on, as an index into the allowed cores.
    pub core: Option<usize>,
}

pub fn run(text: &str) -> anyhow::Result<()> {
    let job: Job = serde_json::from_str(text)?;
    // The child must not outlive the benchmark.
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    pin(job.core)?;
    let outcome = match job.role {
        Role::Serve(app) => {
            job.link.enter("server")?;
            let (mut host, address) = job.library.listen(job.link.server_address(), job.connections)?;
            println!("listening on {address}");
            app.run(&mut *host, job.duration)
        }
        Role::Connect(server, behaviour) => {
            job.link.enter("client")?;
            behaviour.run(
                &mut *job.library.connect(server, job.connections)?,
                job.connections,
                job.duration,
            )?
        }
    };
    println!("{}", serde_json::to_string(&outcome)?);
    Ok(())
}
