//! Holds the examples in the manual to what the code writes, and frames to a round trip.

use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngSeed};

use super::denial::Denial;
use super::frame::{self, Close, Control, Frame, Parser};
use super::handshake::{Attempt, BARE_REQUEST, Cookie, Request, ToClient, ToServer};
use super::header::{HEADER, HISTORY, Header};
use super::parameters::Parameters;
use super::redirect::RedirectFrame;
use super::sealed::{JoinBody, Verdict, write_withdraw};
use super::{FullId, VERSION};
use crate::base::bytes::Writer;
use crate::base::time::unix_micros;
use crate::base::{DenyReason, DisconnectReason, Mode, RedirectError, StreamId};
use crate::config::{Channel, Config};
use crate::delivery::{Body, PacketSet, Part};
use crate::protocol::connection::Side;
use crate::protocol::native::protection::{Protection, Salt};
use crate::queues::OtherServer;
use crate::security::noise::{self, Initiator};
use crate::security::{Cipher, DecodedCredentials, Security, ServerKey, TokenClaims, TokenKey};

const PROTOCOL_ID: u64 = 0x0102;
const ATTEMPT: Attempt = Attempt { client_id: 7, nonce: 0x1122_3344_5566_7788 };
const COOKIE: Cookie = Cookie { shard: 1, issued_at: 0xAA_AAAA_AAAA_AAAA, mac: 0xAAAA_AAAA_AAAA_AAAA };
const SERVER_ID: FullId = FullId { id: 0x0100_0005, tail: 0xBBBB_BBBB_BBBB_BBBB };
const RESET_TOKEN: u128 = u128::MAX / 15 * 12;

/// The bytes of the manual's block that is tagged `hex name`. What follows a `#` is a remark.
#[track_caller]
fn assert_documented(name: &str, bytes: &[u8]) {
    let manual =
        [include_str!("../../../../docs/protocol.md"), include_str!("../../../../docs/security.md")].concat();
    let block = manual.split_once(&format!("```hex {name}\n")).and_then(|(_, rest)| rest.split("```").next());
    let digits = block
        .unwrap_or_default()
        .lines()
        .flat_map(|line| line.split('#').next())
        .flat_map(str::split_whitespace);
    assert_eq!(digits.collect::<String>(), data_encoding::HEXLOWER.encode(bytes), "the example `{name}`");
}

fn written(write: impl FnOnce(&mut [u8]) -> usize) -> Vec<u8> {
    let mut buffer = [0; 1500];
    let len = write(&mut buffer);
    buffer[..len].to_vec()
}

fn part(mode: Mode, channel: u8, id: u32, body: Body) -> Part {
    Part {
        stream: StreamId { channel, mode },
        key: None,
        receipt: false,
        bundle: false,
        members: 0,
        id,
        body,
    }
}

fn data_packet(mut protection: Protection) -> Vec<u8> {
    written(|buffer| {
        let header = Header {
            ack_now: false,
            destination: 0x0100_0005,
            number: 0xFF_FF02,
            ack: 0xFF_FF03,
            history: 0b101,
            arrived_at: 1_000_000,
            ack_delay: Some(2000),
        };
        header.write(buffer);
        let mut writer = Writer::new(&mut buffer[HEADER..]);
        frame::write_part(&mut writer, &part(Mode::ReliableOrdered, 2, 0xFFF0, Body::Whole), b"abc");
        frame::write_part(&mut writer, &part(Mode::Unreliable, 0, 0, Body::Whole), b"z");
        let len = HEADER + writer.len() + protection.trailer();
        protection.seal(&mut Default::default(), 0xFF_FF02, &mut buffer[..len], HEADER).unwrap();
        len
    })
}

fn parameters_of(config: &Config) -> Parameters {
    Parameters::of(&config.wire, &config.rules)
}

fn request(security: Security, len: usize) -> Request<'static> {
    Request {
        version: VERSION,
        protocol_id: PROTOCOL_ID,
        security: Some(security),
        cookie: None,
        offer: None,
        len,
    }
}

