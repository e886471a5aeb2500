//! What an attacker on the wire can and cannot do.

use ring::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use tickwire::{Cipher, Counter, Credentials, DenyReason, DisconnectReason, Mode, Security, ServerKey};

use crate::pair::{CLIENT, Pair, SERVER, client_address, delay};
use crate::support::raw::{FIRST_PACKET, HEADER, PROTOCOL_ID, REPLY, RawClient, whole, with_checksum};
use crate::support::{ms, numbered, secs, small};

const CIPHERS: [Cipher; 2] = [Cipher::AesGcm, Cipher::ChaChaPoly];

/// One direction's key, used as the Noise specification says.
struct NoiseKey(Cipher, [u8; 32]);

impl NoiseKey {
    fn with(&self, number: u64) -> (LessSafeKey, Nonce) {
        let (algorithm, counter) = match self.0 {
            Cipher::AesGcm => (&aead::AES_256_GCM, number.to_be_bytes()),
            _ => (&aead::CHACHA20_POLY1305, number.to_le_bytes()),
        };
        let nonce = Nonce::try_assume_unique_for_key(&[&[0; 4], &counter[..]].concat()).unwrap();
        (LessSafeKey::new(UnboundKey::new(algorithm, &self.1).unwrap()), nonce)
    }

    fn seal(&self, number: u64, header: &[u8], body: &[u8]) -> Vec<u8> {
        let ((key, nonce), mut body) = (self.with(number), body.to_vec());
        key.seal_in_place_append_tag(nonce, Aad::from(header), &mut body).unwrap();
        [header, &body].concat()
    }

    fn open(&self, number: u64, datagram: &[u8], header_len: usize) -> Vec<u8> {
        let ((key, nonce), (header, body)) = (self.with(number), datagram.split_at(header_len));
        key.open_in_place(nonce, Aad::from(header), &mut body.to_vec()).unwrap().to_vec()
    }

    fn next(&self) -> Self {
        Self(self.0, self.seal(u64::MAX, &[], &[0; 32])[..32].try_into().unwrap())
    }
}

fn noise(pattern: &str, cipher: Cipher) -> snow::Builder<'static> {
    let cipher = if cipher == Cipher::AesGcm { "AESGCM" } else { "ChaChaPoly" };
    snow::Builder::new(format!("Noise_{pattern}_25519_{cipher}_SHA256").parse().unwrap())
}

fn prologue(client_id: &[u8], nonce: &[u8]) -> Vec<u8> {
    [b"tickwire", &[2][..], &PROTOCOL_ID, client_id, nonce].concat()
}

/// Connects with `snow` doing the handshake. Returns the key towards the server.
fn connect_with_snow(pair: &mut Pair, raw: &mut RawClient, pattern: &str, cipher: Cipher) -> NoiseKey {
    let (prologue, server_key) = (prologue(&raw.id, &raw.nonce), pair.server.public_key().to_bytes());
    let builder = noise(pattern, cipher).prologue(&prologue).unwrap();
    let builder = if pattern == "NK" { builder.remote_public_key(&server_key).unwrap() } else { builder };
    let (mut handshake, mut message) = (builder.build_initiator().unwrap(), [0; 96]);

    let len = handshake.write_message(&[], &mut message).unwrap();
    let suite = u8::from(cipher == Cipher::ChaChaPoly) << 1 | u8::from(pattern == "NK");
    let request = raw.request(1, &[0; 16], &[&[suite], &message[..len]].concat(), 256);
    let reply = raw.exchange(&mut pair.sim, &request).remove(0);
    handshake.read_message(&reply[13..reply.len() - 4], &mut message).unwrap();
    assert_eq!(handshake.get_remote_static(), Some(&server_key[..]));

    let (up, down) = handshake.dangerously_get_raw_split();
    let (up, down) = (NoiseKey(cipher, up), NoiseKey(cipher, down));
    let answers = raw.exchange(&mut pair.sim, &up.seal(0, &raw.join_header(&message[..16]), b"\x04snow\0"));
    raw.server_id = down.open(0, &answers[0], 14)[..4].try_into().unwrap();
    assert_eq!(down.open(FIRST_PACKET, &answers[1], HEADER)[0], 1, "the server's first packet is a ping");
    up
}

#[test]
fn a_client_on_a_second_noise_implementation_connects() {
    for (pattern, cipher) in
        ["NK", "NX"].into_iter().flat_map(|pattern| CIPHERS.map(|cipher| (pattern, cipher)))
    {
        let (mut pair, mut raw) = (Pair::plain(), RawClient::new(client_address(1), SERVER, 5));
        let key = connect_with_snow(&mut pair, &mut raw, pattern, cipher);
        let packet = key.seal(FIRST_PACKET, &raw.header(), &whole(1, 0, 0, &numbered(3, 8)));
        raw.exchange(&mut pair.sim, &packet);
        pair.step(ms(1));
        assert_eq!((&pair.at_server.hellos[1][..], pair.at_server.numbers()), (&b"snow"[..], vec![3]));
    }
}

