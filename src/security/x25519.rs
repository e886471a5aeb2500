//! X25519, which is most of what a handshake costs.
//!
//! graviola has s2n-bignum's formally verified assembly, which is twice as fast as dalek's portable code.
//! It panics on a processor without the extensions that it was written for, so dalek serves those.
//! dalek serves debug builds too, in which graviola allocates and reads the environment in every call.

use zeroize::Zeroizing;

pub(super) fn public_key(secret: &[u8; 32]) -> [u8; 32] {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if !cfg!(debug_assertions) && assembly::is_supported() {
        return assembly::public_key(secret);
    }
    portable::public_key(secret)
}

/// `None` for a public key of low order, with which anyone could compute the result.
pub(super) fn agree(secret: &[u8; 32], public: &[u8; 32]) -> Option<Zeroizing<[u8; 32]>> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if !cfg!(debug_assertions) && assembly::is_supported() {
        return assembly::agree(secret, public);
    }
    portable::agree(secret, public)
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod assembly {
    use graviola::key_agreement::x25519::{PublicKey, StaticPrivateKey};
    use zeroize::Zeroizing;

    #[cfg(target_arch = "x86_64")]
    pub fn is_supported() -> bool {
        use std::arch::is_x86_feature_detected as has;
        has!("adx")
            && has!("aes")
            && has!("avx")
            && has!("avx2")
            && has!("bmi1")
            && has!("bmi2")
            && has!("pclmulqdq")
    }

    #[cfg(target_arch = "aarch64")]
    pub fn is_supported() -> bool {
        use std::arch::is_aarch64_feature_detected as has;
        has!("aes") && has!("neon") && has!("pmull") && has!("sha2")
    }

    pub fn public_key(secret: &[u8; 32]) -> [u8; 32] {
        StaticPrivateKey::from_array(secret).public_key().as_bytes()
    }

    pub fn agree(secret: &[u8; 32], public: &[u8; 32]) -> Option<Zeroizing<[u8; 32]>> {
        let shared =
            StaticPrivateKey::from_array(secret).diffie_hellman(&PublicKey::from_array(public)).ok()?;
        Some(Zeroizing::new(shared.0))
    }
}

mod portable {
    use x25519_dalek::{PublicKey, StaticSecret};
    use zeroize::Zeroizing;

    pub fn public_key(secret: &[u8; 32]) -> [u8; 32] {
        PublicKey::from(&StaticSecret::from(*secret)).to_bytes()
    }

    pub fn agree(secret: &[u8; 32], public: &[u8; 32]) -> Option<Zeroizing<[u8; 32]>> {
        let shared = StaticSecret::from(*secret).diffie_hellman(&PublicKey::from(*public));
        shared.was_contributory().then(|| Zeroizing::new(shared.to_bytes()))
    }
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use super::*;

    #[test]
    fn every_processor_gets_the_same_keys() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in (0..200).filter(|_| assembly::is_supported()) {
            let [secret, public] = [(); 2].map(|()| std::array::from_fn(|_| rng.u8(..)));
            assert_eq!(assembly::public_key(&secret), portable::public_key(&secret));
            assert_eq!(
                assembly::agree(&secret, &public).unwrap(),
                portable::agree(&secret, &public).unwrap()
            );
        }
    }

    #[test]
    fn a_key_of_low_order_is_refused() {
        for first in [0, 1] {
            let public = std::array::from_fn(|index| if index == 0 { first } else { 0 });
            assert_eq!(portable::agree(&[7; 32], &public), None);
            assert!(!assembly::is_supported() || assembly::agree(&[7; 32], &public).is_none());
        }
    }
}
