//! Any bytes as a snapshot: what is read can be written, and takes the same room.

use tickwire::bits;

use crate::support::snapshot;

tickwire_fuzz::target!(fuzz_bits, |bytes: &[u8]| {
    if let Ok(mut snapshot) = bits::read::<snapshot::Snapshot>(bytes) {
        let mut again = vec![0; bytes.len()];
        assert_eq!(bits::write(&mut snapshot, &mut again), Ok(bytes.len()));
        assert!(bits::read::<snapshot::Snapshot>(&again).is_ok());
    }
});
