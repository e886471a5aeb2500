//! Connect tokens.

use std::net::SocketAddr;

use tickwire::sim::{Datagram, Simulator};
use tickwire::{
    Config, ConnectToken, Credentials, DenyReason, DisconnectReason, PublicKey, ServerKey, TokenClaims,
    TokenError, TokenKey,
};

use crate::pair::{CLIENT, Pair, SERVER, client_address, delay, rough};
use crate::support::{Log, address, ms, secs, small};

fn server_key() -> ServerKey {
    ServerKey::from_bytes([0xAB; 32])
}

fn token_key(byte: u8) -> TokenKey {
    TokenKey::from_bytes([byte; 32])
}

fn guarded() -> Config {
    small().server_key(server_key()).require_tokens([token_key(1)]).public_address(SERVER)
}

fn mint(key: u8, address: SocketAddr, server_key: PublicKey) -> ConnectToken {
    let expiry = Simulator::new(0).wall_clock() + secs(60);
    TokenClaims::new(77, address, server_key, expiry).user_data(&[0xCD; 256]).seal(&token_key(key)).unwrap()
}

fn token(key: u8) -> ConnectToken {
    mint(key, SERVER, server_key().public_key())
}

fn admitted(config: Config) -> Pair {
    let mut pair = Pair::dialling(1, delay(5), config, small(), &Credentials::token(token(1)));
    pair.run_until(secs(1), |pair| pair.client.is_connected());
    pair
}

fn denial(pair: &mut Pair, credentials: Credentials) -> Option<DenyReason> {
    match pair.join(client_address(1), &credentials, small()) {
        Err(DisconnectReason::Denied(reason)) => Some(reason),
        other => other.map(|_| None).unwrap(),
    }
}

#[test]
fn a_token_admits_through_loss_and_gives_the_game_its_contents_but_not_the_wire() {
    for seed in 0..20 {
        let token = token(1);
        let mut pair = Pair::dialling(
            seed,
            rough(0.25).max_datagram(548),
            guarded(),
            small(),
            &Credentials::token(token.clone()).hello(&[1; 128]),
        );
        pair.sim.capture();
        pair.run_until(secs(10), |pair| pair.client.is_connected());
        assert_eq!(pair.at_server.users, [Some((77, vec![0xCD; 256]))]);
        let sealed = &token.as_bytes()[80..88];
        assert!(
            !pair
                .sim
                .capture()
                .iter()
                .any(|datagram| datagram.bytes.windows(8).any(|window| window == sealed))
        );
    }
}

#[test]
fn each_bad_token_has_its_own_error() {
    let mut pair = admitted(guarded());
    let (once, stranger) = (token(1), ServerKey::from_bytes([2; 32]).public_key());
    let mut tampered = token(1).as_bytes().to_vec();
    tampered[55] ^= 1;
    let cases = [
        (once.clone(), None),
        (once, Some(DenyReason::TokenReused)),
        (token(2), Some(DenyReason::TokenInvalid)),
        (ConnectToken::from_bytes(&tampered).unwrap(), Some(DenyReason::TokenInvalid)),
        (mint(1, SERVER, stranger), Some(DenyReason::TokenForeign)),
        (mint(1, address("192.0.2.2:7777"), server_key().public_key()), Some(DenyReason::TokenForeign)),
    ];
    for (token, expected) in cases {
        assert_eq!(denial(&mut pair, Credentials::token(token)), expected);
    }
    assert_eq!(denial(&mut pair, Credentials::trust_anyone()), Some(DenyReason::TokenRequired));
    pair.run(secs(60));
    assert_eq!(denial(&mut pair, Credentials::token(token(1))), Some(DenyReason::TokenExpired));
    assert!(pair.client.is_connected(), "a connection outlives its token");
}

#[test]
fn a_token_is_not_spent_by_a_server_that_is_full() {
    let (mut pair, token) = (admitted(guarded().max_connections(1)), Credentials::token(token(1)));
    assert_eq!(denial(&mut pair, token.clone()), Some(DenyReason::Full));
    pair.client.close(0);
    pair.run(ms(100));
    assert_eq!(denial(&mut pair, token), None);
}

#[test]
fn a_full_memory_of_spent_tokens_refuses_rather_than_forgets() {
    let mut pair = admitted(guarded().max_spent_tokens(1));
    let denials: Vec<_> = (0..32).filter_map(|_| denial(&mut pair, Credentials::token(token(1)))).collect();
    assert_eq!(denials, [DenyReason::Full]);
    pair.run(secs(61));
    let fresh = TokenClaims::new(1, SERVER, server_key().public_key(), pair.sim.wall_clock() + secs(9));
    assert_eq!(denial(&mut pair, Credentials::token(fresh.seal(&token_key(1)).unwrap())), None);
}

