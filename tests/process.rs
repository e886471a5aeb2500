//! What a host does to its process: forks, signals, descriptors, cores and clocks.
#![allow(unsafe_code, clippy::unwrap_used, reason = "the test forks, and fails by panicking")]

mod support;

use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use support::live::{connect, loopback_backends, run};
use support::raw::RawClient;
use support::{Log, ms, numbered, small};
use tickwire::ops::{Agones, MetricsEndpoint};
use tickwire::{Async, Client, Counter, Credentials, Host, Mode, Pinning, Server, Transport};

/// Each test looks at the whole process, so they take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `child` on a forked copy of `value`, and returns whether it ended and answered `true`.
fn in_a_child<T>(value: T, child: impl FnOnce(T) -> bool) -> (T, bool) {
    let mut status = 0;
    // SAFETY: the child runs only `child` and never returns, and `status` outlives the call.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(30);
                libc::_exit((!child(value)).into())
            }
            pid => assert_eq!(libc::waitpid(pid, &raw mut status, 0), pid),
        }
    }
    (value, status == 0)
}

fn is_refused(host: &mut Host) -> bool {
    let _ = host.broadcast(Mode::Reliable, &numbered(99, 8), |_, _| {});
    host.flush();
    host.wait(ms(1)).is_err_and(|error| error.to_string().contains("fork"))
}

