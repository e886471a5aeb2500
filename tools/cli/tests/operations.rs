//! Load tests, metrics, draining and settings, as scripts see them.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::io::Write;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::Value;
use support::{Daemon, fail, json_report, load, scrape, scratch, succeed, tickwire};

const SERVE: &str = "serve --max-connections 64";

fn numbers(text: &str) -> Vec<f64> {
    text.split([' ', ',', ';', '\n']).filter_map(|word| word.parse().ok()).collect()
}

#[test]
fn the_report_shows_the_loss_that_a_relay_caused() {
    let server = Daemon::start(SERVE);
    let mut relay = Daemon::start(&format!("relay {} --loss 15% --delay 5ms", server.address));
    // At this size no two messages share a datagram.
    let report = load(&relay.address, "--clients 20 --rate 200 --mode unreliable --size 1000 --duration 2s");
    let [up_in, _, up_out, down_in, _, down_out] = numbers(&relay.terminate().0)[..] else { panic!() };
    let caused = 1.0 - up_out / up_in * down_out / down_in;
    let reported = 1.0 - report["received"].as_f64().unwrap() / report["expected"].as_f64().unwrap();
    assert!((reported / caused - 1.0).abs() < 0.1, "{reported} reported, {caused} caused");
}

#[test]
fn the_metrics_are_well_formed_and_agree_with_the_report() {
    let mut server = Daemon::start(&format!("{SERVE} --shards 2 --metrics 0"));
    let metrics = server.logged("metrics on http://");
    let report = load(&server.address, "--clients 9 --rate 100 --duration 500ms");
    let page = scrape(&metrics);
    for (metric, field) in
        [("messages_received", "sent"), ("messages_sent", "received"), ("connects", "connections")]
    {
        assert!(page.contains(&format!("\ntickwire_{metric}_total {}\n", report[field])), "{metric}: {page}");
    }
    match Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn() {
        Ok(mut promtool) => {
            promtool.stdin.take().unwrap().write_all(page.as_bytes()).unwrap();
            assert!(promtool.wait().unwrap().success());
        }
        Err(error) => assert!(std::env::var_os("CI").is_none(), "CI needs promtool: {error}"),
    }
}

#[test]
fn a_drain_under_load_loses_no_accepted_message() {
    let mut server = Daemon::start(&format!("{SERVE} --metrics 0 --drain-timeout 1m"));
    let metrics = server.logged("metrics on http://");
    let relay = Daemon::start(&format!("relay {} --loss 5% --delay 5ms", server.address));
    let mut clients =
        tickwire(&format!("load {} --clients 8 --size 900 --duration 2m --json --quiet", relay.address));
    let clients = clients.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let sent = || numbers(scrape(&metrics).split("\ntickwire_messages_sent_total").nth(1).unwrap())[0];
    assert!((0..6000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        sent() > 2000.0
    }));
    let log = server.terminate().1;
    let report: Value = serde_json::from_slice(&clients.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(
        numbers(log.split("stopped after").nth(1).unwrap())[..2],
        [report["received"].as_f64().unwrap(), 0.0],
        "{log}"
    );
    assert_eq!([&report["misordered"], &report["duplicated"], &report["dropped_connections"]], [0, 0, 8]);
}

#[test]
fn generators_split_a_scenario_and_their_results_add_up() {
    let server = Daemon::start(SERVE);
    let groups = "[[group]]\nname = '<b>'\nshare = 2\nstream = [{ rate = 20 }, { rate = 10, mode = 'Reliable' }]\n\
        [[group]]\nsession = '300ms'\nlink = { delay = '2ms' }\nstream = [{ in_flight = 2 }]\n";
    let file =
        scratch("split.toml", format!("clients = 9\n[[stage]]\nduration = '1s'\nclients = 9\n{groups}"));
    let reports = [0, 1]
        .map(|index| load(&server.address, &format!("--scenario {file} --generators 2 --index {index}")));
    let [first, second] = [0, 1]
        .map(|index| scratch(&format!("part-{index}.json"), format!("a log line\n{}\n", reports[index])));
    let page = scratch("split.html", "");
    let merged = json_report(&format!("report {first} {second} --report {page}"));
    for field in ["clients", "connections", "offered", "sent", "received"] {
        assert_eq!(
            merged[field],
            reports.iter().map(|report| report[field].as_u64().unwrap()).sum::<u64>(),
            "{field}"
        );
    }
    assert!(merged["clients"] == 9 && merged["modes"]["reliable"]["received"] == 60, "{merged}");
    assert!(std::fs::read_to_string(page).unwrap().contains("<td>&lt;b&gt;</td>"));
    assert!(merged["missing_generators"] == 0 && reports[0]["missing_generators"] == 1);
    fail(&format!("report {first} {first}"), b"", 2, "twice");
    fail(&format!("report {file}"), b"", 2, "not the output of");
    fail(&format!("report {first} --threshold p50<1ns"), b"", 3, "missed: p50<1ns");
}

#[test]
fn a_search_finds_the_most_clients_that_pass() {
    let server = Daemon::start("serve --max-connections 11");
    let report =
        load(&server.address, "--scenario idle --duration 10ms --clients 3 --search --threshold stall<1m");
    assert_eq!(report["clients"], 11);
}

