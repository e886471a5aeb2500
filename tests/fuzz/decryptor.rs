//! Any text as a key log, and after a zero byte any datagrams, each with its length. A failure leaves a datagram as it was.

use tickwire::{Decrypted, Decryptor};

use crate::host;

tickwire_fuzz::target!(fuzz_decryptor, |bytes: &[u8]| {
    let mut parts = bytes.splitn(2, |&byte| byte == 0);
    let Ok(mut decryptor) = Decryptor::new(&String::from_utf8_lossy(parts.next().unwrap())) else { return };
    let mut rest = parts.next().unwrap_or_default();
    for _ in 0..16 {
        let [from, high, low, bytes @ ..] = rest else { return };
        let datagram;
        (datagram, rest) = bytes.split_at(bytes.len().min(u16::from_be_bytes([*high, *low]).into()));
        let mut payload = datagram.to_vec();
        let outcome = decryptor.decrypt(host(*from), host(from ^ 1), &mut payload);
        assert!(matches!(outcome, Decrypted::Packets(_)) || payload == datagram);
    }
});
