//! A client as bytes, for another worker or another process. `docs/replication-format.md` specifies them.

use super::acks::{Acks, Sends};
use super::viewer::{Stage, View, Viewer};
use crate::bits::{Pack, Reader};
use crate::replication::entity::EntityId;
use crate::replication::error::{Error, well_formed};
use crate::replication::options::MAX_VIEW;
use crate::replication::wire::{Bytes, Sink, take, take_varint};
use crate::replication::world::World;

const VERSION: u64 = 1;
const FREE: u32 = 0;
const LEAVING: u32 = 1;
const VISIBLE: u32 = 2;

fn save_id(out: &mut Bytes, id: EntityId) {
    [id.index, id.generation].into_iter().for_each(|number| out.varint(number.into()));
}

fn restore_id(reader: &mut Reader) -> Result<EntityId, Error> {
    let mut id = EntityId::default();
    Ok(id.pack(reader).map(|()| id)?)
}

impl Viewer {
    /// Baselines are left out, since their receipts may go to whoever sent them.
    pub fn save(&self, history: usize) -> Vec<u8> {
        let (mut out, viewpoint) = (Bytes::default(), &self.viewpoint);
        [VERSION, history as u64].into_iter().for_each(|number| out.varint(number));
        save_id(&mut out, viewpoint.avatar);
        viewpoint.position.iter().for_each(|coordinate| out.put(coordinate.to_bits().into(), 32));
        let numbers = [viewpoint.rules.instance, self.acks.newest, self.greetings, self.is_greeted.into()];
        numbers.into_iter().for_each(|number| out.varint(number.into()));
        out.varint(self.input.map_or(0, |input| u64::from(input) + 1));
        out.varint(self.views.len() as u64);
        for view in &self.views {
            match view.stage {
                Stage::Free | Stage::Entering => out.varint(FREE.into()),
                Stage::Leaving => out.varint(LEAVING.into()),
                Stage::Visible => {
                    out.varint(VISIBLE.into());
                    save_id(&mut out, view.entity);
                }
            }
        }
        out.0
    }

    pub fn restore(world: &World, bytes: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader::new(bytes);
        let (version, history): (u64, u16) = (take_varint(&mut reader)?, take_varint(&mut reader)?);
        well_formed(version <= VERSION)?;
        if usize::from(history) < world.options.history {
            return Err(Error::Invalid(format!(
                "`history` cannot rise above {history}, which the client has been told"
            )));
        }
        let mut viewer = Self::new(restore_id(&mut reader)?, world.options.max_view);
        for coordinate in &mut viewer.viewpoint.position {
            *coordinate = f32::from_bits(take(&mut reader, 32)? as u32);
        }
        let mut number = || take_varint::<u32>(&mut reader);
        (viewer.viewpoint.rules.instance, viewer.acks) = (number()?, Acks::after(number()?));
        (viewer.greetings, viewer.is_greeted) = (number()?, number()? != 0);
        viewer.is_greeting_due = !viewer.is_greeted;
        viewer.input = take_varint::<u64>(&mut reader)?.checked_sub(1).map(|input| input as u32);
        viewer.input_sends = viewer.input.map(|_| Sends::default());
        let slots: u16 = take_varint(&mut reader)?;
        well_formed(usize::from(slots) <= MAX_VIEW)?;
        (0..slots).try_for_each(|_| viewer.restore_view(world, &mut reader))?;
        Ok(reader.finish().map(|()| viewer)?)
    }

    fn restore_view(&mut self, world: &World, reader: &mut Reader) -> Result<(), Error> {
        let (stage, mut view): (u32, View) = (take_varint(reader)?, View::default());
        well_formed(stage <= VISIBLE)?;
        if stage != FREE {
            view.stage = Stage::Visible;
            view.entity = if stage == VISIBLE { restore_id(reader)? } else { EntityId::default() };
            if !world.contains(view.entity) || self.views.len() >= world.options.max_view {
                view.leave(&self.acks);
            }
        }
        self.views.push(view);
        Ok(())
    }
}
