//! The command on machines as they are set up: names, control groups, Agones and the deployment files.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "../../../tests/support/sidecar.rs"]
#[expect(dead_code, reason = "each suite uses its own part")]
mod sidecar;
mod support;

use std::process::Command;

use sidecar::Sidecar;
use support::{Daemon, fail, run, scratch, succeed, tickwire};

const SERVE: &str = "serve --max-connections 64";

/// The command, with other contents in some of the system's files. Only outside CI may that be impossible.
fn with_files(files: &[(&str, &str)], arguments: &str) -> Option<Command> {
    let can_mount = Command::new("unshare")
        .args(["--mount", "true"])
        .output()
        .is_ok_and(|output| output.status.success());
    assert!(can_mount || std::env::var_os("CI").is_none(), "CI needs mount namespaces");
    let mounts: String =
        files.iter().map(|(path, stand_in)| format!("mount --bind {stand_in} {path}; ")).collect();
    let script = format!("{mounts}exec {} {arguments} \"$@\"", env!("CARGO_BIN_EXE_tickwire"));
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-ec", &script, "sh"]);
    can_mount.then_some(command)
}

fn port(daemon: &Daemon) -> &str {
    daemon.address.rsplit(':').next().unwrap()
}

#[test]
fn every_tool_reaches_a_name_that_listens_in_one_family() {
    let hosts = scratch("hosts", "::1 both\n127.0.0.1 both\n");
    let line = scratch("line", "hello\n");
    for listen in ["[::1]:0", "127.0.0.1:0"] {
        let server = Daemon::spawn_at(tickwire(SERVE), listen);
        let on_both = |tool: &str| {
            with_files(&[("/etc/hosts", &hosts)], &tool.replace("NAME", &format!("both:{}", port(&server))))
        };
        let Some(relay) = on_both("relay NAME").map(Daemon::spawn) else { return };
        assert_eq!(succeed(&format!("cat {}", relay.address), b"hello\n"), b"hello\n");
        assert_eq!(on_both(&format!("cat NAME < {line}")).unwrap().output().unwrap().stdout, b"hello\n");
        let load = on_both(
            "load NAME --scenario idle --clients 2 --duration 10ms --threshold stall<1m"
                .replace('<', "\\<")
                .as_str(),
        );
        assert!(load.unwrap().output().unwrap().status.success());
    }
}

#[test]
fn every_tool_names_a_missing_scope() {
    for tool in ["cat", "load", "relay", "serve --listen"] {
        fail(&format!("{tool} [fe80::1]:7777"), b"", 2, "needs a scope");
    }
}

#[test]
fn a_relay_on_a_wildcard_replies_from_the_address_that_was_dialled() {
    let server = Daemon::start(SERVE);
    for listen in ["0.0.0.0:0", "[::]:0"] {
        let relay = Daemon::spawn_at(tickwire(&format!("relay {}", server.address)), listen);
        assert_eq!(succeed(&format!("cat 127.9.8.7:{}", port(&relay)), b"hello\n"), b"hello\n");
    }
}

#[test]
fn a_memory_limit_is_read_under_either_version_of_control_groups() {
    let versions = [
        ("4:memory:/", "cgroup cgroup rw,memory", ["memory.limit_in_bytes", "memory.usage_in_bytes"]),
        ("0::/", "cgroup2 cgroup2 rw", ["memory.max", "memory.current"]),
    ];
    for (membership, mount, [limit, usage]) in versions {
        let group = scratch(limit, "") + ".d";
        std::fs::create_dir_all(&group).unwrap();
        for (name, text) in [(limit, "67108864\n"), (usage, "0\n"), ("memory.stat", "total_rss 0\nanon 0\n")]
        {
            std::fs::write(format!("{group}/{name}"), text).unwrap();
        }
        let cgroup = scratch("cgroup", format!("{membership}\n"));
        let mounts = scratch("mountinfo", format!("30 20 0:26 / {group} rw - {mount}\n"));
        let files = [("/proc/$$/cgroup", &*cgroup), ("/proc/$$/mountinfo", &mounts)];
        let Some(mut doctor) = with_files(&files, "doctor --max-connections 10000") else { return };
        let findings = String::from_utf8(doctor.output().unwrap().stdout).unwrap();
        assert!(findings.contains("and 64 MiB is available"), "{membership}: {findings}");
    }
}

/// A token for a server that has `key` for its token key, as a file.
fn token_for(server: &mut Daemon, key: &str) -> String {
    let public = server.logged("server key ")[..64].to_owned();
    let token = succeed(
        &format!("token --token-key {key} --server {} --server-key {public} --user-id 1", server.address),
        b"",
    );
    scratch(&format!("{}.token", port(server)), token)
}

