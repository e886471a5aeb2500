//! What a member and a lobby tell the game.

use std::ffi::c_char;
use std::fmt::Display;

use engine::lobby::{Activity, Notice, Player, Refusal};

/// There is none now.
pub const TICKWIRE_NOTICE_NONE: u32 = 0;
/// The member is in the room that it asked for, or is back in it.
pub const TICKWIRE_NOTICE_ADMITTED: u32 = 1;
/// It is in no room now, or a request of its has failed. Both have `refusal`, and that in words as `text`.
pub const TICKWIRE_NOTICE_REMOVED: u32 = 2;
pub const TICKWIRE_NOTICE_REFUSED: u32 = 3;
/// The roster has gained `player`, has another entry for it, or has lost it.
pub const TICKWIRE_NOTICE_JOINED: u32 = 4;
pub const TICKWIRE_NOTICE_CHANGED: u32 = 5;
pub const TICKWIRE_NOTICE_LEFT: u32 = 6;
/// `text` is from the player with this `name`, to the room or to this member alone.
pub const TICKWIRE_NOTICE_CHAT: u32 = 7;
pub const TICKWIRE_NOTICE_WHISPER: u32 = 8;
/// The game has loaded a match, or has been restored from a snapshot. `tick` is the next.
pub const TICKWIRE_NOTICE_STARTED: u32 = 9;
pub const TICKWIRE_NOTICE_RESTORED: u32 = 10;
/// The game has refused a snapshot, with `text`. Another is asked for.
pub const TICKWIRE_NOTICE_LOAD_FAILED: u32 = 11;
/// After `tick`, the checksum of `player` differed from the majority's. Or they differed and the vote was tied.
pub const TICKWIRE_NOTICE_DESYNC: u32 = 12;
pub const TICKWIRE_NOTICE_UNDECIDED_DESYNC: u32 = 13;
/// The match is over. `tick` is the one after its last.
pub const TICKWIRE_NOTICE_ENDED: u32 = 14;
/// The replay cannot be written any further. `tickwire_member_stop_recording` says why.
pub const TICKWIRE_NOTICE_RECORDING_FAILED: u32 = 15;
/// The next match will not resume the chosen save, and the member is no longer ready.
pub const TICKWIRE_NOTICE_RESUME_CANCELLED: u32 = 16;

/// Why the lobby has refused. Any other reason is 0.
pub const TICKWIRE_REFUSAL_BAD_NAME: u32 = 1;
pub const TICKWIRE_REFUSAL_BAD_TEXT: u32 = 2;
pub const TICKWIRE_REFUSAL_BAD_ROOM: u32 = 3;
pub const TICKWIRE_REFUSAL_NAME_TAKEN: u32 = 4;
pub const TICKWIRE_REFUSAL_ROOM_FULL: u32 = 5;
pub const TICKWIRE_REFUSAL_TOO_MANY_ROOMS: u32 = 6;
pub const TICKWIRE_REFUSAL_IN_PROGRESS: u32 = 7;
pub const TICKWIRE_REFUSAL_OTHER_GAME: u32 = 8;
pub const TICKWIRE_REFUSAL_WRONG_VERSION: u32 = 9;
pub const TICKWIRE_REFUSAL_NOT_IN_ROOM: u32 = 10;
pub const TICKWIRE_REFUSAL_NO_SUCH_PLAYER: u32 = 11;
pub const TICKWIRE_REFUSAL_TOO_FAST: u32 = 12;
pub const TICKWIRE_REFUSAL_TOO_SLOW: u32 = 13;
pub const TICKWIRE_REFUSAL_REPLACED: u32 = 14;
pub const TICKWIRE_REFUSAL_SNAPSHOT_TOO_LARGE: u32 = 15;
pub const TICKWIRE_REFUSAL_NOT_LEADER: u32 = 16;
pub const TICKWIRE_REFUSAL_TOO_FEW_SEATS: u32 = 17;
pub const TICKWIRE_REFUSAL_BAD_SAVE: u32 = 18;
pub const TICKWIRE_REFUSAL_WRONG_PROTOCOL: u32 = 19;
pub const TICKWIRE_REFUSAL_NOT_ALLOWED: u32 = 20;

const REFUSALS: [(u32, Refusal); 20] = [
    (TICKWIRE_REFUSAL_BAD_NAME, Refusal::BadName),
    (TICKWIRE_REFUSAL_BAD_TEXT, Refusal::BadText),
    (TICKWIRE_REFUSAL_BAD_ROOM, Refusal::BadRoom),
    (TICKWIRE_REFUSAL_NAME_TAKEN, Refusal::NameTaken),
    (TICKWIRE_REFUSAL_ROOM_FULL, Refusal::RoomFull),
    (TICKWIRE_REFUSAL_TOO_MANY_ROOMS, Refusal::TooManyRooms),
    (TICKWIRE_REFUSAL_IN_PROGRESS, Refusal::InProgress),
    (TICKWIRE_REFUSAL_OTHER_GAME, Refusal::OtherGame),
    (TICKWIRE_REFUSAL_WRONG_VERSION, Refusal::WrongVersion),
    (TICKWIRE_REFUSAL_NOT_IN_ROOM, Refusal::NotInRoom),
    (TICKWIRE_REFUSAL_NO_SUCH_PLAYER, Refusal::NoSuchPlayer),
    (TICKWIRE_REFUSAL_TOO_FAST, Refusal::TooFast),
    (TICKWIRE_REFUSAL_TOO_SLOW, Refusal::TooSlow),
    (TICKWIRE_REFUSAL_REPLACED, Refusal::Replaced),
    (TICKWIRE_REFUSAL_SNAPSHOT_TOO_LARGE, Refusal::SnapshotTooLarge),
    (TICKWIRE_REFUSAL_NOT_LEADER, Refusal::NotLeader),
    (TICKWIRE_REFUSAL_TOO_FEW_SEATS, Refusal::TooFewSeats),
    (TICKWIRE_REFUSAL_BAD_SAVE, Refusal::BadSave),
    (TICKWIRE_REFUSAL_WRONG_PROTOCOL, Refusal::WrongProtocol),
    (TICKWIRE_REFUSAL_NOT_ALLOWED, Refusal::NotAllowed),
];