#[test]
fn token_keys_rotate_while_the_server_runs() {
    let mut pair = admitted(guarded());
    for (keys, expected) in [(&[1, 2][..], [None, None]), (&[2], [Some(DenyReason::TokenInvalid), None])] {
        pair.server.set_token_keys(&keys.iter().map(|&key| token_key(key)).collect::<Vec<_>>()).unwrap();
        assert_eq!([1, 2].map(|key| denial(&mut pair, Credentials::token(token(key)))), expected);
    }
}

#[test]
fn every_token_has_a_nonce_of_its_own_and_the_manual_says_how_many_a_key_may_seal() {
    let tokens: std::collections::HashSet<String> = (0..1000).map(|_| token(1).to_secret_string()).collect();
    assert_eq!(tokens.len(), 1000);
    assert!(include_str!("../../docs/security.md").contains("at most 2³² tokens"));
}

#[test]
fn tokens_can_be_optional() {
    let mut pair = admitted(guarded().allow_tokens([token_key(1)]));
    assert_eq!(denial(&mut pair, Credentials::trust_anyone()), None);
    assert!(pair.at_server.users[0].is_some() && pair.at_server.users[1].is_none());
}

#[test]
fn keys_and_tokens_read_back_from_text_as_editors_leave_it() {
    let token = token(1);
    for wrap in [|text: String| text, |text| format!("\u{feff} {text}\r\n\r\n")] {
        assert_eq!(
            wrap(token.to_secret_string()).parse::<ConnectToken>().unwrap().as_bytes(),
            token.as_bytes()
        );
        let key: ServerKey = wrap(server_key().to_secret_string().to_uppercase()).parse().unwrap();
        assert_eq!(wrap(key.public_key().to_string()).parse(), Ok(server_key().public_key()));
        assert_eq!(
            wrap(token_key(1).to_secret_string()).parse::<TokenKey>().unwrap().to_secret_string(),
            token_key(1).to_secret_string()
        );
    }
    assert!(token_key(1).to_secret_string().parse::<ServerKey>().is_err());
    assert_eq!(token.to_secret_string()[..100].parse::<ConnectToken>().unwrap_err(), TokenError::Malformed);
    let claims =
        TokenClaims::new(1, SERVER, server_key().public_key(), token.expires_at()).user_data(&[0; 257]);
    assert_eq!(claims.seal(&token_key(1)).unwrap_err(), TokenError::UserDataTooLong(257));
}

#[test]
fn debug_shows_no_secret() {
    let (pair, token) = (admitted(guarded().allow_tokens([token_key(0xAB), token_key(1)])), token(1));
    let shown = format!(
        "{:?} {:?} {:?} {token:?}",
        guarded().require_tokens([token_key(0xAB)]),
        pair.server,
        Credentials::token(token.clone())
    );
    let token_bytes = format!("{:?}", &token.as_bytes()[72..76]);
    for secret in ["abab", "ABAB", "171, 171", token_bytes.trim_matches(['[', ']'])] {
        assert!(!shown.contains(secret), "{secret} in {shown}");
    }
}

/// A server with a stored key and nothing else set.
fn by_default() -> Config {
    small().server_key(server_key()).require_tokens([token_key(1)])
}

#[test]
fn a_used_token_is_not_admitted_again_after_a_restart() {
    for config in [guarded(), by_default()] {
        let (mut pair, used) = (admitted(config.clone()), Credentials::token(token(1)));
        assert_eq!(denial(&mut pair, used.clone()), None);
        pair.sim.crash(SERVER);
        pair.server = pair.sim.server(SERVER, config).unwrap();
        pair.at_server = Log::default();
        assert_eq!(denial(&mut pair, used), Some(DenyReason::TokenStale));
        assert_eq!(denial(&mut pair, Credentials::token(token(1))), None);
    }
}