#[test]
fn a_server_on_a_second_noise_implementation_is_joined() {
    for (pattern, cipher) in
        ["NK", "NX"].into_iter().flat_map(|pattern| CIPHERS.map(|cipher| (pattern, cipher)))
    {
        let public_key = ServerKey::from_bytes([9; 32]).public_key();
        let credentials =
            if pattern == "NK" { Credentials::trust_key(public_key) } else { Credentials::trust_anyone() };
        let mut sim = tickwire::sim::Simulator::new(1);
        let _client = sim.client(CLIENT, SERVER, &credentials.hello(b"hi"), small().cipher(cipher)).unwrap();
        let wire = RawClient::new(SERVER, CLIENT, 0);
        let request = wire.exchange(&mut sim, &[]).remove(0);
        let (nonce, id) = (&request[5..13], &request[13..17]);

        let (prologue, mut message) = (prologue(id, nonce), [0; 200]);
        let builder =
            noise(pattern, cipher).prologue(&prologue).unwrap().local_private_key(&[9; 32]).unwrap();
        let mut handshake = builder.build_responder().unwrap();
        handshake.read_message(&request[43..if pattern == "NK" { 91 } else { 75 }], &mut []).unwrap();
        let len = handshake.write_message(&[7; 16], &mut message).unwrap();
        let join = wire
            .exchange(&mut sim, &with_checksum(&PROTOCOL_ID, &[&[REPLY], id, nonce, &message[..len]]))
            .remove(0);
        assert_eq!(
            NoiseKey(cipher, handshake.dangerously_get_raw_split().0).open(0, &join, 33),
            b"\x02hi\0\x04\x08\x06\x07\x08\x09\x0A\x0C\x0D\x0E"
        );
    }
}

#[test]
fn keys_change_every_four_million_packets_and_a_late_packet_still_opens() {
    for cipher in CIPHERS {
        let (mut pair, mut raw) = (Pair::plain(), RawClient::new(client_address(1), SERVER, 5));
        let mut key = connect_with_snow(&mut pair, &mut raw, "NK", cipher);
        for epoch in 4..8 {
            let (boundary, next) = (epoch << 22, key.next());
            for (number, key, content) in
                [(boundary, &key, 0), (boundary + 1, &next, 1), (boundary - 1, &key, 2)]
            {
                raw.next_number = number;
                let packet = key.seal(number, &raw.header(), &whole(1, 0, 0, &numbered(content, 4)));
                raw.exchange(&mut pair.sim, &packet);
            }
            key = next;
        }
        pair.step(ms(1));
        assert_eq!(
            (pair.at_server.numbers(), pair.at_server(Counter::DroppedCorrupt)),
            ([1, 2].repeat(4), 4)
        );
    }
}

#[test]
fn no_payload_byte_is_visible_on_the_wire() {
    let visible = |security, cipher| {
        let (secret, config) = ([0x5A; 1300], small().security(security).cipher(cipher));
        let mut pair = Pair::dialling(
            1,
            delay(5),
            config.clone(),
            config,
            &Credentials::trust_anyone().hello(&secret[..128]),
        );
        pair.sim.capture();
        pair.run(ms(100));
        for (&mode, size) in Mode::ALL.iter().flat_map(|mode| [(mode, 8), (mode, 1300)]) {
            pair.client.send(mode, &secret[..size]).unwrap();
            pair.server.send(pair.id(), mode, &secret[..size]).unwrap();
        }
        pair.drain(secs(1));
        pair.sim.capture().iter().any(|datagram| datagram.bytes.windows(4).any(|window| window == [0x5A; 4]))
    };
    assert!(visible(Security::Checksum, Cipher::AesGcm), "the test would not see it");
    assert!(!CIPHERS.into_iter().any(|cipher| visible(Security::Encrypted, cipher)));
}

