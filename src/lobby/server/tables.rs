//! The open rooms, by name and by when each next has work.

use std::collections::{BTreeSet, HashMap};

use super::desk::Desk;
use super::table::Table;
use crate::base::time::Micros;
use crate::lobby::Refusal;
use crate::lobby::room::Application;

/// It is never used again, so a stale one finds nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TableId(u64);

#[derive(Debug, Default)]
pub(super) struct Tables {
    tables: HashMap<TableId, Table>,
    by_name: HashMap<String, TableId>,
    agenda: BTreeSet<(Micros, TableId)>,
    opened: u64,
}

impl Tables {
    pub fn len(&self) -> usize {
        self.tables.len()
    }

    pub fn find_or_open(&mut self, application: &Application, desk: &mut Desk) -> Result<TableId, Refusal> {
        if let Some(&id) = self.by_name.get(&application.room.key()) {
            return Ok(id);
        }
        if self.tables.len() >= desk.limits.max_rooms {
            // Otherwise one player could fill the server by deserting one match after another.
            let deserted = self.tables.iter().filter_map(|(&id, table)| Some((table.deserted_at?, id)));
            let (_, oldest) = deserted.min().ok_or(Refusal::TooManyRooms)?;
            self.visit(oldest, desk, Table::abandon);
        }
        self.opened += 1;
        let id = TableId(self.opened);
        self.by_name.insert(application.room.key(), id);
        self.tables.insert(id, Table::new(application.room, application.rules));
        Ok(id)
    }

    /// Every change to a room goes through here, which keeps the agenda true and closes an empty room.
    pub fn visit<T>(
        &mut self,
        id: TableId,
        desk: &mut Desk,
        change: impl FnOnce(&mut Table, &mut Desk) -> T,
    ) -> Option<T> {
        let table = self.tables.get_mut(&id)?;
        let before = table.next_deadline(desk);
        let outcome = change(table, desk);
        let after = table.next_deadline(desk);
        if before != after {
            before.map(|deadline| self.agenda.remove(&(deadline, id)));
            self.agenda.extend(after.map(|deadline| (deadline, id)));
        }
        if table.is_empty() {
            self.by_name.remove(&table.name.key());
            self.tables.remove(&id);
        }
        Some(outcome)
    }

    /// Updates each room that is due, once.
    pub fn update(&mut self, now: Micros, desk: &mut Desk) {
        let due: Vec<TableId> = self.agenda.range(..(now + 1, TableId(0))).map(|&(_, id)| id).collect();
        for id in due {
            self.visit(id, desk, |table, desk| table.update(now, desk));
        }
    }

    pub fn next_deadline(&self) -> Option<Micros> {
        self.agenda.first().map(|&(deadline, _)| deadline)
    }
}