/// Dials `through`, and forwards between that address and `server` as a port mapping would.
fn dial_mapped(
    sim: &mut Simulator,
    [through, server]: [SocketAddr; 2],
    token: &ConnectToken,
    is_open_to_server: bool,
) -> Option<DenyReason> {
    let (player, credentials) = (client_address(9), Credentials::token(token.clone()));
    let (mut client, mut log) = (sim.client(player, through, &credentials, small()).unwrap(), Log::default());
    sim.capture();
    while log.connected.is_empty() && log.disconnected.is_empty() {
        log.take(client.poll().unwrap());
        sim.advance(ms(5));
        for datagram in sim.capture().into_iter().filter(|_| through != server) {
            match (datagram.from, datagram.to) {
                (from, to) if to == through && (from == player || is_open_to_server) => {
                    sim.inject(address("203.0.113.9:9"), server, &datagram.bytes)
                }
                (from, to) if from == server && to.port() == 9 => {
                    sim.inject(through, player, &datagram.bytes)
                }
                _ => {}
            }
        }
    }
    log.reasons().first().map(|reason| match reason {
        DisconnectReason::Denied(reason) => *reason,
        other => panic!("{other}"),
    })
}

#[test]
fn a_second_server_with_the_same_keys_denies_the_first_ones_tokens() {
    let (mut sim, second) = (Simulator::new(1), address("192.0.2.2:7777"));
    let _servers = [SERVER, second].map(|address| sim.server(address, by_default()).unwrap());
    let token = token(1);
    assert_eq!(dial_mapped(&mut sim, [SERVER; 2], &token, true), None);
    assert_eq!(dial_mapped(&mut sim, [second; 2], &token, true), Some(DenyReason::TokenForeign));
    let players_own_relay = address("203.0.113.1:7777");
    assert_eq!(
        dial_mapped(&mut sim, [players_own_relay, second], &token, true),
        Some(DenyReason::TokenForeign)
    );
}

#[test]
fn a_server_behind_a_port_mapping_admits_the_tokens_for_its_outer_address() {
    let outer = address("203.0.113.1:30001");
    let fresh_key = small().require_tokens([token_key(1)]);
    for (config, reaches_itself) in
        [(by_default(), true), (by_default().public_address(outer), false), (fresh_key, false)]
    {
        let mut sim = Simulator::new(1);
        let server = sim.server(SERVER, config).unwrap();
        let tokens = [(); 2].map(|()| mint(1, outer, server.public_key()));
        let outcomes = [0, 0, 1].map(|n| dial_mapped(&mut sim, [outer, SERVER], &tokens[n], reaches_itself));
        assert_eq!(outcomes, [None, Some(DenyReason::TokenReused), None]);
    }
}

#[test]
fn a_client_that_stands_still_before_its_verdict_gets_in_with_its_token_which_is_then_used() {
    for pause in [1, 2, 3, 6] {
        let credentials = Credentials::token(token(1));
        let mut pair = Pair::dialling(1, delay(50), guarded(), small(), &credentials);
        pair.step(ms(120));
        pair.sim.freeze(CLIENT, true);
        pair.run(secs(pause));
        pair.sim.freeze(CLIENT, false);
        pair.run(secs(4));
        assert!(pair.client.is_connected() && pair.server.connections().len() == 1, "{}", pair.describe());
        pair.sim.crash(CLIENT);
        let again = pair.join(CLIENT, &credentials, small()).unwrap_err();
        assert_eq!(again, DisconnectReason::Denied(DenyReason::TokenReused));
    }
}

/// Every datagram of a run in which tokens are used, and reused after a restart.
fn run_with_tokens(seed: u64) -> Vec<Datagram> {
    let mut pair = Pair::dialling(seed, rough(0.2), by_default(), small(), &Credentials::trust_anyone());
    let claims = TokenClaims::new(1, SERVER, server_key().public_key(), pair.sim.wall_clock() + secs(60));
    let seal = |pair: &mut Pair| Credentials::token(pair.sim.seal_token(&claims, &token_key(1)).unwrap());
    pair.sim.capture();
    let [first, second] = [(); 2].map(|()| seal(&mut pair));
    assert_eq!([&first, &second].map(|token| denial(&mut pair, token.clone())), [None; 2]);
    pair.sim.crash(SERVER);
    (pair.server, pair.at_server) = (pair.sim.server(SERVER, by_default()).unwrap(), Log::default());
    let third = seal(&mut pair);
    assert_eq!([second, third].map(|token| denial(&mut pair, token)), [Some(DenyReason::TokenStale), None]);
    pair.sim.capture()
}

#[test]
fn a_seed_repeats_a_run_with_tokens_to_the_byte() {
    assert_eq!(run_with_tokens(1), run_with_tokens(1));
    assert_ne!(run_with_tokens(1), run_with_tokens(2));
}
