//! What `load`, `report`, `demo` and `relay` read and write, and what they refuse.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Output;

use support::{Daemon, fail, run, run_limited, scratch, succeed, tickwire};

const RESULTS: &str = include_str!("../../load/tests/reports-0.1.0/echo.json");
const STAGE: &str = "clients = 1\n[[stage]]\nduration = '10ms'\nclients = 1\n";
const SECRET: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

fn server() -> Daemon {
    Daemon::start("serve --max-connections 8")
}

fn unused_path(name: &str) -> String {
    let path = scratch(name, "");
    fs::remove_file(&path).unwrap();
    path
}

fn all_text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

#[test]
fn a_page_never_replaces_results() {
    let (first, second) = (scratch("first.json", RESULTS), scratch("second.json", RESULTS));
    let (hard, soft) = (unused_path("hard.html"), unused_path("soft.html"));
    fs::hard_link(&second, &hard).unwrap();
    symlink(&first, &soft).unwrap();
    for page in [&first, &second, &hard, &soft] {
        fail(&format!("report --report {page} {second}"), b"", 2, "--report");
        assert_eq!(fs::read_to_string(page).unwrap(), RESULTS);
    }
}

#[test]
fn a_page_never_replaces_a_scenario_or_a_key() {
    let (server, key) = (server(), scratch("key.html", format!("tickwire-token-key:{SECRET}")));
    let text = format!("{STAGE}[[group]]\ntoken = {{ key = '{key}', server_key = '{SECRET}' }}");
    let scenario = scratch("scenario.html", &text);
    let by_flag = format!("--token-key {key} --server-key {SECRET} --report {key}");
    for flags in [
        format!("--scenario {scenario} --report {scenario}"),
        format!("--scenario {scenario} --report {key}"),
        by_flag,
    ] {
        fail(&format!("load {} {flags}", server.address), b"", 2, "is an input");
    }
    assert!(
        fs::read_to_string(scenario).unwrap() == text && fs::read_to_string(key).unwrap().contains(SECRET)
    );
}

#[test]
fn a_full_disk_keeps_the_old_page_and_the_results_are_printed() {
    let (results, page) = (scratch("full.json", RESULTS), scratch("full.html", "the old page"));
    let output = run_limited("trap '' XFSZ; ulimit -f 1", &format!("report {results} --report {page}"));
    assert_eq!(fs::read_to_string(page).unwrap(), "the old page");
    assert!(output.status.code() == Some(1) && output.stdout.starts_with(b"clients"), "{output:?}");
}

#[test]
fn a_page_is_written_through_links_and_to_standard_output() {
    let (results, page, link) =
        (scratch("link.json", RESULTS), unused_path("target.html"), unused_path("link.html"));
    symlink(&page, &link).unwrap();
    succeed(&format!("report {results} --report {link}"), b"");
    fs::set_permissions(&page, fs::Permissions::from_mode(0o660)).unwrap();
    succeed(&format!("report {results} --report {link}"), b"");
    assert!(fs::read_link(link).is_ok() && fs::read_to_string(&page).unwrap().starts_with("<!doctype"));
    assert_eq!(fs::metadata(page).unwrap().permissions().mode() & 0o777, 0o660);

    let (command, log) = (format!("report {results} --report /dev/stdout"), scratch("stdout.log", ""));
    assert!(tickwire(&command).stdout(File::create(&log).unwrap()).status().unwrap().success());
    for printed in [String::from_utf8(succeed(&command, b"")).unwrap(), fs::read_to_string(log).unwrap()] {
        assert!(printed.contains("\nreceived ") && printed.contains("<!doctype"), "{printed}");
    }
}

#[test]
fn a_run_that_cannot_start_leaves_no_page() {
    let (server, page) = (server(), unused_path("none.html"));
    fail(&format!("load {} --clients 9 --report {page}", server.address), b"", 1, "the server is full");
    assert!(!fs::exists(page).unwrap());
}

#[test]
fn an_endless_file_and_an_absurd_count_are_refused() {
    let (server, huge) = (server(), scratch("huge.json", ""));
    File::create(&huge).unwrap().set_len(1 << 34).unwrap();
    let load = format!("load {}", server.address);
    let cases = [
        ("report /dev/zero".to_owned(), "128 MiB"),
        (format!("report {huge}"), "1024 MiB"),
        (format!("{load} --clients 1000000000"), "10000000"),
        (format!("{load} --duration 1ms --threshold dropped==0 --search 0"), "10000000"),
        (format!("{load} --duration 1ms --shards 1000"), "255"),
        (format!("{load} --duration 1ms --generators 99999999999 --index 0"), "10000"),
        ("demo --clients 1000000000".to_owned(), "10000000"),
        ("demo --protocol raknet --shards 18446744073709551615".to_owned(), "255"),
    ];
    for (arguments, limit) in cases {
        let output = run_limited("ulimit -v 1000000", &arguments);
        assert!(
            output.status.code() == Some(2) && all_text(&output).contains(limit),
            "{arguments}: {output:?}"
        );
    }
    fs::remove_file(huge).unwrap();
}