/// A cookie and the default parameters.
fn reply_payload() -> Vec<u8> {
    let cookie = written(|buffer| {
        COOKIE.write(&mut Writer::new(buffer));
        Cookie::LEN
    });
    [&cookie[..], &parameters_of(&Config::default()).encode()].concat()
}

fn assert_answer_documented(name: &str, answer: ToClient, attempt: Attempt) {
    assert_documented(name, &written(|buffer| answer.write(buffer, Salt::of(PROTOCOL_ID), attempt)));
}

#[test]
fn the_manual_shows_a_checksum_connection_as_it_is() {
    let protection = |side| Protection::checksum(PROTOCOL_ID, ATTEMPT.nonce, side);
    let join = JoinBody { hello: b"hi", token: &[], parameters: &parameters_of(&Config::default()).encode() };
    let close = Close::of(DisconnectReason::Closed(42));
    assert_documented(
        "request",
        &written(|buffer| request(Security::Checksum, BARE_REQUEST).write(buffer, ATTEMPT)),
    );
    assert_answer_documented("cookie", ToClient::Cookie(COOKIE), ATTEMPT);
    assert_answer_documented("deny", ToClient::Deny(DenyReason::WrongVersion.into()), ATTEMPT);
    assert_answer_documented("reply", ToClient::Reply(&reply_payload()), ATTEMPT);
    assert_documented(
        "join",
        &written(|buffer| join.write(buffer, ATTEMPT, &COOKIE, &mut protection(Side::Client)).unwrap()),
    );
    assert_documented(
        "verdict",
        &Verdict::Accept(SERVER_ID, RESET_TOKEN).seal(ATTEMPT, &mut protection(Side::Server)),
    );
    assert_documented(
        "withdraw",
        &written(|buffer| {
            write_withdraw(buffer, (ATTEMPT, &COOKIE), close, &mut protection(Side::Client)).unwrap()
        }),
    );
    assert_documented("data", &data_packet(protection(Side::Client)));
}

#[test]
fn the_manual_shows_parameters_and_a_reset_as_they_are() {
    let channel = Channel::default().keys(4).max_message_size(Mode::Unreliable, 100);
    let config = Config::default().timeout(Duration::from_secs(2)).channel(2, channel);
    assert_documented("parameters", &parameters_of(&config).encode());
    let probe = |buffer: &mut [u8]| ToServer::write_reset_probe(buffer, Salt::of(PROTOCOL_ID), SERVER_ID, 7);
    assert_documented("reset-probe", &written(probe));
    assert_answer_documented(
        "reset",
        ToClient::Reset(RESET_TOKEN),
        Attempt { client_id: 7, nonce: SERVER_ID.tail },
    );
}

#[test]
fn the_manual_shows_an_encrypted_connection_and_a_token_as_they_are() {
    let [server, client_ephemeral, server_ephemeral] =
        [1, 2, 3].map(|byte| ServerKey::from_bytes([byte; 32]));
    let prologue = &ATTEMPT.prologue(PROTOCOL_ID);
    let initiator = Initiator { cipher: Cipher::AesGcm, prologue, server: Some(server.public_key()) };
    let (suite, offer, reply) =
        (initiator.suite(), initiator.offer(&client_ephemeral).unwrap(), &mut [0; 200]);
    let (len, secrets) =
        noise::respond(suite, prologue, (&server, &server_ephemeral), (&offer, &reply_payload()), reply)
            .unwrap();
    let request = Request { offer: Some((suite, &offer)), ..request(Security::Encrypted, 128) };
    assert_documented("encrypted-request", &written(|buffer| request.write(buffer, ATTEMPT)));
    assert_answer_documented("encrypted-reply", ToClient::Reply(&reply[..len]), ATTEMPT);
    assert_documented("sealed-data", &data_packet(Protection::encrypted(&secrets, Side::Client)));

    let expiry = SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000);
    let claims =
        TokenClaims::new(42, ([192, 0, 2, 1], 7777).into(), server.public_key(), expiry).user_data(b"red");
    assert_documented(
        "token",
        claims
            .seal_at(&TokenKey::from_bytes([4; 32]), unix_micros(expiry - Duration::from_secs(60)), [5; 12])
            .unwrap()
            .as_bytes(),
    );
}