#[test]
fn flipped_truncated_replayed_and_forged_packets_change_nothing() {
    for cipher in CIPHERS {
        let mut pair = Pair::settled(small().cipher(cipher));
        pair.sim.capture();
        pair.client.send(Mode::Unreliable, &numbered(1, 20)).unwrap();
        pair.server.send(pair.id(), Mode::Unreliable, &numbered(1, 20)).unwrap();
        pair.step(ms(1));
        // The originals are still on their way, so none of these is merely a duplicate.
        let originals = pair.sim.capture();
        for original in &originals {
            let bytes = &original.bytes;
            let flip = |bit: usize| {
                bytes
                    .iter()
                    .enumerate()
                    .map(|(at, byte)| byte ^ u8::from(at == bit / 8) << (bit % 8))
                    .collect()
            };
            let close = [&bytes[..HEADER], &[5, 0, 0, 0, 0, 0]].concat();
            let closes = [[&close[..], &[0; 16]].concat(), with_checksum(&PROTOCOL_ID, &[&close]), close];
            for forgery in (0..bytes.len() * 8)
                .map(flip)
                .chain((0..bytes.len()).map(|len| bytes[..len].to_vec()))
                .chain(closes)
            {
                [original.from, client_address(3)]
                    .iter()
                    .for_each(|&from| pair.sim.inject(from, original.to, &forgery));
            }
            pair.sim.inject(original.to, original.from, bytes);
        }
        pair.step(ms(1));
        assert!(pair.at_server.messages.is_empty() && pair.at_client.messages.is_empty());
        pair.run(ms(100));
        for original in &originals {
            [original.from, client_address(3)]
                .iter()
                .for_each(|&from| pair.sim.inject(from, original.to, &original.bytes));
        }
        pair.run(secs(1));
        assert_eq!([pair.at_server.numbers(), pair.at_client.numbers()], [[1], [1]]);
        assert!(
            pair.client.is_connected()
                && pair.at_server.disconnected.is_empty()
                && pair.at_server.moves.is_empty()
        );
        assert!(pair.sim.capture().iter().all(|datagram| datagram.to != client_address(3)));
    }
}

#[test]
fn a_forged_key_reply_does_not_spoil_the_handshake() {
    let key = ServerKey::from_bytes([1; 32]);
    let mut pair = Pair::dialling(
        1,
        delay(10),
        small().server_key(key.clone()),
        small(),
        &Credentials::trust_key(key.public_key()),
    );
    pair.sim.capture();
    pair.step(ms(5));
    let offer = pair.sim.capture().pop().unwrap().bytes;
    pair.sim.inject(
        SERVER,
        CLIENT,
        &with_checksum(&PROTOCOL_ID, &[&[REPLY], &offer[13..17], &offer[5..13], &[7; 70]]),
    );
    pair.run(ms(40));
    assert!(pair.client.is_connected() && pair.at_client(Counter::DroppedCorrupt) == 1);
}

#[test]
fn a_change_to_any_byte_of_either_ends_parameters_is_noticed() {
    let config = small().timeout(secs(3));
    let mut pair = Pair::dialling(1, delay(10), config.clone(), config, &Credentials::trust_anyone());
    pair.sim.capture();
    let mut forgeries = 0;
    // The Reply and then the Join are on their way.
    for (wait, checksum) in [(15, 4), (10, 0)] {
        pair.step(ms(wait));
        let original = pair.sim.capture().pop().unwrap();
        let end = original.bytes.len() - checksum;
        for at in end - 16 - 12..end {
            let mut bytes = original.bytes[..end].to_vec();
            bytes[at] ^= 1;
            let bytes = if checksum > 0 { with_checksum(&PROTOCOL_ID, &[&bytes]) } else { bytes };
            pair.sim.inject(original.from, original.to, &bytes);
            forgeries += 1;
        }
    }
    pair.run(ms(100));
    assert_eq!(pair.at_client(Counter::DroppedCorrupt) + pair.at_server(Counter::DroppedCorrupt), forgeries);
    assert!(pair.client.is_connected());
}

#[test]
fn a_wrong_key_is_its_own_error_and_neither_side_is_talked_down() {
    let mut pair = Pair::plain();
    let other = Credentials::trust_key(ServerKey::from_bytes([1; 32]).public_key());
    assert_eq!(
        pair.join(client_address(1), &other, small()).unwrap_err(),
        DisconnectReason::Denied(DenyReason::WrongKey)
    );
    assert!(
        pair.sim.client(client_address(2), SERVER, &other, small().security(Security::Checksum)).is_err()
    );

    // It asks for encryption to get a cookie, and then joins with a checksum.
    let raw = RawClient::new(client_address(3), SERVER, 1);
    let cookie = raw.exchange(&mut pair.sim, &raw.bare_request(2, 1)).remove(0);
    raw.exchange(&mut pair.sim, &raw.join(&cookie[13..29]));
    pair.step(ms(1));
    assert_eq!(pair.at_server.connected.len(), 1);

    let mut pair = Pair::dialling(
        1,
        delay(5),
        small().security(Security::Checksum),
        small(),
        &Credentials::trust_anyone(),
    );
    pair.run(ms(100));
    assert_eq!(pair.at_client.reasons(), [DisconnectReason::Denied(DenyReason::WrongSecurity)]);
}