/// One entry of a room's roster.
#[repr(C)]
pub struct tickwire_player {
    pub user_id: u64,
    pub seat: u32,
    pub has_user_id: bool,
    pub is_connected: bool,
    pub is_leader: bool,
    pub is_ready: bool,
    pub name: [c_char; 40],
}

/// A lobby gives only starts, desyncs and ends, with the room's name as `name`. Skip a kind that you do not know.
#[repr(C)]
pub struct tickwire_notice {
    pub size: usize,
    pub player: tickwire_player,
    pub kind: u32,
    pub tick: u32,
    pub refusal: u32,
    pub name: [c_char; 40],
    pub text: [c_char; 260],
}

/// A longer text is cut between two characters.
pub(super) fn c_text<const N: usize>(text: impl Display) -> [c_char; N] {
    let text = text.to_string();
    let bytes = &text.as_bytes()[..text.floor_char_boundary(N - 1)];
    std::array::from_fn(|index| bytes.get(index).map_or(0, |&byte| byte as c_char))
}

impl From<&Player> for tickwire_player {
    fn from(player: &Player) -> Self {
        Self {
            user_id: player.user_id().unwrap_or(0),
            seat: player.seat() as u32,
            has_user_id: player.user_id().is_some(),
            is_connected: player.is_connected(),
            is_leader: player.is_leader(),
            is_ready: player.is_ready(),
            name: c_text(player.name()),
        }
    }
}

impl tickwire_notice {
    fn new(kind: u32, tick: u32) -> Self {
        // SAFETY: it is integers and booleans, for which zero is valid.
        Self { kind, tick, ..unsafe { std::mem::zeroed() } }
    }

    fn with_player(self, player: &Player) -> Self {
        Self { player: player.into(), ..self }
    }

    fn with_texts(self, name: &str, text: impl Display) -> Self {
        Self { name: c_text(name), text: c_text(text), ..self }
    }

    fn with_refusal(self, refusal: Refusal) -> Self {
        let code = REFUSALS.iter().find(|known| known.1 == refusal).map_or(0, |known| known.0);
        Self { refusal: code, ..self.with_texts("", refusal) }
    }

    pub(super) fn none() -> Self {
        Self::new(TICKWIRE_NOTICE_NONE, 0)
    }

    pub(super) fn of_member(notice: Notice) -> Option<Self> {
        Some(match notice {
            Notice::Admitted => Self::new(TICKWIRE_NOTICE_ADMITTED, 0),
            Notice::Removed(refusal) => Self::new(TICKWIRE_NOTICE_REMOVED, 0).with_refusal(refusal),
            Notice::Refused(refusal) => Self::new(TICKWIRE_NOTICE_REFUSED, 0).with_refusal(refusal),
            Notice::Joined(player) => Self::new(TICKWIRE_NOTICE_JOINED, 0).with_player(&player),
            Notice::Changed(player) => Self::new(TICKWIRE_NOTICE_CHANGED, 0).with_player(&player),
            Notice::Left(player) => Self::new(TICKWIRE_NOTICE_LEFT, 0).with_player(&player),
            Notice::Chat { from, text, .. } => Self::new(TICKWIRE_NOTICE_CHAT, 0).with_texts(&from, text),
            Notice::Whisper { from, text, .. } => {
                Self::new(TICKWIRE_NOTICE_WHISPER, 0).with_texts(&from, text)
            }
            Notice::Started { tick, .. } => Self::new(TICKWIRE_NOTICE_STARTED, tick),
            Notice::Restored { tick, .. } => Self::new(TICKWIRE_NOTICE_RESTORED, tick),
            Notice::LoadFailed { cause, .. } => {
                Self::new(TICKWIRE_NOTICE_LOAD_FAILED, 0).with_texts("", cause)
            }
            Notice::Desync { tick, player, .. } => {
                Self::new(TICKWIRE_NOTICE_DESYNC, tick).with_player(&player)
            }
            Notice::UndecidedDesync { tick, .. } => Self::new(TICKWIRE_NOTICE_UNDECIDED_DESYNC, tick),
            Notice::Ended { tick, .. } => Self::new(TICKWIRE_NOTICE_ENDED, tick),
            Notice::RecordingFailed => Self::new(TICKWIRE_NOTICE_RECORDING_FAILED, 0),
            Notice::ResumeCancelled => Self::new(TICKWIRE_NOTICE_RESUME_CANCELLED, 0),
            _ => return None,
        })
    }

    pub(super) fn of_lobby(activity: Activity) -> Option<Self> {
        let (room, notice) = match activity {
            Activity::Started { room, .. } => (room, Self::new(TICKWIRE_NOTICE_STARTED, 0)),
            Activity::Desync { room, tick, player, .. } => {
                (room, Self::new(TICKWIRE_NOTICE_DESYNC, tick).with_player(&player))
            }
            Activity::UndecidedDesync { room, tick, .. } => {
                (room, Self::new(TICKWIRE_NOTICE_UNDECIDED_DESYNC, tick))
            }
            Activity::Ended { room, tick, .. } => (room, Self::new(TICKWIRE_NOTICE_ENDED, tick)),
            _ => return None,
        };
        Some(notice.with_texts(&room, ""))
    }
}
