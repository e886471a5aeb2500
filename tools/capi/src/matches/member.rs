//! A player in a lobby.

use std::ffi::c_char;
use std::time::Duration;

use engine::lobby::{CHANNELS, Member, Room, Ticket};

use super::game::{CGame, tickwire_input_source, tickwire_lockstep};
use super::notices::{tickwire_notice, tickwire_player};
use crate::events::{TICKWIRE_EVENT_CONNECTED, TICKWIRE_EVENT_MESSAGE, tickwire_event};
use crate::host::{Role, tickwire_host};
use crate::pointers::{
    create, destroy, exclusive, give_if_asked, items, read_sized, require_zeros, shared, text, write_list,
    write_sized,
};
use crate::status::{Outcome, bad_argument, guard, tickwire_status};

/// One player, with its copy of the game. Given a new client, it returns to its room by itself.
pub struct tickwire_member(pub(super) Member<CGame>);

/// A room. The first player's settings count. Zero in a field stands for its default.
#[repr(C)]
pub struct tickwire_room {
    pub size: usize,
    pub name: *const c_char,
    /// The 16 bytes with which a player gets its seat back after a crash. It may be null.
    pub ticket: *const u8,
    /// 3,000 by default.
    pub countdown_ms: u32,
    /// 8 by default, of which 2 are needed to start.
    pub seats: u8,
    pub min_players: u8,
    /// Whether new players can take free seats in mid-match.
    pub late_joins: bool,
    /// Zero. It fills what would be padding, so that any later field changes the size.
    pub reserved: [u8; 1],
}

/// A member, and its match. The figures are zeros unless `is_in_match`.
#[repr(C)]
pub struct tickwire_member_info {
    pub size: usize,
    /// What is left of the countdown.
    pub starts_in_us: u64,
    /// The ticks played, those of them that had to wait for their frame, and those that ran without this player's input.
    pub played: u64,
    pub waits: u64,
    pub late_inputs: u64,
    /// The next tick, and the progress towards it from 0 to 1, for interpolation.
    pub tick: u32,
    pub fraction: f32,
    /// The ticks from sampling an input to playing it.
    pub input_delay: u32,
    /// Its own, or -1.
    pub seat: i16,
    pub is_in_match: bool,
    pub has_ticket: bool,
    pub ticket: [u8; 16],
}

unsafe fn read_room(room: *const tickwire_room) -> Outcome<Room> {
    let given = read_sized(room, "room")?;
    require_zeros(&given.reserved, "room")?;
    let mut room = Room::new(text(given.name, "name")?).late_joins(given.late_joins);
    if given.seats > 0 {
        room = room.seats(given.seats.into());
    }
    if given.min_players > 0 {
        room = room.min_players(given.min_players.into());
    }
    if given.countdown_ms > 0 {
        room = room.countdown(Duration::from_millis(given.countdown_ms.into()));
    }
    Ok(given
        .ticket
        .cast::<[u8; 16]>()
        .as_ref()
        .into_iter()
        .copied()
        .map(Ticket::from_bytes)
        .fold(room, Room::ticket))
}

fn info_of(member: &Member<CGame>, size: usize) -> tickwire_member_info {
    let stats = member.stats();
    tickwire_member_info {
        size,
        starts_in_us: stats.map_or(0, |stats| stats.starts_in().as_micros() as u64),
        played: stats.map_or(0, |stats| stats.played()),
        waits: stats.map_or(0, |stats| stats.waits()),
        late_inputs: stats.map_or(0, |stats| stats.late_inputs()),
        tick: stats.map_or(0, |stats| stats.tick()),
        fraction: stats.map_or(0.0, |stats| stats.fraction()),
        input_delay: stats.map_or(0, |stats| stats.input_delay()),
        seat: member.player().map_or(-1, |player| player.seat() as i16),
        is_in_match: stats.is_some(),
        has_ticket: member.ticket().is_some(),
        ticket: member.ticket().map(|ticket| ticket.to_bytes()).unwrap_or_default(),
    }
}

/// Creates a player who is in no room yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_create(
    name: *const c_char,
    game: *const tickwire_lockstep,
    out: *mut *mut tickwire_member,
) -> tickwire_status {
    guard(|| create(out, || Ok(tickwire_member(Member::new(text(name, "name")?, CGame::new(game)?)?))))
}

