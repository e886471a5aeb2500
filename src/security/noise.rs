//! The two messages of a Noise NK or NX handshake. Only the second has a payload.

use arrayvec::ArrayVec;
use clatter::handshakepattern::{noise_nk, noise_nx};
use clatter::traits::Handshaker;
use clatter::{KeyPair, NqHandshakeCore};
use zeroize::Zeroizing;

use super::primitives::{Aead, NoRng, Secret, Sha256, X25519};
use super::{Cipher, PublicKey, ServerKey, TAG};

const KEY: usize = 32;
/// What NX's reply has beside its payload: an ephemeral key, a sealed static key and a tag.
pub(crate) const MAX_REPLY_OVERHEAD: usize = 2 * (KEY + TAG);

/// The first message: an ephemeral key and, in NK, a tag.
pub(crate) type Offer = ArrayVec<u8, { KEY + TAG }>;
/// A key for one handshake. It is the same kind of thing as a server's.
pub(crate) type Ephemeral = ServerKey;

type State<const AES: bool> = NqHandshakeCore<X25519, Aead<AES>, Sha256, NoRng>;

/// Which Noise protocol a client has chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Suite {
    pub cipher: Cipher,
    /// NK if the client knows the server's key, NX if not.
    pub knows_server: bool,
}

impl Suite {
    pub fn offer_len(self) -> usize {
        if self.knows_server { KEY + TAG } else { KEY }
    }

    pub fn reply_overhead(self) -> usize {
        if self.knows_server { KEY + TAG } else { MAX_REPLY_OVERHEAD }
    }
}

/// What a handshake yields.
pub(crate) struct Secrets {
    pub cipher: Cipher,
    pub to_server: Zeroizing<[u8; 32]>,
    pub to_client: Zeroizing<[u8; 32]>,
}

/// The client's side. It keeps no Noise state between the messages but replays the first, so a
/// forged reply cannot spoil the handshake.
pub(crate) struct Initiator<'a> {
    pub cipher: Cipher,
    pub prologue: &'a [u8],
    pub server: Option<PublicKey>,
}

impl Initiator<'_> {
    pub fn suite(&self) -> Suite {
        Suite { cipher: self.cipher, knows_server: self.server.is_some() }
    }

    pub fn offer(&self, ephemeral: &Ephemeral) -> Option<Offer> {
        match self.cipher {
            Cipher::AesGcm => self.start::<true>(ephemeral).map(|(_, offer)| offer),
            Cipher::ChaChaPoly => self.start::<false>(ephemeral).map(|(_, offer)| offer),
        }
    }

    /// Returns the reply's payload, which it puts in `buffer`.
    pub fn finish<'b>(
        &self,
        ephemeral: &Ephemeral,
        reply: &[u8],
        buffer: &'b mut [u8],
    ) -> Option<(&'b [u8], Secrets)> {
        let (len, secrets) = match self.cipher {
            Cipher::AesGcm => self.finish_with::<true>(ephemeral, reply, buffer),
            Cipher::ChaChaPoly => self.finish_with::<false>(ephemeral, reply, buffer),
        }?;
        Some((buffer.get(..len)?, secrets))
    }

    fn start<const AES: bool>(&self, ephemeral: &Ephemeral) -> Option<(State<AES>, Offer)> {
        let pattern = if self.server.is_some() { noise_nk() } else { noise_nx() };
        let (ephemeral, server) = (Some(pair(ephemeral)), self.server.map(|key| key.to_bytes()));
        let mut state = State::new(pattern, self.prologue, true, None, ephemeral, server, None).ok()?;
        let mut offer = Offer::from([0; _]);
        let len = state.write_message(&[], &mut offer).ok()?;
        offer.truncate(len);
        Some((state, offer))
    }

    fn finish_with<const AES: bool>(
        &self,
        ephemeral: &Ephemeral,
        reply: &[u8],
        buffer: &mut [u8],
    ) -> Option<(usize, Secrets)> {
        let (mut state, _) = self.start::<AES>(ephemeral)?;
        Some((state.read_message(reply, buffer).ok()?, split(state, self.cipher)?))
    }
}

/// The server's side: answers an offer with a payload, and returns the reply's length. `None` means
/// that the offer was made for another key, or is malformed.
pub(crate) fn respond(
    suite: Suite,
    prologue: &[u8],
    keys: (&ServerKey, &Ephemeral),
    offer_and_payload: (&[u8], &[u8]),
    reply: &mut [u8],
) -> Option<(usize, Secrets)> {
    match suite.cipher {
        Cipher::AesGcm => respond_with::<true>(suite, prologue, keys, offer_and_payload, reply),
        Cipher::ChaChaPoly => respond_with::<false>(suite, prologue, keys, offer_and_payload, reply),
    }
}

fn respond_with<const AES: bool>(
    suite: Suite,
    prologue: &[u8],
    (server, ephemeral): (&ServerKey, &Ephemeral),
    (offer, payload): (&[u8], &[u8]),
    reply: &mut [u8],
) -> Option<(usize, Secrets)> {
    let pattern = if suite.knows_server { noise_nk() } else { noise_nx() };
    let (server, ephemeral) = (Some(pair(server)), Some(pair(ephemeral)));
    let mut state = State::<AES>::new(pattern, prologue, false, server, ephemeral, None, None).ok()?;
    state.read_message(offer, &mut []).ok()?;
    Some((state.write_message(payload, reply).ok()?, split(state, suite.cipher)?))
}

fn pair(key: &ServerKey) -> KeyPair<[u8; 32], Secret> {
    KeyPair { public: key.public_key().to_bytes(), secret: Secret::new(*key.secret()) }
}

fn split<const AES: bool>(state: State<AES>, cipher: Cipher) -> Option<Secrets> {
    let states = state.finalize().ok()?.take();
    Some(Secrets {
        cipher,
        to_server: Zeroizing::new(*states.initiator_to_responder.take().0),
        to_client: Zeroizing::new(*states.responder_to_initiator.take().0),
    })
}
