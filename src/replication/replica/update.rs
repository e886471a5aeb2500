//! Reads a whole update before any of it is applied, so that a malformed one changes nothing.

use super::samples::Samples;
use crate::bits::Reader;
use crate::replication::delta::{read_bits, read_changes};
use crate::replication::error::{Error, well_formed};
use crate::replication::options::MAX_VIEW;
use crate::replication::schema::{MAX_STATE, Schema};
use crate::replication::wire::{Identity, NO_BASELINE, USUAL_BASELINE, take_gamma};

/// Each list is in the order of its slots.
#[derive(Debug, Default)]
pub(super) struct Update {
    pub leaving: Vec<usize>,
    pub records: Vec<(usize, Identity)>,
    /// Those of the records, one after another.
    pub states: Vec<u8>,
}

#[inline(always)]
fn take_slot(reader: &mut Reader, next: &mut usize) -> Result<usize, Error> {
    *next += take_gamma(reader)? as usize;
    well_formed(*next <= MAX_VIEW).map(|()| *next - 1)
}

impl Update {
    /// All after the header. `usual` is the packet that the header names.
    pub fn read(
        &mut self,
        mut reader: Reader,
        (schema, samples): (&Schema, &Samples),
        usual: u32,
    ) -> Result<(), Error> {
        self.leaving.clear();
        self.records.clear();
        self.states.clear();
        let (mut next, mut state) = (0, [0; MAX_STATE]);
        for _ in 1..take_gamma(&mut reader)? {
            self.leaving.push(take_slot(&mut reader, &mut next)?);
        }
        next = 0;
        for _ in 1..take_gamma(&mut reader)? {
            let slot = take_slot(&mut reader, &mut next)?;
            let identity = match take_gamma(&mut reader)? {
                NO_BASELINE => read_whole(&mut reader, schema, &mut state)?,
                code => {
                    let packet =
                        if code == USUAL_BASELINE { usual } else { usual.wrapping_sub(code - NO_BASELINE) };
                    let baseline = samples.of(slot).find(|(stamp, _)| stamp.packet == packet);
                    let (identity, (_, baseline)) =
                        samples.identity(slot).zip(baseline).ok_or(Error::Malformed)?;
                    state[..baseline.len()].copy_from_slice(baseline);
                    let fields = schema.kinds[usize::from(identity.kind)].fields(identity.role.is_owner());
                    read_changes(&mut reader, fields, &mut state).map(|()| identity)?
                }
            };
            let kind = &schema.kinds[usize::from(identity.kind)];
            well_formed(
                kind.is_valid(&state, identity.role.is_owner()) && self.leaving.binary_search(&slot).is_err(),
            )?;
            self.records.push((slot, identity));
            self.states.extend_from_slice(&state[..kind.size]);
        }
        Ok(reader.finish()?)
    }
}

fn read_whole(reader: &mut Reader, schema: &Schema, state: &mut [u8]) -> Result<Identity, Error> {
    let identity = Identity::read(reader, schema.kinds.len())?;
    let kind = &schema.kinds[usize::from(identity.kind)];
    state[..kind.size].fill(0);
    Ok(read_bits(reader, state, 0, kind.bits(identity.role.is_owner())).map(|()| identity)?)
}
