//! Seals and opens a connection's packets, with a checksum or an AEAD.

use zeroize::Zeroizing;

use crate::base::Slot;
use crate::base::memory::{OutOfMemory, Preallocator, prefetch};
use crate::base::saved::{Field, Restored, StateReader, StateWriter};
use crate::delivery::FIRST_PACKET;
use crate::protocol::connection::Side;
use crate::queues::Direction;
use crate::security::noise::Secrets;
use crate::security::{Cipher, Key, TAG};

pub(super) const CHECKSUM: usize = 4;
/// A key seals at most 2^22 packets: half of what RFC 9001 allows AES-GCM with far larger ones.
const EPOCH_BITS: u32 = 22;

/// How many packets may fail to open, under all of a connection's keys, before a forgery becomes too
/// likely. The figures are those of RFC 9001, section 6.6.
fn integrity_limit(cipher: Cipher) -> u64 {
    match cipher {
        Cipher::AesGcm => 1 << 52,
        Cipher::ChaChaPoly => 1 << 36,
    }
}

/// A CRC32 that has already taken in some bytes that are not sent.
#[derive(Clone, Copy)]
pub(super) struct Salt(u32);

impl Salt {
    /// For handshake packets.
    pub fn of(protocol_id: u64) -> Self {
        Self(crc32fast::hash(&protocol_id.to_be_bytes()))
    }

    fn and(self, bytes: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.0);
        hasher.update(bytes);
        Self(hasher.finalize())
    }

    /// Writes the checksum of the datagram into its last four bytes.
    pub fn seal(self, datagram: &mut [u8]) -> Option<()> {
        let (covered, checksum) = datagram.split_last_chunk_mut()?;
        *checksum = self.and(covered).0.to_be_bytes();
        Some(())
    }

    /// The datagram without its checksum, if that is right.
    pub fn open(self, datagram: &[u8]) -> Option<&[u8]> {
        let (covered, checksum) = datagram.split_last_chunk()?;
        (self.and(covered).0.to_be_bytes() == *checksum).then_some(covered)
    }
}

/// Keys change by packet number, so no packet needs to announce it.
pub(super) fn epoch_of(number: u64) -> u32 {
    (number.max(FIRST_PACKET) >> EPOCH_BITS) as u32
}

type Secret = Zeroizing<[u8; 32]>;

/// The expanded form of the secret that was last used with it.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct KeyMemo(Option<(Secret, Key)>);

impl KeyMemo {
    #[inline]
    fn key(&mut self, cipher: Cipher, secret: &Secret) -> Option<&Key> {
        let differences =
            |known: &Secret| known.iter().zip(secret.iter()).fold(0, |sum, (a, b)| sum | (a ^ b));
        if self.0.as_ref().is_none_or(|(known, key)| differences(known) != 0 || key.cipher() != cipher) {
            self.0 = Some((secret.clone(), Key::new(cipher, secret)?));
        }
        self.0.as_ref().map(|(_, key)| key)
    }
}

/// An expanded key is 17 times the size of its secret and takes 0.2 µs to make again, so beyond a
/// certain number the connections share places for them.
pub(crate) struct KeyCache(Box<[[KeyMemo; 2]]>);

impl KeyCache {
    const MAX_PLACES: usize = 8192;

    pub fn new(slots: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        memory.filled(slots.min(Self::MAX_PLACES), Default::default).map(Self)
    }

    pub fn memory_needed(slots: usize) -> usize {
        slots.min(Self::MAX_PLACES) * size_of::<[KeyMemo; 2]>()
    }

    #[inline]
    pub(super) fn memo(&mut self, slot: Slot, direction: Direction) -> &mut KeyMemo {
        &mut self.0[slot as usize % Self::MAX_PLACES][direction as usize]
    }

    #[inline]
    pub(super) fn prefetch(&self, slot: Slot, direction: Direction) {
        prefetch(&self.0[slot as usize % Self::MAX_PLACES][direction as usize]);
    }

    pub(super) fn forget(&mut self, slot: Slot) {
        self.0[slot as usize % Self::MAX_PLACES] = Default::default();
    }
}

pub(super) struct Keys {
    cipher: Cipher,
    seal: Secret,
    seal_epoch: u32,
    /// The peer's secret, and the one before it, which late packets still need.
    open: [Secret; 2],
    open_epoch: u32,
    /// How many more packets may fail to open.
    failures_left: u64,
}

impl Keys {
    #[inline]
    fn seal(&mut self, memo: &mut KeyMemo, number: u64, header: &[u8], message: &mut [u8]) -> Option<()> {
        while self.seal_epoch < epoch_of(number) {
            self.seal = Key::new(self.cipher, &self.seal)?.next_secret()?;
            self.seal_epoch += 1;
        }
        memo.key(self.cipher, &self.seal)?.seal(number, header, message)
    }

    #[inline]
    fn open<'a>(
        &mut self,
        memo: &mut KeyMemo,
        number: u64,
        header: &[u8],
        message: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        let epoch = epoch_of(number);
        if let Some(age) = self.open_epoch.checked_sub(epoch) {
            return memo.key(self.cipher, self.open.get(age as usize)?)?.open(number, header, message);
        } else if epoch != self.open_epoch + 1 {
            return None;
        }
        // The next key replaces this one only once a packet has been authenticated with it.
        let secret = memo.key(self.cipher, &self.open[0])?.next_secret()?;
        let opened = Key::new(self.cipher, &secret)?.open(number, header, message)?;
        self.open[1] = std::mem::replace(&mut self.open[0], secret);
        self.open_epoch = epoch;
        Some(opened)
    }
}

