//! A capture, a key log, `tickwire decrypt` and the dissector show every frame in `tshark`.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use pcap_file::DataLink;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapWriter};
use support::{Daemon, fail, run_tool, scratch, scratch_folder, succeed};
use tickwire::sim::{Datagram, Link, Simulator};
use tickwire::{Channel, Cipher, Client, Config, Credentials, Mode, Security, Server};

fn address(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

/// A connection that uses every frame but a recall, crosses a change of keys, roams and closes.
fn converse(config: Config, key_logs: [&str; 2]) -> Vec<Datagram> {
    let (here, there, mut sim) = (address("192.0.2.1:4567"), address("198.51.100.1:4000"), Simulator::new(3));
    let config = config.max_connections(1).channel(2, Channel::default().keys(4));
    sim.capture();
    sim.set_link(there, Link::default().delay(Duration::from_millis(30)).loss(0.1));
    let mut server = sim.server(here, config.clone().key_log(key_logs[0])).unwrap();
    let credentials = Credentials::trust_anyone().hello(b"hi".as_slice());
    let mut client = sim.client(there, here, &credentials, config.key_log(key_logs[1])).unwrap();
    let tick = |sim: &mut Simulator, server: &mut Server, client: &mut Client| {
        drop((server.poll().unwrap(), client.poll().unwrap()));
        sim.advance(Duration::from_millis(20));
    };
    while !client.is_connected() {
        tick(&mut sim, &mut server, &mut client);
    }
    for number in 0..400 {
        client.send(Mode::ReliableOrdered.on(1), format!("input {number:03}").as_bytes()).unwrap();
        client.send(Mode::UnreliableSequenced.on(2).with_key(3).with_receipt(0), b"keyed").unwrap();
        client.send(Mode::Reliable.on(4).with_max_resends(0), &[4; 300]).unwrap();
        (0..2).for_each(|_| client.send(Mode::Unreliable, b"member").unwrap());
        match number {
            100 => client.send(Mode::ReliableOrdered, &vec![7; 300_000]).unwrap(),
            200 => {
                let id = server.connections()[0];
                server.redirect(id, address("10.0.0.1:9"), Credentials::trust_anyone(), b"hi").unwrap();
            }
            300 => sim.rebind(there, address("203.0.113.5:4001")),
            _ => {}
        }
        tick(&mut sim, &mut server, &mut client);
    }
    client.close(42);
    (0..200).for_each(|_| tick(&mut sim, &mut server, &mut client));
    sim.capture()
}

fn write_capture(path: &str, datagrams: &[Datagram]) {
    let header = PcapHeader { datalink: DataLink::ETHERNET, snaplen: 1 << 18, ..PcapHeader::default() };
    let mut writer = PcapWriter::with_header(std::fs::File::create(path).unwrap(), header).unwrap();
    for Datagram { sent_at, from, to, bytes, .. } in datagrams {
        let (SocketAddr::V4(from), SocketAddr::V4(to), mut frame) = (from, to, Vec::new()) else {
            unreachable!()
        };
        let headers = etherparse::PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4(
            from.ip().octets(),
            to.ip().octets(),
            64,
        );
        headers.udp(from.port(), to.port()).write(&mut frame, bytes).unwrap();
        writer.write_packet(&PcapPacket::new(*sent_at, frame.len() as u32, frame).unwrap()).unwrap();
    }
}

/// Joins what a segmented send would have, as a capture on the sender shows it.
fn segmented(datagrams: &[Datagram]) -> Vec<Datagram> {
    let is_one_send = |one: &Datagram, next: &Datagram| {
        (one.sent_at, one.from, one.bytes.len(), one.bytes[0] >> 1)
            == (next.sent_at, next.from, next.bytes.len(), 0x14)
    };
    let join = |run: &[Datagram]| {
        let mut joined = run[0].clone();
        joined.bytes = run.iter().flat_map(|one| one.bytes.clone()).collect();
        joined
    };
    datagrams.chunk_by(is_one_send).flat_map(|run| run.chunks(40)).map(join).collect()
}

/// Every value that a field has in the packets that the dissector takes.
fn values(capture: &str, field: &str) -> Option<BTreeSet<String>> {
    let script = format!("{capture}.lua");
    std::fs::write(&script, succeed("dissector", b"")).unwrap();
    let output = run_tool(
        "tshark",
        &[
            "-X",
            &format!("lua_script:{script}"),
            "-r",
            capture,
            "-Y",
            "tickwire",
            "-T",
            "fields",
            "-e",
            field,
        ],
    )?;
    Some(output.split(['\n', ',']).filter(|value| !value.is_empty()).map(str::to_owned).collect())
}

#[track_caller]
fn assert_shows_everything(capture: &str) {
    let Some(frames) = values(capture, "tickwire.frame") else { return };
    let all = "AckRanges Bundle Close Credit Fragment Grant Message Offer Padding PathChallenge PathResponse Ping Redirect RedirectAnswer Report Skip \
               Successor TimeReply TimeRequest";
    assert_eq!(frames, all.split(' ').map(str::to_owned).collect());
    let messages = values(capture, "tickwire.message").unwrap();
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    for text in ["input 000", "input 399", "keyed", "member"] {
        assert!(messages.contains(&hex(text)), "{text}");
    }
    for (field, expected) in [
        ("hello", "6869"),
        ("code", "042"),
        ("port", "9"),
        ("outcome", "254"),
        ("key", "3"),
        ("sealed", ""),
        ("malformed", ""),
    ] {
        assert_eq!(
            values(capture, &format!("tickwire.{field}")).unwrap().into_iter().collect::<String>(),
            expected,
            "{field}"
        );
    }
}

#[track_caller]
fn decrypt(capture: &str, key_log: &str) -> String {
    String::from_utf8(succeed(&format!("decrypt {capture} --key-log {key_log}"), b"")).unwrap()
}

#[test]
fn every_frame_shows_under_either_cipher_with_either_ends_log() {
    for (cipher, end) in [(Cipher::AesGcm, 0), (Cipher::ChaChaPoly, 1)] {
        let folder = scratch_folder(&format!("{cipher:?}"));
        let logs = ["server", "client"].map(|end| format!("{folder}/{end}.keys"));
        let datagrams = converse(Config::default().cipher(cipher), [&logs[0], &logs[1]]);
        assert_eq!(std::fs::read(&logs[0]).unwrap(), std::fs::read(&logs[1]).unwrap());
        let (sealed, joined) = (
            datagrams.iter().filter(|one| matches!(one.bytes[0], 0x24..=0x29)).count(),
            segmented(&datagrams),
        );
        assert!(joined.len() < datagrams.len());
        let mut capture = format!("{folder}/all.pcap");
        write_capture(&capture, &joined);
        assert!(values(&capture, "tickwire.frame").is_none_or(|frames| frames.is_empty()));
        if end == 1 && run_tool("editcap", &["-F", "pcapng", &capture, &format!("{capture}ng")]).is_some() {
            capture += "ng";
        }
        let summary = decrypt(&capture, &logs[end]);
        assert!(
            summary.ends_with(&format!(": {sealed} packets decrypted, 0 datagram(s) without a key\n")),
            "{summary}"
        );
        let clear = capture.replace("all.", "all-decrypted.");
        assert_shows_everything(&clear);
        for secret in [&clear, &logs[end]] {
            assert_eq!(std::fs::metadata(secret).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}

#[test]
fn a_connection_with_checksums_needs_no_key_and_logs_none() {
    let (capture, log) = (scratch("checksum.pcap", ""), format!("{}/keys", scratch_folder("checksum")));
    write_capture(
        &capture,
        &segmented(&converse(Config::default().security(Security::Checksum), [&log, &log])),
    );
    assert!(values(&capture, "tickwire.message").is_none_or(|messages| messages.contains("6b65796564")));
    assert!(values(&capture, "tickwire.malformed").is_none_or(|found| found.is_empty()));
    fail(&format!("decrypt {capture} --key-log {log}"), b"", 2, "it has no Tickwire keys");
}

/// Changes a few bytes, mostly among the headers, and may cut the rest off or mark it as decrypted.
fn damage(datagram: &Datagram, random: &mut fastrand::Rng) -> Datagram {
    let mut damaged = datagram.clone();
    let bytes = &mut damaged.bytes;
    for _ in 0..random.usize(..4) {
        let reach = bytes.len().min(1 << random.usize(4..9));
        bytes[random.usize(..reach)] = random.u8(..) >> random.u8(..8);
    }
    match random.u8(..8) {
        0 | 1 => bytes[0] = 0x20 | random.u8(..16),
        2 => bytes.extend(b"tickwire-decrypt"),
        _ => {}
    }
    if random.bool() {
        let most = 1 << random.usize(4..11);
        bytes.truncate(random.usize(1..most));
    }
    damaged
}

/// libFuzzer cannot guide Lua in another process. With `FUZZ_SECONDS` set, this draws new damage for that long.
#[test]
fn the_dissector_says_what_is_wrong_with_any_damaged_datagram() {
    let reasons = [
        "a successor follows no plain reliable message",
        "a varint is too long",
        "it ends too soon",
        "the frame is unknown",
        "the kind is unknown",
        "there is no such mode",
    ];
    let reasons = BTreeSet::from(reasons.map(|reason| format!("Malformed: {reason}")));
    let (capture, log) = (scratch("damaged.pcap", ""), format!("{}/keys", scratch_folder("damaged")));
    let whole = segmented(&converse(Config::default().security(Security::Checksum), [&log, &log]));
    let seconds = std::env::var("FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (started, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    for round in 1.. {
        // The whole request before each tells the dissector again that the connection has only checksums.
        let draw = |_| [whole[0].clone(), damage(&whole[random.usize(..whole.len())], &mut random)];
        write_capture(&capture, &(0..20_000).flat_map(draw).collect::<Vec<_>>());
        let Some(found) = values(&capture, "_ws.expert.message") else { return };
        // Some reasons are rare, and a round need not meet them.
        assert!(found.is_subset(&reasons) && found.len() >= 3, "{found:?}; see {capture}");
        if started.elapsed().as_secs() >= seconds {
            return println!("{round} rounds of 20,000 damaged datagrams");
        }
    }
}

#[test]
fn a_capture_may_begin_late_or_be_cut_short_and_a_log_may_be_shared_or_edited() {
    let folder = scratch_folder("late");
    let (log, capture) = (format!("{folder}/keys"), format!("{folder}/late.pcap"));
    let datagrams = converse(Config::default(), [&log, &log]);
    let late = &datagrams[datagrams.len() - 300..];
    write_capture(&capture, late);
    let (line, bytes) = (std::fs::read_to_string(&log).unwrap(), std::fs::read(&capture).unwrap());
    let other = line.replace(line.split(' ').next_back().unwrap(), &format!("{}\n", "ab".repeat(32)));
    let other = other.replace(line.split(' ').nth(5).unwrap(), &"cd".repeat(32));
    let edited = format!(
        "\u{feff}# keys\r\n\r\nCLIENT_RANDOM 00 11\r\n{other}{}",
        line.to_uppercase().replace('\n', "\r\n")
    );
    std::fs::write(&capture, &bytes[..bytes.len() - 5]).unwrap();
    let summary = decrypt(&capture, &scratch("edited.keys", edited));
    assert!(summary.ends_with(": 299 packets decrypted, 0 datagram(s) without a key\n"), "{summary}");

    fail(&format!("decrypt {capture} --key-log {log}"), b"", 2, "it exists");
    let output = format!("--output {folder}/other.pcap");
    fail(
        &format!("decrypt {capture} --key-log {} {output}", scratch("other.keys", other)),
        b"",
        1,
        "nothing was decrypted; 299 ",
    );
    fail(&format!("decrypt {log} --key-log {log} {output}"), b"", 2, "not a pcap or pcapng file");
    fail(
        &format!("decrypt {capture} --key-log {} {output}", scratch("cut.keys", &line[..60])),
        b"",
        2,
        "line 1: ",
    );
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 3);
}

#[test]
fn a_server_logs_keys_only_when_asked_and_only_to_a_private_file() {
    let log = format!("{}/keys", scratch_folder("serve"));
    let mut server = Daemon::start(&format!("serve --max-connections 8 --shards 2 --key-log {log}"));
    (0..3).for_each(|_| _ = succeed(&format!("cat {} --linger 10ms", server.address), b"hello\n"));
    assert!(server.terminate().1.contains("writing every connection's secrets to"));
    assert_eq!(tickwire::Decryptor::new(&std::fs::read_to_string(&log).unwrap()).unwrap().connections(), 3);
    std::fs::set_permissions(&log, PermissionsExt::from_mode(0o644)).unwrap();
    fail(&format!("serve --listen 0 --key-log {log}"), b"", 2, "chmod 600");
    assert!(String::from_utf8(succeed("config", b"")).unwrap().contains("key_log = \"auto\""));
}
