//! The two AEADs, with nonces and rekeying as the Noise specification defines them.

use ring::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use zeroize::Zeroizing;

use crate::base::saved::enum_field;

pub(crate) const TAG: usize = 16;

/// The cipher of a connection. The client chooses, and a server takes either.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cipher {
    /// AES-256-GCM.
    AesGcm,
    /// ChaCha20-Poly1305, which is faster and safer without AES hardware.
    ChaChaPoly,
}

enum_field!(Cipher, [Cipher::AesGcm, Cipher::ChaChaPoly]);

impl Cipher {
    pub(crate) fn for_this_machine() -> Self {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let hardware = is_x86_feature_detected!("aes") && is_x86_feature_detected!("pclmulqdq");
        #[cfg(target_arch = "aarch64")]
        let hardware = std::arch::is_aarch64_feature_detected!("aes");
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
        let hardware = false;
        if hardware { Self::AesGcm } else { Self::ChaChaPoly }
    }
}

/// An expanded key. The caller never seals twice under one number.
pub(crate) struct Key {
    cipher: Cipher,
    key: LessSafeKey,
}

impl Key {
    pub fn new(cipher: Cipher, secret: &[u8; 32]) -> Option<Self> {
        let algorithm = match cipher {
            Cipher::AesGcm => &aead::AES_256_GCM,
            Cipher::ChaChaPoly => &aead::CHACHA20_POLY1305,
        };
        Some(Self { cipher, key: LessSafeKey::new(UnboundKey::new(algorithm, secret).ok()?) })
    }

    pub fn cipher(&self) -> Cipher {
        self.cipher
    }

    #[inline]
    fn nonce(&self, number: u64) -> [u8; 12] {
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&match self.cipher {
            Cipher::AesGcm => number.to_be_bytes(),
            Cipher::ChaChaPoly => number.to_le_bytes(),
        });
        nonce
    }

    /// Encrypts all but the last [`TAG`] bytes of `message`, and writes the tag there.
    #[inline]
    pub fn seal(&self, number: u64, header: &[u8], message: &mut [u8]) -> Option<()> {
        self.seal_with(self.nonce(number), header, message)
    }

    #[inline]
    pub fn open<'a>(&self, number: u64, header: &[u8], message: &'a mut [u8]) -> Option<&'a [u8]> {
        self.open_with(self.nonce(number), header, message)
    }

    #[inline]
    pub fn seal_with(&self, nonce: [u8; 12], header: &[u8], message: &mut [u8]) -> Option<()> {
        let (body, tag) = message.split_last_chunk_mut::<TAG>()?;
        let sealed =
            self.key.seal_in_place_separate_tag(Nonce::assume_unique_for_key(nonce), Aad::from(header), body);
        tag.copy_from_slice(sealed.ok()?.as_ref());
        Some(())
    }

    #[inline]
    pub fn open_with<'a>(&self, nonce: [u8; 12], header: &[u8], message: &'a mut [u8]) -> Option<&'a [u8]> {
        Some(self.key.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(header), message).ok()?)
    }

    /// The secret of the key that follows this one: Noise's `REKEY`.
    pub fn next_secret(&self) -> Option<Zeroizing<[u8; 32]>> {
        let mut block = Zeroizing::new([0; 32 + TAG]);
        self.seal(u64::MAX, &[], &mut *block)?;
        block.first_chunk().copied().map(Zeroizing::new)
    }
}
