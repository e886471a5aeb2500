//! A server's rooms.

use std::ffi::{c_char, c_void};
use std::time::Duration;

use engine::ConnectionId;
use engine::lobby::{CHANNELS, JoinRequest, Limits, Lobby};

use super::notices::{c_text, tickwire_notice};
use crate::connection::tickwire_connection;
use crate::events::{
    TICKWIRE_EVENT_CONNECTED, TICKWIRE_EVENT_DISCONNECTED, TICKWIRE_EVENT_LEFT, TICKWIRE_EVENT_MESSAGE,
    tickwire_event,
};
use crate::host::{host_of, tickwire_host};
use crate::pointers::{create, destroy, exclusive, give_if_asked, items, read_sized, shared, write_sized};
use crate::status::{Outcome, guard, tickwire_status};

/// Rooms, chat and lockstep matches for any game. The server never runs the game.
pub struct tickwire_lobby(Lobby);

/// Somebody who asks to enter a room. It is valid during the call.
#[repr(C)]
pub struct tickwire_join_request {
    pub connection: tickwire_connection,
    pub user_id: u64,
    /// In lower case.
    pub room: *const c_char,
    pub name: *const c_char,
    pub user_data: *const u8,
    pub user_data_len: usize,
    pub has_user_id: bool,
}

/// Returns whether to admit the player. It must not call the library, throw or longjmp.
pub type tickwire_admitter =
    Option<unsafe extern "C" fn(context: *mut c_void, request: *const tickwire_join_request) -> bool>;

/// Zero in a field stands for its default.
#[repr(C)]
pub struct tickwire_lobby_options {
    pub size: usize,
    /// Asked at every join. The lobby keeps it and its context. By default anybody who knows a room's name may enter.
    pub admit: tickwire_admitter,
    pub context: *mut c_void,
    /// 1,024 rooms by default, and snapshots of 256 KiB.
    pub max_rooms: u32,
    pub max_snapshot: u32,
    /// How long a match lasts with nobody connected: 60 by default.
    pub deserted_seconds: u32,
    /// A connection may chat this often at once, 5 by default, and then once in each interval, a second by default.
    pub chat_burst: u16,
    pub chat_interval_ms: u16,
}

fn limits_of(given: &tickwire_lobby_options) -> Limits {
    let mut limits = Limits::default();
    if given.max_rooms > 0 {
        limits = limits.max_rooms(given.max_rooms as usize);
    }
    if given.max_snapshot > 0 {
        limits = limits.max_snapshot(given.max_snapshot as usize);
    }
    if given.deserted_seconds > 0 {
        limits = limits.deserted_timeout(Duration::from_secs(given.deserted_seconds.into()));
    }
    let or = |value: u16, default: u16| if value == 0 { default } else { value };
    limits.chat_rate(
        or(given.chat_burst, 5).into(),
        Duration::from_millis(or(given.chat_interval_ms, 1000).into()),
    )
}

unsafe fn new_lobby(options: *const tickwire_lobby_options) -> Outcome<Lobby> {
    if options.is_null() {
        return Ok(Lobby::new(Limits::default()));
    }
    let given = read_sized(options, "options")?;
    let (mut lobby, context) = (Lobby::new(limits_of(&given)), given.context.expose_provenance());
    if let Some(admit) = given.admit {
        lobby.admit_if(move |join: &JoinRequest| {
            // A name's normal form can be several times as long as the name.
            let [room, name]: [[c_char; 512]; 2] = [join.room(), join.name()].map(c_text);
            let request = tickwire_join_request {
                connection: join.connection().to_bits(),
                user_id: join.user_id().unwrap_or(0),
                room: room.as_ptr(),
                name: name.as_ptr(),
                user_data: join.user_data().as_ptr(),
                user_data_len: join.user_data().len(),
                has_user_id: join.user_id().is_some(),
            };
            admit(std::ptr::with_exposed_provenance_mut(context), &raw const request)
        });
    }
    Ok(lobby)
}

/// Creates a lobby with no rooms. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_lobby_create(
    options: *const tickwire_lobby_options,
    out: *mut *mut tickwire_lobby,
) -> tickwire_status {
    guard(|| create(out, || new_lobby(options).map(tickwire_lobby)))
}

/// Frees a lobby. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_lobby_destroy(lobby: *mut tickwire_lobby) {
    destroy(lobby);
}

/// Takes an event if it concerns the lobby, so pass it all of its host's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_lobby_on_event(
    lobby: *mut tickwire_lobby,
    host: *mut tickwire_host,
    event: *const tickwire_event,
) -> tickwire_status {
    guard(|| {
        let (lobby, event) = (&mut exclusive(lobby, "lobby")?.0, shared(event, "event")?);
        let from = ConnectionId::from_bits(event.connection);
        match event.kind {
            TICKWIRE_EVENT_CONNECTED if event.has_tag => {
                lobby.identify(from, event.tag, items(event.user_data, event.user_data_len, "user_data")?)
            }
            TICKWIRE_EVENT_MESSAGE if CHANNELS.contains(&event.channel) => lobby.receive(
                Duration::from_micros(event.arrived_at_us),
                from,
                items(event.data, event.len, "data")?,
            ),
            TICKWIRE_EVENT_DISCONNECTED | TICKWIRE_EVENT_LEFT => {
                lobby.disconnect(host_of(host)?.clock(), from)
            }
            _ => {}
        }
        Ok(())
    })
}

/// Confirms the ticks that are due, sends and flushes. Call it after each poll's events. It gives the microseconds that the next
/// poll may wait. `out` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_lobby_update(
    lobby: *mut tickwire_lobby,
    host: *mut tickwire_host,
    out: *mut u64,
) -> tickwire_status {
    guard(|| {
        let host = host_of(host)?;
        let timeout = exclusive(lobby, "lobby")?
            .0
            .transmit(host.clock(), |to, delivery, bytes| host.send(to, delivery, bytes));
        host.flush();
        give_if_asked(out, timeout.as_micros() as u64)
    })
}

/// Sets the user id and the user data of a connection that had no token, or that another worker has handed over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_lobby_identify(
    lobby: *mut tickwire_lobby,
    connection: tickwire_connection,
    user_id: u64,
    user_data: *const c_void,
    len: usize,
) -> tickwire_status {
    guard(|| {
        exclusive(lobby, "lobby")?.0.identify(
            ConnectionId::from_bits(connection),
            user_id,
            items(user_data.cast(), len, "user_data")?,
        );
        Ok(())
    })
}

/// Takes the oldest notice, or gives `TICKWIRE_NOTICE_NONE`. Its `size` must be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_lobby_next_notice(
    lobby: *mut tickwire_lobby,
    notice: *mut tickwire_notice,
) -> tickwire_status {
    guard(|| {
        let lobby = &mut exclusive(lobby, "lobby")?.0;
        let mut notices = std::iter::from_fn(|| lobby.next_activity()).filter_map(tickwire_notice::of_lobby);
        write_sized(notice, "notice", |size| {
            Ok(tickwire_notice { size, ..notices.next().unwrap_or_else(tickwire_notice::none) })
        })
    })
}
