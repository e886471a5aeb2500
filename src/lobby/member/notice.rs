//! What a member tells its program.

use crate::lobby::{Player, Refusal};

/// Something that happened to a [`Member`](super::Member). Names and chat are safe to print.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// The member is in the room that it asked for, or is back in it.
    Admitted,
    /// The member was not let in, or has been put out. It is in no room now.
    Removed(Refusal),
    /// The server did not take a line of chat or a change of readiness, a snapshot could not be sent,
    /// or a save leaves the leader no name or no seat.
    Refused(Refusal),
    /// A player is on the roster now. Those who were there first, and the member itself, count too.
    Joined(Player),
    /// A player's line of the roster has changed to this.
    Changed(Player),
    /// A player is no longer on the roster.
    Left(Player),
    /// Somebody spoke to the room. The speaker hears it too, so all see one order.
    #[non_exhaustive]
    Chat {
        /// The speaker's name.
        from: String,
        /// What was said.
        text: String,
    },
    /// Somebody spoke to this member alone.
    #[non_exhaustive]
    Whisper {
        /// The speaker's name.
        from: String,
        /// What was said.
        text: String,
    },
    /// The game holds a match, which goes on after the countdown if any is left.
    #[non_exhaustive]
    Started {
        /// The next tick.
        tick: u32,
    },
    /// The game has been put back in step, after a reconnect or a desync.
    #[non_exhaustive]
    Restored {
        /// The next tick.
        tick: u32,
    },
    /// The game refused a snapshot. Another is asked for.
    #[non_exhaustive]
    LoadFailed {
        /// The game's reason.
        cause: String,
    },
    /// A player's state came out differently from the one that most have. A snapshot is on its way there.
    #[non_exhaustive]
    Desync {
        /// The first tick after which it differed.
        tick: u32,
        /// Whose it was.
        player: Player,
    },
    /// The match that had started is over, or the member has left it.
    #[non_exhaustive]
    Ended {
        /// The tick after its last. All who play to the end stop at the same one.
        tick: u32,
    },
    /// The replay cannot be written any further.
    /// [`Recorder::finish`](crate::lockstep::Recorder::finish) says why.
    RecordingFailed,
    /// The players' states came out differently, and the vote was tied, as it always is between two.
    /// Nobody can be blamed. One state is kept, and a snapshot of it is on its way to the others.
    #[non_exhaustive]
    UndecidedDesync {
        /// The first tick after which they differed.
        tick: u32,
    },
    /// The next match will not go on from the save that was chosen with
    /// [`resume`](super::Member::resume), and the member is not ready any more. To play, get ready
    /// again. The leader can first choose a save again.
    ResumeCancelled,
}

/// What has changed from one roster to the next.
pub(super) fn differences<'a>(old: &'a [Player], new: &'a [Player]) -> impl Iterator<Item = Notice> + 'a {
    let find = |roster: &[Player], player: &Player| {
        roster.iter().find(|other| other.name() == player.name()).copied()
    };
    let left = old.iter().filter(move |player| find(new, player).is_none()).copied().map(Notice::Left);
    left.chain(new.iter().filter_map(move |player| match find(old, player) {
        None => Some(Notice::Joined(*player)),
        Some(before) => (before != *player).then_some(Notice::Changed(*player)),
    }))
}
