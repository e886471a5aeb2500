//! The events that a member reports to its application.

use crate::lobby::refusal::Refusal;
use crate::lobby::roster::Player;

/// Something that happened to a [`Member`](super::Member). Names and chat are safe to print.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// The member is in the room that it asked for, or is back in it.
    Admitted,
    /// The member was not admitted, or has been removed. It is now in no room.
    Removed(Refusal),
    /// The server refused a chat message or a change of readiness, a snapshot could not be sent, or the
    /// chosen save leaves the leader without a name or a seat.
    Refused(Refusal),
    /// A player was added to the roster. A member that joins gets this for itself and for everybody
    /// already there.
    Joined(Player),
    /// A player's roster entry has changed to this.
    Changed(Player),
    /// A player is no longer on the roster.
    Left(Player),
    /// A chat message to the room. The sender gets it too, so everybody sees the same order.
    #[non_exhaustive]
    Chat {
        /// The sender's name.
        from: String,
        /// What was said.
        text: String,
    },
    /// A chat message to this member alone.
    #[non_exhaustive]
    Whisper {
        /// The sender's name.
        from: String,
        /// What was said.
        text: String,
    },
    /// The game has loaded a match. Play begins when the countdown ends, if it has not already.
    #[non_exhaustive]
    Started {
        /// The next tick.
        tick: u32,
    },
    /// The game has been restored from a snapshot, after a reconnect or a desync.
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
    /// A player's checksum differed from the majority's. That player will be restored from a snapshot.
    #[non_exhaustive]
    Desync {
        /// The first tick after which it differed.
        tick: u32,
        /// The player who was out of sync.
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
    /// The players' checksums differed and the vote was tied, as it always is between two players, so
    /// nobody can be blamed. One state is kept, and the other players will be restored from it.
    #[non_exhaustive]
    UndecidedDesync {
        /// The first tick after which they differed.
        tick: u32,
    },
    /// The next match will not resume the save that was chosen with [`resume`](super::Member::resume),
    /// and the member is no longer ready. To play, get ready again. Before that, the leader can choose
    /// a save again.
    ResumeCancelled,
}

/// What has changed from one roster to the next.
pub(super) fn roster_changes<'a>(old: &'a [Player], new: &'a [Player]) -> impl Iterator<Item = Notice> + 'a {
    let find = |roster: &[Player], player: &Player| {
        roster.iter().find(|other| other.name() == player.name()).copied()
    };
    let left = old.iter().filter(move |player| find(new, player).is_none()).copied().map(Notice::Left);
    left.chain(new.iter().filter_map(move |player| match find(old, player) {
        None => Some(Notice::Joined(*player)),
        Some(before) => (before != *player).then_some(Notice::Changed(*player)),
    }))
}