#[test]
fn a_copy_in_a_child_process_sends_nothing_and_leaves_the_parent_connected() {
    let _turn = alone();
    for polled in [true, false] {
        let start: fn(&'static str, _) -> _ = if polled { Server::polled } else { Server::bind };
        let mut server = start("127.0.0.1:0", small()).unwrap();
        let (address, mut logs) = (server.local_addr(), [Log::default(), Log::default()]);
        let dial = if polled { Client::connect } else { Client::connect_in_background };
        let mut client = dial(address, &Credentials::trust_anyone(), small()).unwrap();
        run([&mut server, client.as_host()], &mut logs, |a, b| a.connected.len() + b.connected.len() == 2);
        let metrics = MetricsEndpoint::bind("127.0.0.1:0", server.monitor()).unwrap();

        let (hosts, dropped) = in_a_child((server, client, metrics), |_| true);
        let ((mut server, mut client, _metrics), refused) =
            in_a_child(hosts, |(mut server, mut client, _)| {
                is_refused(&mut server) & is_refused(client.as_host())
            });

        client.send(Mode::Reliable, &numbered(1, 8)).unwrap();
        server.send(logs[0].connected[0], Mode::Reliable, &numbered(2, 8)).unwrap();
        run([&mut server, client.as_host()], &mut logs, |a, b| {
            [a, b].iter().all(|log| log.messages.len() + log.disconnected.len() > 0)
        });
        assert_eq!([logs[0].numbers(), logs[1].numbers()], [[1], [2]], "polled: {polled}");
        assert_eq!(server.counters().get(Counter::DroppedDuplicate), 0, "a packet number was used twice");
        assert!(dropped && refused, "polled: {polled}");
    }
}

#[test]
fn a_copy_of_a_transport_in_a_child_process_transmits_nothing() {
    let _turn = alone();
    let server = "127.0.0.1:9".parse().unwrap();
    let ends = Transport::client(server, &Credentials::trust_anyone(), small()).unwrap();
    let count = |(client, transport): &mut (Client, Transport)| {
        let mut datagrams = 0;
        client.flush();
        transport.transmit(|_, _| datagrams += 1);
        datagrams
    };
    let (mut ends, is_silent) = in_a_child(ends, |mut ends| count(&mut ends) == 0);
    assert!(is_silent && count(&mut ends) == 1);
}

/// The names of the library's threads, each with the signals that it blocks.
fn signal_masks() -> Vec<(String, u64)> {
    let field =
        |status: &str, name| Some(status.lines().find_map(|line| line.strip_prefix(name))?.to_owned());
    std::fs::read_dir("/proc/self/task")
        .unwrap()
        .flat_map(|task| std::fs::read_to_string(task.unwrap().path().join("status")))
        .filter_map(|status| {
            let mask = u64::from_str_radix(&field(&status, "SigBlk:\t")?, 16).ok()?;
            Some((field(&status, "Name:\ttickwire-")?, mask))
        })
        .collect()
}

#[test]
fn no_thread_of_the_library_takes_a_signal_meant_for_the_game() {
    let _turn = alone();
    let own_mask =
        || std::fs::read_to_string("/proc/thread-self/status").unwrap().contains("SigBlk:\t0000000000000000");
    let (server, was_open) = (Server::bind("127.0.0.1:0", small()).unwrap(), own_mask());
    let sidecar = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let _agones = Agones::start_on(sidecar.local_addr().unwrap().port(), &server).unwrap();
    let _metrics = MetricsEndpoint::bind("127.0.0.1:0", server.monitor()).unwrap();
    let _client = Client::connect_in_background(server.local_addr(), &Credentials::trust_anyone(), small());
    let _server = Async::new(server).unwrap();
    let has_started = |name: &&str| signal_masks().iter().any(|thread| thread.0 == **name);
    assert!((0..60_000).any(|_| {
        std::thread::sleep(ms(1));
        ["0", "agones", "http", "client", "waker"].iter().all(has_started)
    }));
    for (name, mask) in signal_masks() {
        let blocks = |signal: i32| mask >> (signal - 1) & 1 == 1;
        let for_the_game =
            [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGUSR1, libc::SIGCHLD, libc::SIGRTMIN()];
        assert!(for_the_game.into_iter().all(blocks), "{name} blocks {mask:x}");
        assert!(!blocks(libc::SIGSEGV), "a crash handler must still run on {name}");
    }
    assert_eq!(own_mask(), was_open, "the caller's mask has changed");
    drop(sidecar);
}

fn open_sockets() -> usize {
    let targets = std::fs::read_dir("/proc/self/fd").unwrap().flat_map(|fd| fd.unwrap().path().read_link());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

#[test]
fn closed_clients_leave_no_socket() {
    let _turn = alone();
    let mut server = Server::bind("127.0.0.1:0", small()).unwrap();
    let (address, before) = (server.local_addr(), open_sockets());
    drop(connect(&mut server, address, small()));
    drop(Client::connect_in_background(address, &Credentials::trust_anyone(), small()).unwrap());
    assert_eq!(open_sockets(), before);
}

#[cfg(feature = "tokio-uring")]
#[test]
fn closed_and_failed_tokio_uring_clients_leave_no_socket() {
    let _turn = alone();
    if support::live::loopback_backends().len() < 2 {
        return;
    }
    let (server, silent) =
        (Server::bind("127.0.0.1:0", small()).unwrap(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    tokio_uring::start(async {
        let (before, trust) = (open_sockets(), Credentials::trust_anyone());
        for _ in 0..5 {
            drop(Async::connect_on_tokio_uring(server.local_addr(), &trust, small()).await.unwrap());
            let hasty = small().connect_timeout(ms(1));
            Async::connect_on_tokio_uring(silent.local_addr().unwrap(), &trust, hasty).await.unwrap_err();
        }
        for _ in 0..2000 {
            if open_sockets() > before {
                tokio::time::sleep(ms(5)).await;
            }
        }
        assert_eq!(open_sockets(), before);
    });
}

/// It is here because a child that another test is starting would hold the port for a moment.
#[test]
fn a_server_dropped_under_traffic_frees_its_port_at_once() {
    let _alone = alone();
    let [.., high, low] = std::process::id().to_be_bytes();
    let address =
        UdpSocket::bind((std::net::Ipv4Addr::new(127, 200 | high, low, 1), 0)).unwrap().local_addr().unwrap();
    let (request, stop) = (RawClient::new(address, address, 1).bare_request(2, 1), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            for _ in (0..60_000).take_while(|_| !stop.load(Relaxed)) {
                (0..20).for_each(|_| _ = socket.send_to(&request, address));
                std::thread::sleep(ms(1));
            }
        });
        let is_freed = loopback_backends().iter().cycle().take(60).all(|config| {
            let config = config.clone().shards(2).max_queued_messages(64).small_message_pool(64 << 10);
            let mut server = Server::bind(address, config).unwrap();
            assert!(
                (0..30_000)
                    .any(|_| server.wait(ms(1)).is_ok() && server.counters().get(Counter::DatagramsSent) > 0)
            );
            drop(server);
            // A server would wait for the port.
            UdpSocket::bind(address).is_ok()
        });
        stop.store(true, Relaxed);
        assert!(is_freed);
    });
}

fn allowed_cores(status: &str) -> String {
    status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:\t")).unwrap().to_owned()
}

fn cores_of_shards(config: tickwire::Config) -> Vec<String> {
    let server = Server::bind("127.0.0.1:0", config.clone()).unwrap();
    let _swarm = tickwire::Swarm::new(server.local_addr(), config).unwrap();
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let statuses = tasks.flat_map(|task| std::fs::read_to_string(task.unwrap().path().join("status")));
    statuses
        .filter(|status| status.starts_with("Name:\ttickwire-0"))
        .map(|status| allowed_cores(&status))
        .collect()
}

#[test]
fn shards_are_pinned_on_shared_cores_only_if_that_is_asked_for() {
    let _alone = alone();
    let own = allowed_cores(&std::fs::read_to_string("/proc/self/status").unwrap());
    let unpinned = cores_of_shards(small());
    assert!(unpinned.len() >= 2 && unpinned.iter().all(|cores| *cores == own), "{unpinned:?}");
    let core = core_affinity::get_core_ids().unwrap()[0].id;
    let pinned = cores_of_shards(small().pinning(Pinning::Cores(vec![core])));
    assert!(pinned.iter().filter(|cores| **cores == core.to_string()).count() >= 2, "{pinned:?}");
}

#[test]
fn idle_shards_do_not_show_as_iowait() {
    const SHARDS: usize = 8;
    let _alone = alone();
    let _server = Server::bind("127.0.0.1:0", loopback_backends().remove(0).shards(SHARDS)).unwrap();
    let tasks_in_iowait = || {
        std::thread::sleep(ms(20));
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        stat.lines().find_map(|line| line.strip_prefix("procs_blocked ")?.parse::<usize>().ok()).unwrap()
    };
    // The count is the whole machine's, so other programs add to it now and then.
    assert!((0..1000).filter(|_| tasks_in_iowait() < SHARDS / 2).nth(10).is_some());
}

static WALL_CLOCK_STEP: AtomicI64 = AtomicI64::new(0);

/// Stands in for the C library's, so that a test can step the wall clock of this process alone.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> libc::c_int {
    // SAFETY: the caller passes a valid pointer.
    unsafe {
        let result = libc::syscall(libc::SYS_clock_gettime, clock, time);
        (*time).tv_sec += if clock == libc::CLOCK_REALTIME { WALL_CLOCK_STEP.load(Relaxed) } else { 0 };
        result as libc::c_int
    }
}

#[test]
fn a_step_of_the_systems_wall_clock_moves_no_hosts_clock() {
    const YEAR: i64 = 365 * 86_400;
    let _alone = alone();
    let mut server = Server::bind("127.0.0.1:0", small()).unwrap();
    let address = server.local_addr();
    let (mut client, mut logs) = connect(&mut server, address, small());
    for (count, step) in [(1, YEAR), (2, -YEAR), (3, 0)] {
        let before = [server.clock(), client.clock()];
        WALL_CLOCK_STEP.store(step, Relaxed);
        server.send(logs[0].connected[0], Mode::Reliable, b"still there?").unwrap();
        run([&mut server, client.as_host()], &mut logs, |_, client| {
            client.messages.len() == count || !client.disconnected.is_empty()
        });
        for (before, after) in before.into_iter().zip([server.clock(), client.clock()]) {
            assert!((before..before + support::secs(3600)).contains(&after), "{before:?} {after:?}");
        }
        assert!(client.is_connected() && client.stats().unwrap().rtt() < support::secs(60));
    }
}