#[test]
fn refused_clients_do_not_count_as_the_loss_of_every_connection() {
    let server = Daemon::start("serve --max-connections 2");
    let file = scratch(
        "ramp.toml",
        "[[stage]]\nduration = '10ms'\nclients = 8\n[[stage]]\nduration = '3s'\nclients = 8\n[[group]]\nstream = [{ rate = 20, reply = 'none' }]\n",
    );
    let command = format!("load {} --scenario {file} --json", server.address);
    let report: Value = serde_json::from_slice(&fail(&command, b"", 1, "6 connection(s) failed")).unwrap();
    assert!(!report["failures"].to_string().contains("every connection"), "{report}");
    assert!(report["connections"] == 2 && report["failed_dials"] == 6, "{report}");
    assert!(report["unsolicited"] == report["received"] && report["expected"] == 0, "{report}");
}

#[test]
fn a_blank_list_and_a_lobby_on_raknet_are_refused_before_anything_starts() {
    fail("config --token-key=", b"", 2, "blank");
    fail("config --app lobby --protocol raknet", b"", 2, "native");
    fail("relay 127.0.0.1:9 --listen nonsense", b"", 2, "HOST:PORT");
}

#[test]
fn an_interrupted_test_or_search_still_reports() {
    ["", "--search --threshold dropped==0"].into_iter().for_each(interrupt);
}

fn interrupt(flags: &str) {
    let server = Daemon::start(SERVE);
    let mut clients = Daemon::client(&format!(
        "load {} --clients 2 --rate 10 --duration 5m --json {flags}",
        server.address
    ));
    clients.logged("of 300s");
    clients.signal(Signal::TERM);
    let report: Value = serde_json::from_reader(&mut clients.output).unwrap();
    assert_eq!(clients.child.wait().unwrap().code(), Some(1), "an interrupted run fails");
    assert!(
        report["interrupted"] == true
            && report["received"].as_u64() > Some(0)
            && report["received"] == report["sent"],
        "{report}"
    );
}

#[test]
fn a_clamped_socket_buffer_is_reported_with_its_fix() {
    let fix = "sysctl -w net.core.rmem_max=1073741824";
    let log = Daemon::start(&format!("{SERVE} --socket-buffer 1GiB")).terminate().1;
    let findings =
        String::from_utf8(succeed("doctor --max-connections 8 --socket-buffer 1GiB", b"")).unwrap();
    assert!(log.contains(fix) && findings.contains(fix) && findings.contains("MiB"), "{log}{findings}");
    let limit: usize =
        std::fs::read_to_string("/proc/sys/net/core/rmem_max").unwrap().trim().parse().unwrap();
    for (asked, warns) in [(limit, false), (limit + 4096, true)] {
        let log = Daemon::start(&format!("{SERVE} --socket-buffer {asked}")).terminate().1;
        assert_eq!(log.contains("rmem_max"), warns, "{asked}: {log}");
    }
}

#[test]
fn the_kernels_drops_are_logged_with_the_settings_to_change() {
    let mut server = Daemon::start(&format!("{SERVE} --socket-buffer 16KiB"));
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    server.signal(Signal::STOP);
    (0..5000).for_each(|_| _ = socket.send_to(&[0; 1000], &server.address));
    server.signal(Signal::CONT);
    assert!(server.logged("the kernel dropped ").contains("raise `socket_buffer` and net.core.rmem_max"));
}

#[test]
fn flags_win_over_the_environment_and_that_over_the_file() {
    let clean = "max_connections = 5_000\nshards = 2\ntimeout = '20s'\napp = 'world'\nblock = ['10.0.0.0/8']\n[channel.3]\nmax_message_size.reliable = '2KiB'\n";
    let print = |file: &str| {
        let mut command = tickwire(&format!("config --config {file} --timeout 30s"));
        String::from_utf8(
            command
                .envs([("TICKWIRE_SHARDS", "3"), ("TICKWIRE_TIMEOUT", "1s"), ("TICKWIRE_SERVICE_HOST", "x")])
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    let printed = print(&scratch("clean.toml", clean));
    for line in [
        "max_connections = 5000",
        "shards = 3",
        "timeout = \"30s\"",
        "app = \"world\"",
        "channel.3.max_message_size.reliable = \"2KiB\"",
    ] {
        assert!(printed.lines().any(|printed| printed == line), "{line} is not in {printed}");
    }
    let messy = format!(
        "\u{feff}{}",
        clean.replace('\n', "\r\n").replace("world", "WORLD").replace("reliable", "Reliable")
    );
    let wide: Vec<u8> = messy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [messy.as_bytes(), &wide, printed.as_bytes()] {
        assert_eq!(print(&scratch("other.toml", content)), printed);
    }
}

#[test]
fn a_wrong_setting_names_its_place_and_the_fix() {
    let cases = [
        (
            "\nmax_conections = 5",
            "wrong.toml:2: there is no setting `max_conections`; did you mean `max_connections`?",
        ),
        ("timeout = 10", "wrong.toml:1: invalid `timeout` \"10\": expected a duration with its unit"),
        ("\n\nshards = 0", "wrong.toml:3: invalid `shards`: 0 is not from 1 to 255"),
        ("app = world", "wrong.toml:1: "),
        ("lisen = '\\u001b'", "did you mean `listen`?"),
    ];
    cases.into_iter().for_each(|(text, message)| {
        _ = fail(&format!("config --config {}", scratch("wrong.toml", text)), b"", 2, message)
    });
    let output = tickwire("config").env("TICKWIRE_SHARD", "2").output().unwrap();
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("TICKWIRE_SHARD: there is no setting `shard`; did you mean `shards`?")
    );
}