#[test]
fn the_fleets_server_fits_its_limit_and_ends_when_its_players_have_left() {
    let (fleet, mut sidecar) = (include_str!("../../deploy/fleet.yaml"), Sidecar::new(Some([0, 5000])));
    assert!(fleet.contains("agones.image.sdk.cpuLimit") && fleet.contains("agones.image.sdk.memoryLimit"));
    assert!(
        fleet.contains("memory: 256Mi")
            && tickwire::Config::default().max_connections(5000).memory_needed() < 200 << 20
    );
    let key = scratch("fleet.key", format!("tickwire-token-key:{}", "7".repeat(64)));
    let arguments: Vec<&str> = fleet
        .split("args:\n")
        .nth(1)
        .unwrap()
        .lines()
        .map_while(|line| line.trim().strip_prefix("- "))
        .collect();
    let mut command = tickwire(
        &arguments
            .join(" ")
            .replace("/keys/token.key", &key)
            .replace("0.0.0.0:9100", "0")
            .replace("=world", "=echo"),
    );
    command.args(["--agones-grace", "1s"]).env("AGONES_SDK_HTTP_PORT", sidecar.port().to_string());
    let mut server = Daemon::spawn(command);
    sidecar.state = "Allocated";
    let token = token_for(&mut server, &key);
    succeed(&format!("cat {} --token {token}", server.address), b"");
    sidecar.serve_until(|sidecar| sidecar.count("POST /shutdown") == 1);
    drop(sidecar);
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn the_unit_requires_tokens_and_its_reload_is_a_hot_restart() {
    let (unit, folder) = (include_str!("../../deploy/tickwire.service"), tempfile::tempdir().unwrap());
    let folder = folder.path().display().to_string();
    let unit = unit
        .replace("/usr/local/bin/tickwire", env!("CARGO_BIN_EXE_tickwire"))
        .replace("%t/tickwire", &folder)
        .replace("%d", &folder)
        .replace("=/etc/tickwire", &format!("={folder}"));
    let values = |name: &'static str| unit.lines().filter_map(move |line| line.strip_prefix(name));
    for kind in values("LoadCredential=").filter_map(|value| value.split('.').next()) {
        std::fs::write(format!("{folder}/{kind}.key"), format!("tickwire-{kind}-key:{}", "7".repeat(64)))
            .unwrap();
    }
    let command = |name: &'static str| {
        let mut command = std::process::Command::new("sh");
        command.args(["-c", &format!("exec {} \"$@\"", values(name).next().unwrap()), "sh"]);
        command.envs(
            values("Environment=").flat_map(str::split_whitespace).filter_map(|pair| pair.split_once('=')),
        );
        command
    };
    let configure = |text: &str| std::fs::write(format!("{folder}/tickwire.toml"), text).unwrap();
    configure("max_connections = 8");
    let mut server = Daemon::spawn(command("ExecStart="));
    let token = token_for(&mut server, &format!("{folder}/token.key"));
    fail(&format!("cat {}", server.address), b"", 1, "token");

    let reload = || command("ExecReload=").stderr(std::process::Stdio::null()).status().unwrap().success();
    assert!(!reload(), "it would listen elsewhere");
    configure(&format!("max_connections = 9\nlisten = '{}'", server.address));
    assert!(reload());
    let successor = server.logged("INFO process ").split(' ').next().unwrap().parse().unwrap();
    let echo = support::run(&format!("cat {} --token {token}", server.address), b"hello\n");
    rustix::process::kill_process(
        rustix::process::Pid::from_raw(successor).unwrap(),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    assert_eq!(echo.stdout, b"hello\n");
}

#[test]
fn load_warns_of_trusting_any_key_only_if_a_group_does() {
    let key = scratch("trust.key", format!("tickwire-token-key:{}", "7".repeat(64)));
    let mut server = Daemon::start(&format!("{SERVE} --token-key {key}"));
    let pinned = format!(
        "[[group]]\ntoken = {{ key = '{key}', server_key = '{}' }}\n",
        &server.logged("server key ")[..64]
    );
    for (groups, warnings) in [(pinned.clone(), 0), (pinned + "[[group]]\n", 1)] {
        let file = scratch("trust.toml", format!("[[stage]]\nduration = '100ms'\nclients = 2\n{groups}"));
        let output = run(&format!("load {} --scenario {file}", server.address), b"");
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() != Some(2) && log.matches("trusting any").count() == warnings, "{log}");
    }
}