#[test]
fn a_relay_aimed_at_itself_is_refused() {
    // Below the ephemeral range, so that no other test can be given this port meanwhile.
    let first = 10_000 + (std::process::id() % 20_000) as u16;
    let port =
        (first..first + 100).find(|&port| std::net::UdpSocket::bind(("0.0.0.0", port)).is_ok()).unwrap();
    let cases = [
        ("0.0.0.0", "127.0.0.1"),
        ("0.0.0.0", "127.0.0.2"),
        ("127.0.0.1", "0.0.0.0"),
        ("127.0.0.1", "[::ffff:127.0.0.1]"),
    ];
    for (listen, server) in cases {
        fail(&format!("relay {server}:{port} --listen {listen}:{port} --duration 1ms"), b"", 2, "to itself");
    }
    succeed(&format!("relay 127.0.0.2:{port} --listen 127.0.0.1:{port} --duration 1ms"), b"");
}

#[test]
fn ambiguous_flags_are_refused() {
    let server = server();
    let relay = format!("relay {} --listen 127.0.0.1:0 --duration 1ms", server.address);
    let load = format!("load {} --clients 1 --duration 10ms", server.address);
    let cases = [
        (&relay, "--loss 80% --burst 2", "at least 4"),
        (&relay, "--bandwidth infmbit", "1000gbit"),
        (&relay, "--delay 15M", "15M"),
        (&load, "--threshold loss<1", "1% or 100%"),
        (&load, "--threshold p0.99<1s", "p99"),
        (&load, "--start-at 2020-01-01T12:00:00", "UTC"),
    ];
    cases.iter().for_each(|(command, flags, advice)| _ = fail(&format!("{command} {flags}"), b"", 2, advice));
}

#[test]
fn a_scenario_file_with_an_ambiguous_or_surplus_entry_is_refused() {
    let (server, many) = (server(), "[[group]]\n".repeat(1001));
    let cases = [
        ("[[Stage]]\nduration = '10ms'\nclients = 1\n[[group]]", "`Stage` and `stage`"),
        ("[[group]]\nstream = [{ in_flight = 1, In-Flight = 2 }]", "`In-Flight` and `in_flight`"),
        ("[[group]]\nlink = [{ delay = '1ms' }, { loss = '1%' }]", "`link` takes one"),
        ("[[group]]\nname = { first = 'a' }", "invalid `name`"),
        ("[[group]]\nsession = []", "`session` takes one"),
        (
            "[[group]]\nstream = [{ rate = 30, reply = 'world' }, { rate = 30, reply = 'world', channel = 1 }]",
            "one `world`",
        ),
        (&many, "at most 1000"),
    ];
    for (text, problem) in cases {
        let file = scratch("ambiguous.toml", format!("{STAGE}{text}"));
        fail(&format!("load {} --scenario {file}", server.address), b"", 2, problem);
    }
}

#[test]
fn a_scenario_file_takes_every_link_option_of_the_relay() {
    let link = "link = { reorder = '1%', reorder-by = '1ms', corrupt = 0, max_datagram = '2KiB' }";
    let file = scratch("link.toml", format!("{STAGE}[[group]]\n{link}"));
    let server = server();
    assert_eq!(support::load(&server.address, &format!("--scenario {file}"))["connections"], 1);
}

#[test]
fn a_key_in_place_of_a_path_is_not_shown() {
    let (server, key) = (server(), format!("tickwire-token-key:{SECRET}"));
    let text = format!("{STAGE}[[group]]\ntoken = {{ key = '{key}', server_key = '{}' }}", "1".repeat(64));
    let load = format!("load {} --scenario", server.address);
    let commands = [
        format!("{load} {}", scratch("inline.toml", text)),
        format!("{load} {key}"),
        format!("{load} {}", scratch("token.key", &key)),
        format!("report {key}"),
        format!("report {}", scratch("quoted.json", format!("\"{key}\""))),
        format!("report {}", scratch("nested.json", format!("{{\"detail\":\"{key}\"}}"))),
    ];
    for command in commands {
        let output = run(&command, b"");
        assert!(output.status.code() == Some(2) && !all_text(&output).contains(SECRET), "{output:?}");
    }
}

#[test]
fn names_reach_the_terminal_as_text() {
    let (server, name) = (server(), "a\u{202e}b\u{9b}c\u{7f}");
    let text =
        format!("name = 'x\u{202e}'\n{STAGE}[[group]]\nname = \"a\\u202eb\\u009bc\\u007f\"\n[[group]]");
    let scenario = scratch("names.toml", text);
    let load = format!("load {} --scenario {scenario} --clients 2", server.address);
    let json = succeed(&format!("{load} --json"), b"");
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&json).unwrap()["detail"]["groups"][0]["name"],
        name
    );
    let results =
        scratch("names.json", RESULTS.replace(r#""last_drop":null"#, &format!(r#""last_drop":"{name}""#)));
    for command in [format!("{load} --json"), load, format!("report {results}"), format!("report {name}")] {
        let printed = all_text(&run(&command, b""));
        assert!(!printed.contains(['\u{202e}', '\u{9b}', '\u{7f}']), "{command:?}: {printed:?}");
    }
}
