//! Keys, tokens and networks from text and bytes. A token that parses is shown to a server too.

use std::time::Duration;

use crate::{SERVER, cramped, host};
use tickwire::sim::Simulator;
use tickwire::{ConnectToken, Credentials, IpPrefix, PublicKey, ServerKey, TokenKey};

tickwire_fuzz::target!(fuzz_keys_and_tokens, |bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(key) = text.parse::<PublicKey>() {
        assert_eq!(key.to_string().parse(), Ok(key));
    }
    if let Ok(network) = text.parse::<IpPrefix>() {
        assert_eq!(network.to_string().parse(), Ok(network));
    }
    let _ = (text.parse::<ServerKey>(), text.parse::<TokenKey>());
    let Ok(token) = ConnectToken::from_bytes(bytes).or_else(|_| text.parse()) else { return };
    assert_eq!(token.to_secret_string().parse::<ConnectToken>().unwrap().expires_at(), token.expires_at());

    let (key, mut forged) = (ServerKey::from_bytes([1; 32]), token.as_bytes().to_vec());
    forged[1..33].copy_from_slice(&key.public_key().to_bytes());
    let mut sim = Simulator::new(1);
    let mut server = sim
        .server(SERVER, cramped(true).server_key(key).require_tokens([TokenKey::from_bytes([2; 32])]))
        .unwrap();
    let credentials = Credentials::token(ConnectToken::from_bytes(&forged).unwrap());
    let _client = sim.client(host(2), SERVER, &credentials, cramped(true)).unwrap();
    sim.advance(Duration::from_millis(1));
    assert!(server.poll().unwrap().is_empty(), "a forged token was admitted");
});
