//! Two network namespaces joined by a veth pair, for a server on XDP and its clients.
#![allow(dead_code, reason = "each suite uses its own part")]
#![allow(unsafe_code, reason = "a thread changes its namespace")]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub const INTERFACE: &str = "game";
pub const SERVER_V4: &str = "198.18.0.1";
pub const SERVER_V6: &str = "fd00:18::1";

/// The namespaces have no names, so they end with the last thread or socket in them.
pub struct Veth {
    server: File,
    client: File,
}

/// Runs a script in the namespace that this thread is in.
pub fn shell(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn enter(namespace: &File) {
    // SAFETY: the call takes no pointers, and changes only this thread.
    assert_eq!(unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNET) }, 0);
}

impl Veth {
    /// Moves this thread to the clients' side. Only outside CI may that be impossible.
    pub fn enter(queues: usize) -> Option<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("tickwire-{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let scripts = Path::new(env!("CARGO_MANIFEST_DIR"))
            .ancestors()
            .map(|folder| folder.join("tools/deploy/veth-pair"));
        let script = scripts.into_iter().find(|script| script.exists()).unwrap();
        let made = Command::new(&script).args(["up", &name, &queues.to_string()]).output().unwrap();
        let [server, client] =
            ["server", "client"].map(|side| File::open(format!("/run/netns/{name}-{side}")));
        Command::new(&script).args(["down", &name]).output().unwrap();
        assert!(
            made.status.success() || std::env::var_os("CI").is_none(),
            "CI needs network namespaces: {made:?}"
        );
        let veth =
            made.status.success().then(|| Self { server: server.unwrap(), client: client.unwrap() })?;
        enter(&veth.client);
        Some(veth)
    }

    /// The sockets, threads and processes that `action` makes stay on the server's side.
    pub fn on_server<T>(&self, action: impl FnOnce() -> T) -> T {
        enter(&self.server);
        let outcome = action();
        enter(&self.client);
        outcome
    }
}
