//! A world as bytes, for a hot restart. `docs/replication-format.md` specifies them.

use super::rules::MAX_GROUPS;
use super::{Details, Record, Rules, Visibility, World};
use crate::bits::{Reader, Stream};
use crate::replication::entity::EntityId;
use crate::replication::error::{Error, well_formed};
use crate::replication::options::Options;
use crate::replication::schema::Schema;
use crate::replication::wire::{Bytes, Sink, take, take_varint};

const VERSION: u64 = 1;
const VISIBILITIES: [Visibility; 3] = [Visibility::Nearby, Visibility::Always, Visibility::Private];

impl World {
    /// Every entity with its id, state and rules, for [`restore`](Self::restore). The history is left out.
    pub fn save(&self) -> Vec<u8> {
        let mut out = Bytes::default();
        out.varint(VERSION);
        out.varint(self.schema.text.len() as u64);
        out.0.extend(self.schema.text.as_bytes());
        out.varint(self.records.len() as u64);
        for (index, (record, details)) in self.records.iter().zip(&self.details).enumerate() {
            out.varint(details.generation.into());
            out.varint(if details.is_alive { u64::from(record.kind) + 1 } else { 0 });
            if details.is_alive {
                out.0.extend(&self.state(index, self.tick, true)[..self.kind(record.kind).size]);
                let [x, y] = record.position;
                out.0.extend([x, y, record.weight].map(f32::to_le_bytes).as_flattened());
                save_rules(&mut out, &details.rules);
            }
        }
        out.0
    }

    /// The world that [`save`](Self::save) wrote, under the same schema. It needs new replicators.
    pub fn restore(schema: Schema, options: Options, bytes: &[u8]) -> Result<Self, Error> {
        let (mut world, reader) = (Self::new(schema, options)?, &mut Reader::new(bytes));
        let version: u64 = take_varint(reader)?;
        if version > VERSION {
            return Err(Error::Invalid(format!(
                "the world was saved in version {version}, and this release reads {VERSION}"
            )));
        }
        let text = (0..take_varint::<u32>(reader)?).map(|_| take(reader, 8).map(|byte| byte as u8));
        world.schema.check(&text.collect::<Result<Vec<u8>, _>>()?, "the saved world")?;
        (0..take_varint::<u32>(reader)?).try_for_each(|index| world.restore_entity(reader, index))?;
        well_formed(reader.bits_left() == 0).map(|()| world)
    }

    fn restore_entity(&mut self, reader: &mut Reader, index: u32) -> Result<(), Error> {
        if index as usize == self.options.max_entities {
            return Err(Error::Full);
        }
        let id = EntityId { index, generation: take_varint(reader)? };
        self.records.push(Record::default());
        self.details.push(Details { generation: id.generation, ..Details::default() });
        let Some(kind) = take_varint::<u16>(reader)?.checked_sub(1) else {
            self.free.push_back(index);
            return Ok(());
        };
        let layout = self.schema.kinds.get(usize::from(kind)).ok_or(Error::Malformed)?;
        self.scratch[..layout.size]
            .iter_mut()
            .try_for_each(|byte| take(reader, 8).map(|read| *byte = read as u8))?;
        well_formed(layout.is_valid(&self.scratch[..], true))?;
        let mut float = || take(reader, 32).map(|bits| f32::from_bits(bits as u32));
        self.enter(id, kind as u8, [float()?, float()?])?;
        self.set_weight(id, float()?)?;
        self.set_rules(id, restore_rules(reader)?)
    }
}

fn save_rules(out: &mut Bytes, Rules { visibility, instance, owner, groups }: &Rules) {
    let numbers =
        [*visibility as u64, (*instance).into(), owner.map_or(0, EntityId::to_bits), groups.len() as u64];
    numbers.iter().chain(groups).for_each(|&number| out.varint(number));
}

fn restore_rules(reader: &mut Reader) -> Result<Rules, Error> {
    let visibility = *VISIBILITIES.get(usize::from(take_varint::<u8>(reader)?)).ok_or(Error::Malformed)?;
    let (instance, owner, groups): (u32, u64, u8) =
        (take_varint(reader)?, take_varint(reader)?, take_varint(reader)?);
    well_formed(usize::from(groups) <= MAX_GROUPS)?;
    let groups = (0..groups).map(|_| take_varint::<u64>(reader)).collect::<Result<_, _>>()?;
    Ok(Rules { visibility, instance, owner: (owner != 0).then(|| EntityId::from_bits(owner)), groups })
}