#[test]
fn the_manual_shows_a_redirect_as_it_is() {
    let server = OtherServer::new(([192, 0, 2, 2], 7777).into()).unwrap();
    let credentials = DecodedCredentials { server_key: None, hello: b"hi", token: &[] };
    let answer = Err(RedirectError::Denied(DenyReason::Full));
    let frames = written(|buffer| {
        let mut writer = Writer::new(buffer);
        frame::write_redirect(&mut writer, &RedirectFrame::Request { number: 1, server, credentials });
        frame::write_redirect(&mut writer, &RedirectFrame::Answer { number: 1, answer });
        writer.len()
    });
    assert_documented("redirect", &frames);
}

#[test]
fn the_manual_shows_frames_as_they_are() {
    let frames = written(|buffer| {
        let (mut writer, mut accepted) = (Writer::new(buffer), PacketSet::default());
        accepted.insert_range(25..40);
        accepted.insert_range(42..242);
        frame::write_ack_ranges(&mut writer, &accepted, 300);
        Control::Credit(0x0004_F000).write(&mut writer);
        frame::write_part(
            &mut writer,
            &part(Mode::ReliableOrdered, 1, 5, Body::Offer { total: 100_000, round: 0 }),
            &[],
        );
        Control::Answer(
            StreamId { channel: 1, mode: Mode::ReliableOrdered },
            5,
            crate::delivery::Answer::Grant,
        )
        .write(&mut writer);
        frame::write_part(
            &mut writer,
            &part(Mode::ReliableOrdered, 1, 5, Body::Fragment { offset: 99_984, total: 100_000 }),
            &[0xEE; 16],
        );
        frame::write_part(
            &mut writer,
            &Part { key: Some(9), receipt: true, ..part(Mode::UnreliableSequenced, 3, 0, Body::Whole) },
            b"z",
        );
        frame::write_part(&mut writer, &part(Mode::Reliable, 0, 6, Body::Skip { total: 20 }), &[]);
        Control::Close(Close::of(DisconnectReason::Closed(42))).write(&mut writer);
        writer.len()
    });
    assert_documented("frames", &frames);
}

#[test]
fn the_room_to_grow_is_ignored() {
    let salt = Salt::of(PROTOCOL_ID);
    let mut padded = written(|buffer| request(Security::Checksum, 200).write(buffer, ATTEMPT));
    padded[42..196].fill(0xEE);
    salt.seal(&mut padded).unwrap();
    assert_eq!(
        ToServer::parse(&padded, salt),
        Ok((ATTEMPT, ToServer::Request(request(Security::Checksum, 200))))
    );
    for answer in [ToClient::Cookie(COOKIE), ToClient::Deny(Denial::Retry), ToClient::Reset(RESET_TOKEN)] {
        let mut longer = written(|buffer| answer.write(buffer, salt, ATTEMPT) + 9);
        salt.seal(&mut longer).unwrap();
        assert_eq!(ToClient::parse(&longer, salt).ok(), Some(answer));
    }
    let (verdict, protection) =
        (Verdict::Accept(SERVER_ID, RESET_TOKEN), |side| Protection::checksum(1, 2, side));
    let mut longer = [&verdict.seal(ATTEMPT, &mut protection(Side::Server))[..], &[0; 9]].concat();
    protection(Side::Server).seal(&mut Default::default(), 0, &mut longer, 14).unwrap();
    assert_eq!(Verdict::open(&mut longer, &mut protection(Side::Client)), Some(verdict));
}

