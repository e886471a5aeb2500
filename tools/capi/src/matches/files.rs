//! Saves and replays.

use std::ffi::c_char;

use engine::lockstep::{FileError, Playback, Recorder, Replay, Save};

use super::game::{CGame, tickwire_lockstep};
use super::member::tickwire_member;
use crate::pointers::{create, destroy, exclusive, give_if_asked, output, shared, text};
use crate::status::{bad_argument, guard, tickwire_status};

/// The state of a match, with its players. It can be written on another thread.
pub struct tickwire_save(Save);

/// Plays a replay into a game, and compares each tick's checksum.
pub struct tickwire_playback(Playback<CGame>);

/// Takes the current state of the match.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_save(
    member: *const tickwire_member,
    out: *mut *mut tickwire_save,
) -> tickwire_status {
    guard(|| {
        create(out, || {
            shared(member, "member")?
                .0
                .save()
                .map(tickwire_save)
                .ok_or_else(|| bad_argument("the member is in no match"))
        })
    })
}

/// Has the next match resume a save. Only the leader can.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_resume(
    member: *mut tickwire_member,
    save: *const tickwire_save,
) -> tickwire_status {
    guard(|| Ok(exclusive(member, "member")?.0.resume(shared(save, "save")?.0.clone())?))
}

/// Reads a save file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_save_open(
    path: *const c_char,
    out: *mut *mut tickwire_save,
) -> tickwire_status {
    guard(|| create(out, || Ok(tickwire_save(Save::open(text(path, "path")?)?))))
}

/// Replaces a file in one step. It blocks until the disk has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_save_write(
    save: *const tickwire_save,
    path: *const c_char,
) -> tickwire_status {
    guard(|| Ok(shared(save, "save")?.0.write(text(path, "path")?).map_err(FileError::Io)?))
}

/// Loads the saved state into a game, outside a match.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_save_load(
    save: *const tickwire_save,
    game: *const tickwire_lockstep,
) -> tickwire_status {
    guard(|| Ok(shared(save, "save")?.0.load(&mut CGame::new(game)?)?))
}

/// Frees a save. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_save_destroy(save: *mut tickwire_save) {
    destroy(save);
}

/// Records the rest of this match, or all of the next, on a thread of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_record(
    member: *mut tickwire_member,
    path: *const c_char,
) -> tickwire_status {
    guard(|| {
        exclusive(member, "member")?.0.record(Recorder::create(text(path, "path")?).map_err(FileError::Io)?);
        Ok(())
    })
}

/// Stops recording, and blocks until the replay is on the disk.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_member_stop_recording(member: *mut tickwire_member) -> tickwire_status {
    guard(|| {
        Ok(exclusive(member, "member")?
            .0
            .take_recorder()
            .map_or(Ok(()), Recorder::finish)
            .map_err(FileError::Io)?)
    })
}

/// Opens a replay, and loads its start into a game. It gives the replay's first tick and the one after its last, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_playback_open(
    path: *const c_char,
    game: *const tickwire_lockstep,
    first_tick: *mut u32,
    end_tick: *mut u32,
    out: *mut *mut tickwire_playback,
) -> tickwire_status {
    guard(|| {
        create(out, || {
            let replay = Replay::open(text(path, "path")?)?;
            give_if_asked(first_tick, replay.ticks().start)
                .and(give_if_asked(end_tick, replay.ticks().end))?;
            Ok(tickwire_playback(replay.play(CGame::new(game)?)?))
        })
    })
}

/// Plays one tick, and says whether there was one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_playback_step(
    playback: *mut tickwire_playback,
    out: *mut bool,
) -> tickwire_status {
    guard(|| {
        output(out, "out")?.write(exclusive(playback, "playback")?.0.step()?);
        Ok(())
    })
}

/// Brings the game to just before a tick.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_playback_seek(
    playback: *mut tickwire_playback,
    tick: u32,
) -> tickwire_status {
    guard(|| Ok(exclusive(playback, "playback")?.0.seek(tick)?))
}

/// Frees a playback. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_playback_destroy(playback: *mut tickwire_playback) {
    destroy(playback);
}
