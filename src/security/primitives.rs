//! Plugs the primitives that packets already use into `clatter`, so that none is linked twice.

use clatter::KeyPair;
use clatter::bytearray::{ByteArray, SensitiveByteArray};
use clatter::error::{CipherError, CipherResult, DhError, DhResult};
use clatter::traits::{self, CryptoComponent};
use ring::digest;

use super::{Cipher, Key, TAG, x25519};

/// No handshake packet has room for more.
const MAX_PAYLOAD: usize = 1232;

pub(super) type Secret = SensitiveByteArray<[u8; 32]>;

#[derive(Clone)]
pub(super) struct X25519;

impl CryptoComponent for X25519 {
    fn name() -> &'static str {
        "25519"
    }
}

impl traits::Dh for X25519 {
    type PrivateKey = Secret;
    type PubKey = [u8; 32];
    type Output = Secret;

    /// Randomness is an argument here, so every key is passed in.
    fn genkey_rng<R: traits::Rng>(_: &mut R) -> DhResult<KeyPair<[u8; 32], Secret>> {
        Err(DhError::KeyGeneration)
    }

    fn pubkey(secret: &Secret) -> [u8; 32] {
        x25519::public_key(secret)
    }

    fn dh(secret: &Secret, public: &[u8; 32]) -> DhResult<Secret> {
        x25519::agree(secret, public).map(|shared| Secret::new(*shared)).ok_or(DhError::KeyGeneration)
    }
}

/// Stands in for the generator that `clatter` asks for. [`X25519`] never draws from it.
#[derive(Clone, Default)]
pub(super) struct NoRng;

impl traits::CryptoRng for NoRng {}

impl traits::RngCore for NoRng {
    fn next_u32(&mut self) -> u32 {
        0
    }

    fn next_u64(&mut self) -> u64 {
        0
    }

    fn fill_bytes(&mut self, _: &mut [u8]) {}

    fn try_fill_bytes(&mut self, _: &mut [u8]) -> Result<(), rand_core::Error> {
        Err(std::num::NonZeroU32::MAX.into())
    }
}

#[derive(Clone)]
pub(super) struct Sha256(digest::Context);

impl Default for Sha256 {
    fn default() -> Self {
        Self(digest::Context::new(&digest::SHA256))
    }
}

impl CryptoComponent for Sha256 {
    fn name() -> &'static str {
        "SHA256"
    }
}

impl traits::Hash for Sha256 {
    type Block = [u8; 64];
    type Output = Secret;

    fn input(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    fn result(self) -> Secret {
        Secret::from_slice(self.0.finish().as_ref())
    }
}

#[derive(Clone)]
pub(super) struct Aead<const AES: bool>;

impl<const AES: bool> Aead<AES> {
    fn key(secret: &Secret) -> Option<Key> {
        Key::new(if AES { Cipher::AesGcm } else { Cipher::ChaChaPoly }, secret)
    }
}

impl<const AES: bool> CryptoComponent for Aead<AES> {
    fn name() -> &'static str {
        if AES { "AESGCM" } else { "ChaChaPoly" }
    }
}

impl<const AES: bool> traits::Cipher for Aead<AES> {
    type Key = Secret;

    fn tag_len() -> usize {
        TAG
    }

    fn encrypt(
        secret: &Secret,
        number: u64,
        header: &[u8],
        plain: &[u8],
        out: &mut [u8],
    ) -> CipherResult<()> {
        out.get_mut(..plain.len()).ok_or(CipherError::Encrypt)?.copy_from_slice(plain);
        Self::encrypt_in_place(secret, number, header, out, plain.len()).map(drop)
    }

    fn encrypt_in_place(
        secret: &Secret,
        number: u64,
        header: &[u8],
        buffer: &mut [u8],
        len: usize,
    ) -> CipherResult<usize> {
        let sealed =
            buffer.get_mut(..len + TAG).and_then(|message| Self::key(secret)?.seal(number, header, message));
        sealed.map(|()| len + TAG).ok_or(CipherError::Encrypt)
    }

    fn decrypt(
        secret: &Secret,
        number: u64,
        header: &[u8],
        sealed: &[u8],
        out: &mut [u8],
    ) -> CipherResult<()> {
        let mut scratch = [0; MAX_PAYLOAD + TAG];
        scratch.get_mut(..sealed.len()).ok_or(CipherError::Decrypt)?.copy_from_slice(sealed);
        let len = Self::decrypt_in_place(secret, number, header, &mut scratch, sealed.len())?;
        out.get_mut(..len).ok_or(CipherError::Decrypt)?.copy_from_slice(&scratch[..len]);
        Ok(())
    }

    fn decrypt_in_place(
        secret: &Secret,
        number: u64,
        header: &[u8],
        buffer: &mut [u8],
        len: usize,
    ) -> CipherResult<usize> {
        let opened =
            buffer.get_mut(..len).and_then(|message| Self::key(secret)?.open(number, header, message));
        opened.map(<[u8]>::len).ok_or(CipherError::Decrypt)
    }
}