/// Frees a member. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_destroy(member: *mut tickwire_member) {
    destroy(member);
}

/// Takes an event if it concerns the member, so pass it all of its client's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_on_event(
    member: *mut tickwire_member,
    event: *const tickwire_event,
) -> tickwire_status {
    guard(|| {
        let (member, event) = (&mut exclusive(member, "member")?.0, shared(event, "event")?);
        match event.kind {
            TICKWIRE_EVENT_CONNECTED => member.connect(),
            TICKWIRE_EVENT_MESSAGE if CHANNELS.contains(&event.channel) => member
                .receive(Duration::from_micros(event.arrived_at_us), items(event.data, event.len, "data")?),
            _ => {}
        }
        Ok(())
    })
}

/// Plays the ticks that are due, sends and flushes. Call it after each poll's events. `source` is called at most once for each tick,
/// a few ticks before that is played. It gives the microseconds that the next poll may wait. `out` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_update(
    member: *mut tickwire_member,
    host: *mut tickwire_host,
    source: tickwire_input_source,
    out: *mut u64,
) -> tickwire_status {
    guard(|| {
        let Role::Client(client) = &mut exclusive(host, "host")?.role else {
            return Err(bad_argument("`host` is not a client"));
        };
        let member = &mut exclusive(member, "member")?.0;
        let seat = member.player().map_or(0, |player| player.seat());
        let timeout = member.drive(client, |game| game.sample(source, seat));
        give_if_asked(out, timeout.as_micros() as u64)
    })
}

/// Asks to enter a room, or creates it. The answer is `TICKWIRE_NOTICE_ADMITTED` or `TICKWIRE_NOTICE_REMOVED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_join(
    member: *mut tickwire_member,
    room: *const tickwire_room,
) -> tickwire_status {
    guard(|| Ok(exclusive(member, "member")?.0.join(read_room(room)?)?))
}

/// Leaves the room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_leave(member: *mut tickwire_member) -> tickwire_status {
    guard(|| exclusive(member, "member").map(|member| member.0.leave()))
}

/// A match starts from the leader's game once every player is ready.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_set_ready(
    member: *mut tickwire_member,
    is_ready: bool,
) -> tickwire_status {
    guard(|| exclusive(member, "member").map(|member| member.0.set_ready(is_ready)))
}

/// Says that the game is over. The match ends when every connected player has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_finish(member: *mut tickwire_member) -> tickwire_status {
    guard(|| exclusive(member, "member").map(|member| member.0.finish()))
}

/// Sends up to 256 bytes of chat to the player with a name or, if `to` is null, to the room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_say(
    member: *mut tickwire_member,
    to: *const c_char,
    words: *const c_char,
) -> tickwire_status {
    guard(|| {
        let (member, words) = (&mut exclusive(member, "member")?.0, text(words, "words")?);
        Ok(if to.is_null() { member.say(words) } else { member.whisper(text(to, "to")?, words) }?)
    })
}

/// Takes the oldest notice, or gives `TICKWIRE_NOTICE_NONE`. Its `size` must be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_next_notice(
    member: *mut tickwire_member,
    notice: *mut tickwire_notice,
) -> tickwire_status {
    guard(|| {
        let member = &mut exclusive(member, "member")?.0;
        let mut notices = std::iter::from_fn(|| member.next_notice()).filter_map(tickwire_notice::of_member);
        write_sized(notice, "notice", |size| {
            Ok(tickwire_notice { size, ..notices.next().unwrap_or_else(tickwire_notice::none) })
        })
    })
}

/// Gives the number of players in the room, and writes as many of them as fit in `capacity`, by their seats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_roster(
    member: *const tickwire_member,
    out: *mut tickwire_player,
    capacity: usize,
    count: *mut usize,
) -> tickwire_status {
    guard(|| {
        write_list(
            out,
            capacity,
            count,
            shared(member, "member")?.0.roster().iter().map(tickwire_player::from),
        )
    })
}

/// Fills `info`, whose `size` must be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_get_info(
    member: *const tickwire_member,
    info: *mut tickwire_member_info,
) -> tickwire_status {
    guard(|| write_sized(info, "info", |size| Ok(info_of(&shared(member, "member")?.0, size))))
}
