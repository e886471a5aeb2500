//! A connection's secrets as a line of a key log. `docs/tracing.md` has the format.

use std::fmt::{self, Display, Formatter};

use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};

use super::Cipher;

const LABEL: &str = "TICKWIRE_2";
const CIPHERS: [(Cipher, &str); 2] = [(Cipher::AesGcm, "aes-gcm"), (Cipher::ChaChaPoly, "chacha-poly")];

/// Where a shard leaves the secrets of new connections. It must neither block nor allocate.
pub(crate) trait KeyLog: Send {
    /// Returns whether there was room.
    fn push(&mut self, entry: KeyLogEntry) -> bool;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct KeyLogEntry {
    /// That of the handshake.
    pub nonce: u64,
    /// The client's connection id and the server's, and the first secrets of the packets that go to each.
    pub ids: [u32; 2],
    pub secrets: [[u8; 32]; 2],
    pub cipher: Cipher,
}

impl KeyLogEntry {
    /// `Ok(None)` for an empty line, a comment, or a line of another protocol's, as in a log that TLS shares.
    pub fn parse(line: &str) -> Result<Option<Self>, &'static str> {
        let words: Vec<&str> = line.trim_start_matches('\u{feff}').split_whitespace().collect();
        if !words.first().is_some_and(|label| label.eq_ignore_ascii_case(LABEL)) {
            return Ok(None);
        }
        let [_, nonce, client, server, cipher, to_client, to_server] = words[..] else {
            return Err("it does not have seven fields");
        };
        let cipher = CIPHERS.iter().find(|(_, name)| name.eq_ignore_ascii_case(cipher));
        Ok(Some(Self {
            nonce: u64::from_be_bytes(from_hex(nonce)?),
            ids: [u32::from_be_bytes(from_hex(client)?), u32::from_be_bytes(from_hex(server)?)],
            secrets: [from_hex(to_client)?, from_hex(to_server)?],
            cipher: cipher.ok_or("its cipher is unknown")?.0,
        }))
    }
}

fn from_hex<const N: usize>(word: &str) -> Result<[u8; N], &'static str> {
    let bytes = HEXLOWER_PERMISSIVE.decode(word.as_bytes()).ok();
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or("a field is not hexadecimal, or has the wrong length")
}

impl Display for KeyLogEntry {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { nonce, ids: [client, server], secrets, cipher } = self;
        let [to_client, to_server] = secrets.each_ref().map(|secret| HEXLOWER.encode(secret));
        let cipher = CIPHERS.iter().find(|(known, _)| known == cipher).map_or("", |(_, name)| name);
        write!(f, "{LABEL} {nonce:016x} {client:08x} {server:08x} {cipher} {to_client} {to_server}")
    }
}