/// Their sizes are of every length that a varint has, and some neighbours are equal.
fn configs() -> impl Strategy<Value = Config> {
    let size =
        (0..=26u32).prop_flat_map(|bits| prop_oneof![1 => 0..=1usize << bits, 2 => 1usize << 21..1 << 26]);
    let channel = (any::<u16>(), prop::collection::vec(size, 5)).prop_map(|(keys, sizes)| {
        Mode::ALL.iter().zip(sizes).fold(Channel::default().keys(keys), |channel, (&mode, size)| {
            channel.max_message_size(mode, size)
        })
    });
    (prop::collection::vec(prop::option::weighted(0.9, channel), 32), 1..86_400_000u64).prop_map(
        |(channels, timeout)| {
            let config = Config::default()
                .timeout(Duration::from_millis(timeout))
                .receive_window(1 << 28)
                .link_mtu(9000);
            (0..)
                .zip(channels)
                .fold(config, |config, (index, channel)| config.channel(index, channel.unwrap_or_default()))
        },
    )
}

fn parts() -> impl Strategy<Value = (Part, Vec<u8>)> {
    let size = || (0..=26u32).prop_flat_map(|bits| 0..=1u32 << bits);
    let body = prop_oneof![
        Just(Body::Whole),
        (size(), size()).prop_map(|(offset, total)| Body::Fragment { offset: offset / 16 * 16, total }),
        (size(), any::<u8>()).prop_map(|(total, round)| Body::Offer { total, round }),
        size().prop_map(|total| Body::Skip { total }),
    ];
    (prop::sample::select(Mode::ALL), 0..32u8, any::<(Option<u16>, bool, u16)>(), body, 0..300usize).prop_map(
        |(mode, channel, (key, receipt, id), body, len)| {
            let has_id = mode.is_reliable() || matches!(body, Body::Fragment { .. });
            let len = if matches!(body, Body::Whole | Body::Fragment { .. }) { len } else { 0 };
            (
                Part { key, receipt, ..part(mode, channel, if has_id { id.into() } else { 0 }, body) },
                vec![9; len],
            )
        },
    )
}

proptest! {
    #![proptest_config(Runs { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Runs::default() })]

    #[test]
    fn a_part_reads_back_has_its_stated_size_and_is_malformed_when_cut((part, bytes) in parts()) {
        let frame = written(|buffer| {
            let mut writer = Writer::new(buffer);
            frame::write_part(&mut writer, &part, &bytes);
            writer.len()
        });
        let parse = |len: usize| Parser::new(&frame[..len]).frame(&mut PacketSet::default());
        prop_assert_eq!(frame.len(), frame::part_overhead(&part, bytes.len()) + bytes.len());
        prop_assert_eq!(parse(frame.len()), Some(Frame::Part(part, &bytes)));
        prop_assert!((0..frame.len()).all(|len| parse(len).is_none()));
    }

    #[test]
    fn the_parameters_of_any_valid_configuration_fit_and_read_back(config in configs()) {
        if let Err(error) = config.validate() {
            prop_assert!(error.to_string().contains("do not fit a handshake"));
        } else {
            let parameters = parameters_of(&config);
            prop_assert_eq!(Parameters::decode(&parameters.encode()), Some(parameters));
        }
    }

    #[test]
    fn ack_ranges_read_back(runs in prop::collection::vec((HISTORY + 1..512, 1..40u64), 1..20)) {
        let (mut accepted, mut read) = (PacketSet::default(), PacketSet::default());
        runs.into_iter().flat_map(|(start, len)| start..start + len).for_each(|age| accepted.insert(age));
        let frame = written(|buffer| {
            let mut writer = Writer::new(buffer);
            frame::write_ack_ranges(&mut writer, &accepted, 511);
            writer.len()
        });
        prop_assert_eq!(Parser::new(&frame).frame(&mut read), Some(Frame::Handled));
        prop_assert_eq!(read, accepted);
    }
}
