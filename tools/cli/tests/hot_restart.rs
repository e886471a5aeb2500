//! `tickwire serve --hot-restart`, between real processes.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use rustix::process::Signal;
use support::{Daemon, eventually, fail, load, scrape, scratch, succeed, tickwire};

/// A server that is replaced again and again.
struct Service {
    daemon: Daemon,
    arguments: String,
    folder: tempfile::TempDir,
}

impl Service {
    fn start(arguments: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let arguments = format!("serve --hot-restart {}/socket {arguments}", folder.path().display());
        Self { daemon: Daemon::start(&format!("{arguments} --max-connections 64")), arguments, folder }
    }

    fn restart(&mut self, more: &str) {
        let old = self.daemon.hand_over(&format!("{} {more}", self.arguments));
        assert!(self.daemon.logged("over from process ").starts_with(&format!("{old},")));
    }

    fn echoes(&self) {
        assert_eq!(succeed(&format!("cat {}", self.daemon.address), b"hello\n"), b"hello\n");
    }

    /// Restarts it ten times while `load` runs, with more shards and room and another back end each time.
    fn load_through_restarts(&mut self, arguments: &str) -> serde_json::Value {
        let (address, metrics) = (self.daemon.address.clone(), self.daemon.logged("metrics on http://"));
        std::thread::scope(|scope| {
            let report = scope.spawn(|| load(&address, &format!("--clients 20 --duration 6s {arguments}")));
            let is_full =
                |text: String| if text.contains("\ntickwire_connections 20\n") { Ok(()) } else { Err(text) };
            eventually(|| is_full(scrape(&metrics)));
            for round in 0..10 {
                let (shards, io) = (1 + round / 4, ["mmsg", "auto"][round % 2]);
                self.restart(&format!(
                    "--shards {shards} --io {io} --max-connections {}",
                    64 * shards + round
                ));
                assert!(scrape(&metrics).contains("tickwire_connections"), "the metrics keep their port");
                std::thread::sleep(Duration::from_millis(100));
            }
            report.join().unwrap()
        })
    }
}

#[test]
fn a_world_plays_through_ten_restarts() {
    let report = Service::start("--app world --metrics 0").load_through_restarts("--scenario tick");
    let events = &report["modes"]["reliable-ordered"];
    assert!(report["connections"] == 20 && events["lost"] == 0 && events["received"] != 0, "{report}");
}

#[test]
fn a_zone_is_replicated_through_ten_restarts() {
    let report =
        Service::start("--app zone --npcs 2000 --metrics 0").load_through_restarts("--scenario zone");
    let [updates, bytes, in_view] =
        ["entity_updates", "entity_bytes", "entities_in_view"].map(|name| report[name].as_f64().unwrap());
    assert!(report["connections"] == 20 && (12.0..30.0).contains(&in_view), "{report}");
    assert!(updates > 1000.0 && (2.0..8.0).contains(&(bytes / updates)), "{report}");
}

#[test]
fn an_echo_of_large_messages_loses_none_in_ten_restarts() {
    let mut service = Service::start("--metrics 0");
    let report = service.load_through_restarts("--size 5000 --rate 20");
    assert!(report["connections"] == 20 && report["received"] == report["sent"], "{report}");
    // The shards that were added on the way take new clients too.
    assert_eq!(load(&service.daemon.address, "--clients 150 --duration 1s --rate 1")["connections"], 150);
}