pub(super) enum Protection {
    Checksum { seal: Salt, open: Salt },
    Encrypted(Keys),
}

impl Protection {
    /// The handshake's nonce and the sender's side are in the salt, so that neither a packet of an
    /// earlier connection nor a reflected one passes.
    pub fn checksum(protocol_id: u64, nonce: u64, side: Side) -> Self {
        let [client, server] =
            [0, 1].map(|side| Salt::of(protocol_id).and(&nonce.to_be_bytes()).and(&[side]));
        match side {
            Side::Client => Self::Checksum { seal: client, open: server },
            Side::Server => Self::Checksum { seal: server, open: client },
        }
    }

    pub fn encrypted(secrets: &Secrets, side: Side) -> Self {
        let (seal, open) = match side {
            Side::Client => (&secrets.to_server, &secrets.to_client),
            Side::Server => (&secrets.to_client, &secrets.to_server),
        };
        Self::Encrypted(Keys {
            cipher: secrets.cipher,
            seal: seal.clone(),
            seal_epoch: epoch_of(0),
            open: [open.clone(), open.clone()],
            open_epoch: epoch_of(0),
            failures_left: integrity_limit(secrets.cipher),
        })
    }

    /// Those of the packets to the client and to the server. They are the first until a data packet has passed.
    pub fn first_secrets(&self, side: Side) -> Option<(Cipher, [[u8; 32]; 2])> {
        let Self::Encrypted(Keys { cipher, seal, open, .. }) = self else { return None };
        Some((*cipher, if side == Side::Server { [**seal, *open[0]] } else { [*open[0], **seal] }))
    }

    /// Whether restored keys go with these packet numbers.
    pub fn is_in_step(&self, next_sent: u64, newest_received: u64) -> bool {
        let Self::Encrypted(keys) = self else { return true };
        keys.seal_epoch.abs_diff(epoch_of(next_sent)) <= 1
            && keys.open_epoch.abs_diff(epoch_of(newest_received)) <= 1
    }

    /// The bytes that sealing adds.
    pub fn trailer(&self) -> usize {
        match self {
            Self::Checksum { .. } => CHECKSUM,
            Self::Encrypted(_) => TAG,
        }
    }

    /// Seals a datagram that ends in room for the trailer. Its header stays readable.
    #[inline]
    pub fn seal(
        &mut self,
        memo: &mut KeyMemo,
        number: u64,
        datagram: &mut [u8],
        header_len: usize,
    ) -> Option<()> {
        match self {
            Self::Checksum { seal, .. } => seal.seal(datagram),
            Self::Encrypted(keys) => {
                let (header, message) = datagram.split_at_mut_checked(header_len)?;
                keys.seal(memo, number, header, message)
            }
        }
    }

    /// What lies between the header and the trailer, if the datagram is authentic.
    #[inline]
    pub fn open<'a>(
        &mut self,
        memo: &mut KeyMemo,
        number: u64,
        datagram: &'a mut [u8],
        header_len: usize,
    ) -> Option<&'a [u8]> {
        match self {
            Self::Checksum { open, .. } => open.open(datagram)?.get(header_len..),
            Self::Encrypted(keys) => {
                let (header, message) =
                    datagram.split_at_mut_checked(header_len).filter(|_| keys.failures_left > 0)?;
                let opened = keys.open(memo, number, header, message);
                keys.failures_left -= u64::from(opened.is_none());
                opened
            }
        }
    }

    /// Whether so many packets have failed to open that no more are tried.
    pub fn is_exhausted(&self) -> bool {
        matches!(self, Self::Encrypted(Keys { failures_left: 0, .. }))
    }
}

impl Field for Protection {
    fn save(&self, out: &mut StateWriter) {
        match self {
            Self::Checksum { seal, open } => out.put((None::<Cipher>, seal.0, open.0)),
            Self::Encrypted(keys) => out
                .put((Some(keys.cipher), *keys.seal, *keys.open[0], *keys.open[1]))
                .put((keys.seal_epoch, keys.open_epoch, keys.failures_left)),
        };
    }

    fn restore(input: &mut StateReader) -> Restored<Self> {
        let Some(cipher) = input.get()? else {
            return Ok(Self::Checksum { seal: Salt(input.get()?), open: Salt(input.get()?) });
        };
        let (seal, open) = (input.raw()?.into(), [input.raw()?.into(), input.raw()?.into()]);
        let (seal_epoch, open_epoch, failures_left) = input.get()?;
        Ok(Self::Encrypted(Keys { cipher, seal, seal_epoch, open, open_epoch, failures_left }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_opens_once_too_many_packets_have_failed_to() {
        for (cipher, limit) in [(Cipher::AesGcm, 1 << 52), (Cipher::ChaChaPoly, 1 << 36)] {
            let secrets = Secrets { cipher, to_server: [1; 32].into(), to_client: [2; 32].into() };
            let [mut client, mut server] =
                [Side::Client, Side::Server].map(|side| Protection::encrypted(&secrets, side));
            let Protection::Encrypted(keys) = &mut server else { unreachable!() };
            assert_eq!(std::mem::replace(&mut keys.failures_left, 2), limit);
            let mut genuine = [0; 40];
            client.seal(&mut KeyMemo::default(), 5, &mut genuine, 4).unwrap();
            let outcomes = [genuine, [0; 40], genuine, [0; 40], genuine].map(|mut packet| {
                (server.open(&mut KeyMemo::default(), 5, &mut packet, 4).is_some(), server.is_exhausted())
            });
            assert_eq!(
                outcomes,
                [(true, false), (false, false), (true, false), (false, true), (false, true)]
            );
        }
    }
}
