//! The commands on RakNet and Radon.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use support::{Daemon, fail, load, succeed};

/// Radon gives up after a few resends, which a busy machine could bring about.
const SERVE: &str = "serve --max-connections 64 --radon-max-resends 255";

#[test]
fn serve_load_and_cat_work_together_with_no_other_flag() {
    for (protocol, scenarios) in
        [("raknet", &["echo", "bulk", "churn", "idle"][..]), ("radon", &["echo --rate 50", "idle"])]
    {
        let server = Daemon::start(&format!("{SERVE} --protocol {protocol}"));
        assert_eq!(
            succeed(&format!("cat {} --protocol {protocol} --linger 2s", server.address), b"hello\n"),
            b"hello\n"
        );
        for scenario in scenarios {
            let report = load(
                &server.address,
                &format!("--protocol {protocol} --clients 4 --duration 500ms --scenario {scenario}"),
            );
            assert!(
                report["received"] == report["sent"] && (report["sent"] == 0) == (*scenario == "idle"),
                "{report}"
            );
        }
        let world = Daemon::start(&format!("{SERVE} --protocol {protocol} --app world"));
        let report = load(
            &world.address,
            &format!("--protocol {protocol} --scenario tick --clients 10 --duration 1s"),
        );
        assert!(report["expected"] == 350 && report["latency_ms"]["p50"].as_f64() > Some(0.0), "{report}");
    }
}

#[test]
fn asking_for_what_a_protocol_lacks_is_wrong_usage() {
    fail("serve --protocol raknet --security encrypted", b"", 2, "raknet has no encryption");
    fail("cat 127.0.0.1:9 --protocol radon --security checksum", b"", 2, "radon has no encryption");
    fail(
        "cat 127.0.0.1:9 --protocol radon --mode reliable-ordered",
        b"",
        2,
        "radon has no reliable-ordered mode",
    );
    fail("load 127.0.0.1:9 --protocol radon --mode unreliable", b"", 2, "radon has no unreliable mode");
    fail("load 127.0.0.1:9 --protocol radon --scenario churn", b"", 2, "no way to leave");
}

#[test]
fn cat_counts_the_prefix_against_the_limit_and_refuses_an_empty_radon_line() {
    let (raknet, radon) = (
        Daemon::start(&format!("{SERVE} --protocol raknet")),
        Daemon::start(&format!("{SERVE} --protocol radon")),
    );
    let command = format!("cat {} --protocol raknet --mode reliable --linger 0s", raknet.address);
    succeed(&command, &[b'x'; 1339]);
    fail(&command, &[b'x'; 1340], 1, "longer than 1339 bytes");
    fail(
        &format!("cat {} --protocol radon --linger 0s", radon.address),
        b"\n",
        1,
        "line 1: this protocol cannot carry an empty",
    );
}

#[test]
fn a_ping_reply_of_any_bytes_reads_back_from_the_printed_settings() {
    let printed =
        succeed("config --protocol RakNet --raknet-ping-reply %00%05caf%C3%A9%22 --raknet-cookies", b"");
    let file = support::scratch("raknet.toml", &printed);
    assert_eq!(succeed(&format!("config --config {file}"), b""), printed);
    let server = Daemon::start(&format!("{SERVE} --config {file}"));
    let pong = tickwire::raknet::ping(&server.address, std::time::Duration::from_secs(60)).unwrap();
    assert_eq!(pong.reply(), "\0\x05café\"".as_bytes());
}
