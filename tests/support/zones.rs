//! Workers that echo, and pass each connection on after every few messages.

use std::collections::HashMap;
use std::sync::Mutex;

use tickwire::{ConnectionId, Event, Host, SendError};

/// What travels with a connection, as a player does between zones: its next number.
pub type Transfers = Mutex<HashMap<ConnectionId, u32>>;

#[derive(Default)]
pub struct Zone {
    pub present: HashMap<ConnectionId, u32>,
    pub arrivals: usize,
    pub departures: usize,
}

impl Zone {
    pub fn serve(&mut self, host: &mut Host, workers: usize, transfers: &Transfers) {
        for event in &host.wait(super::ms(1)).unwrap() {
            let id = event.connection();
            match event {
                Event::Connected(_) => assert_eq!(self.present.insert(id, 0), None),
                Event::Arrived(_) => {
                    assert_eq!(self.present.insert(id, transfers.lock().unwrap().remove(&id).unwrap()), None);
                    self.arrivals += 1;
                }
                Event::Left(..) => {
                    _ = transfers.lock().unwrap().insert(id, self.present.remove(&id).unwrap())
                }
                Event::Message(message) => {
                    let next = self.present.get_mut(&id).unwrap();
                    assert_eq!(message.bytes()[..4], next.to_le_bytes());
                    *next += 1;
                    assert_ne!(host.send(id, message.delivery(), message.bytes()), Err(SendError::Full));
                    if next.is_multiple_of(7) {
                        let _ = host.hand_over(id, (host.worker_index() + 1) % workers);
                    }
                }
                Event::Disconnected(..) => self.departures += usize::from(self.present.remove(&id).is_some()),
                _ => {}
            }
        }
        host.flush();
    }
}