#[test]
fn a_refused_restart_ends_the_new_process_and_both_say_why() {
    let mut service = Service::start("--shards 2");
    let key = scratch("other.key", format!("tickwire-server-key:{}", "7".repeat(64)));
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (more, status, cause) in [
        (format!("--shards 2 --key {key}"), 1, "another key"),
        ("--shards 1".to_owned(), 1, "`shards` cannot fall"),
        ("--shards 2 --app world".to_owned(), 1, "runs `echo 1`"),
        (format!("--shards 2 --metrics {}", taken.local_addr().unwrap()), 1, "cannot listen on"),
        ("--shards 2 --io xdp --interface nowhere".to_owned(), 1, "nowhere"),
    ] {
        let socket = service.folder.path().join("socket");
        let arguments =
            format!("serve --hot-restart {} --listen {} {more}", socket.display(), service.daemon.address);
        assert!(fail(&arguments, b"", status, cause).is_empty());
        assert!(service.daemon.logged("the new process says: ").contains(cause));
        service.echoes();
    }
    fail(&format!("{} --max-connections 0", service.arguments), b"", 2, "max_connections");
    fail(&format!("{} --app lobby", service.arguments), b"", 2, "cannot be restarted hot");
    service.restart("");
    service.echoes();
}

#[test]
fn the_socket_is_its_owners_alone_and_a_dead_servers_is_replaced() {
    let mut service = Service::start("");
    let mode = std::fs::metadata(service.folder.path().join("socket")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    service.daemon.signal(Signal::KILL);
    service.daemon.child.wait().unwrap();
    service.daemon = Daemon::start(&service.arguments);
    service.restart("");
    service.echoes();
    assert_eq!(std::fs::read_dir(service.folder.path()).unwrap().count(), 1, "nothing else is written");
}

#[test]
fn a_file_at_the_sockets_path_is_left_alone() {
    let file = scratch("precious", "keep me");
    fail(&format!("serve --listen 127.0.0.1:0 --hot-restart {file}"), b"", 2, "cannot use");
    assert_eq!(std::fs::read(file).unwrap(), b"keep me");
}

#[test]
fn new_processes_that_are_killed_at_any_moment_harm_nobody_before_they_commit() {
    let service = Service::start("");
    let (address, socket) = (service.daemon.address.clone(), service.folder.path().join("socket"));
    std::thread::scope(|scope| {
        let report = scope.spawn(|| load(&address, "--clients 10 --duration 3s"));
        for round in 0..40 {
            // Another app is refused at the last step before the commit.
            let arguments =
                format!("serve --app world --listen {address} --hot-restart {}", socket.display());
            let doomed = Daemon::client(&format!("{arguments} --max-connections 64"));
            std::thread::sleep(Duration::from_millis(2 * round));
            drop(doomed);
        }
        let report = report.join().unwrap();
        assert_eq!(report["received"], report["sent"], "{report}");
    });
    service.echoes();
}

#[test]
fn the_old_process_names_its_successor_to_systemd() {
    let folder = tempfile::tempdir().unwrap();
    let manager = std::os::unix::net::UnixDatagram::bind(folder.path().join("notify")).unwrap();
    let arguments = format!("serve --max-connections 8 --hot-restart {}/socket", folder.path().display());
    let mut command = tickwire(&arguments);
    command.env("NOTIFY_SOCKET", folder.path().join("notify"));
    let mut old = Daemon::spawn(command);
    let new = Daemon::spawn_at(tickwire(&arguments), &old.address);
    assert!(old.child.wait().unwrap().success());
    let mut message = [0; 64];
    manager.set_nonblocking(true).unwrap();
    let len = manager.recv(&mut message).unwrap();
    assert_eq!(&message[..len], format!("MAINPID={}\n", new.child.id()).as_bytes());
}

#[test]
fn another_user_is_turned_away_even_if_the_socket_is_opened_to_all() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can act as another user");
    }
    let service = Service::start("");
    // The other user may be unable to enter the build's folder.
    let program = service.folder.path().join("tickwire");
    std::fs::copy(env!("CARGO_BIN_EXE_tickwire"), &program).unwrap();
    for path in [service.folder.path(), &service.folder.path().join("socket")] {
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o777)).unwrap();
    }
    let mut stranger = std::process::Command::new(program);
    stranger
        .args(service.arguments.split_whitespace())
        .args(["--listen", &service.daemon.address])
        .uid(65_534);
    // A thread that forks while the copy is being written keeps it busy for a moment.
    let output = eventually(|| stranger.output().map_err(|error| error.to_string()));
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && errors.contains("belongs to user 0"), "{errors}");
    service.echoes();
}
