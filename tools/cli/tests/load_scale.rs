//! `load` with several servers, many groups and several generators, and at the generator's own limits.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::Value;
use support::{Daemon, fail, load, outcome, run_limited, scratch, succeed};

const SERVE: &str = "serve --max-connections 256";

fn scenario(name: &str, clients: usize, length: &str, groups: &str) -> String {
    let stage = format!("stage = [{{ duration = '{length}', clients = {clients} }}]");
    scratch(name, format!("clients = {clients}\nthresholds = ['stall<1m']\n{stage}\n{groups}"))
}

#[test]
fn each_server_is_reported_beside_the_whole_with_its_own_metrics() {
    let mut first = Daemon::start(&format!("{SERVE} --metrics 127.0.0.1:0"));
    let (second, metrics) = (Daemon::spawn_at(support::tickwire(SERVE), "[::1]:0"), first.logged("http://"));
    let stream = "stream = [{ name = 'ping', rate = 10 }]";
    let groups = format!(
        "group = [{{ name = 'a', {stream} }}, {{ name = 'b', link = {{ delay = '1ms' }}, {stream} }}]"
    );
    let (file, page) = (scenario("servers.toml", 8, "1500ms", &groups), scratch("servers.html", ""));
    let servers = format!("{} {}", first.address, second.address);
    let flags = format!("--scenario {file} --metrics http://{metrics} --report {page} --seed 77");
    let report = load(&servers, &format!("{flags} --threshold {}.ping.count==60", second.address));
    for part in
        [&report["servers"][&first.address], &report["servers"][&second.address], &report["groups"]["b"]]
    {
        assert_eq!([&part["connections"], &part["operations"]["ping"]["count"]], [4, 60], "{part}");
    }
    assert!(report["operations"]["ping"]["count"] == 120 && report["connect_ms"]["max"].as_f64() > Some(0.0));
    let figures = &report["server_metrics"][format!("http://{metrics}")];
    assert!(figures["connections"] == 4 || figures["failed_scrapes"] != 0, "{figures}");
    let page = std::fs::read_to_string(page).unwrap();
    for words in [
        report["started_at"].as_str().unwrap(),
        &second.address,
        "link delay 1ms",
        ">77<",
        "ping: per second",
    ] {
        assert!(page.contains(words), "{words}");
    }
    fail(&format!("load {0} {0}", first.address), b"", 2, "given twice");
}

#[test]
fn metrics_that_are_not_a_servers_stop_the_test_before_it_runs() {
    let answers =
        [("200 OK", "<html>", "no `tickwire_connections`"), ("302 Found\r\nLocation: /", "", "status 302")];
    for (status, body, problem) in answers {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let answer = std::thread::spawn(move || {
            let (mut stream, mut request) = (listener.accept().unwrap().0, Vec::new());
            while !request.ends_with(b"\r\n\r\n") {
                request.push(0);
                stream.read_exact(std::slice::from_mut(request.last_mut().unwrap())).unwrap();
            }
            write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        });
        fail(&format!("load 127.0.0.1:9 --metrics {address}"), b"", 1, problem);
        answer.join().unwrap();
    }
}

#[test]
fn a_group_costs_neither_pools_nor_threads_of_its_own() {
    let server = Daemon::start(SERVE);
    let [few, many] = [2, 50].map(|count| {
        let group = "[[group]]\nstream = [{ rate = 1 }]\n";
        let groups = format!("{group}{group}link = {{ delay = '1ms' }}\n").repeat(count / 2);
        let file = scenario(&format!("{count}.toml"), 50, "5m", &groups);
        let mut load = Daemon::client(&format!("load {} --scenario {file}", server.address));
        load.logged("of 300s");
        let status = std::fs::read_to_string(format!("/proc/{}/status", load.child.id())).unwrap();
        let field = |name| {
            status.split(name).nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap()
        };
        (field("VmHWM:"), field("Threads:"))
    });
    assert!(many.0 < few.0 + 10_000 && many.1 == few.1, "{few:?} {many:?}");
}

#[test]
fn a_shortage_of_descriptors_is_named_as_the_generators_and_is_no_capacity() {
    let server = Daemon::start(SERVE);
    let file = scenario("files.toml", 8, "10ms", "group = [{ link = { delay = '1ms' } }]");
    let limited = |flags: &str| {
        run_limited("ulimit -n 64", &format!("load {} --scenario {file} {flags}", server.address))
    };
    let output = limited("--clients 100");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && errors.contains("of the generator, not of the server"),
        "{errors}"
    );

    let output = limited("--search --json");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["search"]["capacity"]), (Some(1), &Value::Null));
    assert!(
        report["search"]["limited_by"] == "generator"
            && report["failures"].to_string().contains("file descriptors")
    );
}

#[test]
fn a_servers_limit_on_one_address_is_no_capacity() {
    let server = Daemon::start(&format!("{SERVE} --max-connections-per-source 5"));
    let file = scenario("source.toml", 2, "10ms", "group = [{ link = { delay = '1ms' } }]");
    let (status, report) = outcome(&format!("load {} --scenario {file} --search", server.address));
    assert!(status == Some(1) && report["search"]["limited_by"] == "generator", "{}", report["search"]);
}

#[test]
fn the_job_passes_tokens_and_one_failed_generator_costs_no_other_its_results() {
    let job = include_str!("../../deploy/load-job.yaml");
    assert!(job.contains("backoffLimitPerIndex: 0") && !job.contains("backoffLimit:"));
    let key = scratch("job.key", format!("tickwire-token-key:{}", "7".repeat(64)));
    let mut server = Daemon::start(&format!("{SERVE} --token-key {key}"));
    let server_key = server.logged("server key ")[..64].to_owned();
    let arguments =
        job.split("args:\n").nth(1).unwrap().lines().map_while(|line| line.trim().strip_prefix("- "));
    let replacements = [
        ("192.0.2.1:7777", &*server.address),
        ("$(SERVER_KEY)", &server_key),
        ("=4000", "=8"),
        ("=2m", "=10ms"),
        ("=tick", "=idle"),
    ];
    let command = replacements
        .iter()
        .fold(arguments.collect::<Vec<_>>().join(" "), |all, (old, new)| all.replace(old, new));
    let logs = [0, 1, 2, 3].map(|index| {
        let command = command.replace("$(INDEX)", &index.to_string()) + " --threshold stall<1m";
        let mounted = command.replace("/run/secrets/tickwire/token.key", &key);
        let log = if index == 2 { support::run(&command, b"").stderr } else { succeed(&mounted, b"") };
        scratch(&format!("pod-{index}.log"), log)
    });
    let (status, report) = outcome(&format!("report {}", logs.join(" ")));
    assert_eq!((status, &report["verdict"], &report["connections"]), (Some(1), &"partial".into(), &6.into()));
}
