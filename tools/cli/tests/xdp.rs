//! `serve --io xdp`, across a veth pair.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;
#[path = "../../../tests/support/veth.rs"]
mod veth;

use std::process::Command;

use support::{Daemon, load, tickwire};
use veth::{INTERFACE, SERVER_V4, SERVER_V6, Veth};

fn serve(veth: &Veth, address: &str, flags: &str) -> Daemon {
    let command = tickwire(&format!("serve --io xdp --interface {INTERFACE} --max-connections 256 {flags}"));
    veth.on_server(|| Daemon::spawn_at(command, address))
}

#[test]
fn load_drives_it_with_every_message_accounted_for() {
    let Some(veth) = Veth::enter(2) else { return };
    let (v4, v6) = (format!("{SERVER_V4}:0"), format!("[{SERVER_V6}]:0"));
    let cases = [
        (&v4, "native", "echo"),
        (&v6, "native", "bulk"),
        (&v6, "raknet", "echo"),
        (&v4, "radon", "echo --rate 50"),
    ];
    for (address, protocol, scenario) in cases {
        let mut server =
            serve(&veth, address, &format!("--protocol {protocol} --shards 2 --large-message-pool 64MiB"));
        server.logged("on AF_XDP");
        let report = load(
            &server.address,
            &format!("--protocol {protocol} --clients 8 --duration 500ms --scenario {scenario}"),
        );
        assert!(report["received"].as_u64() > Some(0) && report["lost"] == 0, "{protocol}: {report}");
        assert_eq!(report["received"], report["sent"], "{protocol}");
    }
}

#[test]
fn the_program_is_detached_when_the_server_is_killed() {
    let Some(veth) = Veth::enter(1) else { return };
    let link = || veth.on_server(|| Command::new("ip").args(["link", "show", INTERFACE]).output()).unwrap();
    let is_attached = || String::from_utf8(link().stdout).unwrap().contains("prog/xdp");
    let server = serve(&veth, "[::]:0", "");
    assert!(is_attached());
    drop(server);
    assert!((0..600).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        !is_attached()
    }));
}

#[test]
fn a_missing_privilege_is_named_and_those_that_are_named_are_enough() {
    let Some(veth) = Veth::enter(2) else { return };
    let with = |capabilities: &str| {
        let script = format!(
            "ulimit -l 64; exec setpriv --bounding-set=-all,{capabilities} {} serve --io xdp --interface {INTERFACE} \"$@\"",
            env!("CARGO_BIN_EXE_tickwire")
        );
        let mut command = Command::new("sh");
        command.args(["-c", &script, "sh", "--max-connections", "8", "--shards", "2"]);
        command
    };
    let cases = [
        ("+bpf,+net_admin,+ipc_lock", "CAP_NET_RAW"),
        ("+bpf,+net_admin,+net_raw", "CAP_IPC_LOCK"),
        ("+net_admin,+net_raw,+ipc_lock", "CAP_BPF"),
        ("+bpf,+net_raw,+ipc_lock", "CAP_NET_ADMIN"),
    ];
    for (capabilities, missing) in cases {
        let output = veth.on_server(|| with(capabilities).args(["--listen", "0.0.0.0:0"]).output()).unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && errors.contains(missing), "{capabilities}: {errors}");
    }
    veth.on_server(|| Daemon::spawn_at(with("+bpf,+net_admin,+net_raw,+ipc_lock"), "[::]:0"))
        .logged("on AF_XDP");
}

#[test]
fn hot_restarts_go_onto_it_from_it_to_itself_and_off_it_again() {
    let Some(veth) = Veth::enter(2) else { return };
    let folder = tempfile::tempdir().unwrap();
    let start = |address: &str, io: &str| {
        let common = format!(
            "serve --shards 2 --max-connections 256 --hot-restart {}/socket",
            folder.path().display()
        );
        veth.on_server(|| Daemon::spawn_at(tickwire(&format!("{common} --io {io}")), address))
    };
    let (mut server, xdp) =
        (start(&format!("{SERVER_V4}:0"), "mmsg"), format!("xdp --interface {INTERFACE}"));
    let mut clients = Daemon::client(&format!("load {} --clients 8 --duration 4s --json", server.address));
    for io in [&xdp, &xdp, "auto", &xdp] {
        std::thread::sleep(std::time::Duration::from_millis(500));
        let successor = start(&server.address, io);
        assert!(std::mem::replace(&mut server, successor).child.wait().unwrap().success());
    }
    let report: serde_json::Value = serde_json::from_str(&clients.line()).unwrap();
    assert!(report["dropped_connections"] == 0 && report["received"] == report["sent"], "{report}");
    let link = || veth.on_server(|| Command::new("ip").args(["link", "show", INTERFACE]).output()).unwrap();
    support::eventually(|| String::from_utf8(link().stdout).unwrap().find("prog/xdp").ok_or(String::new()));
}
