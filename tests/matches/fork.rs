//! Recorders and saves in a forked child, which has copies of the parent's objects and none of its threads.
#![allow(unsafe_code, reason = "the tests fork")]

use std::panic::{AssertUnwindSafe, catch_unwind};

use tickwire::lockstep::{Recorder, Replay, Save};

use crate::files::scratch;
use crate::harness::{Harness, round_trip, secs};

/// Runs `child` in a forked process, and returns whether it answered `true` within 30 s.
fn succeeds_in_a_child(child: impl FnOnce() -> bool) -> bool {
    let mut status = 0;
    // SAFETY: the child runs only `child` and never returns, and `status` outlives the call.
    unsafe {
        match libc::fork() {
            -1 => panic!("cannot fork"),
            0 => {
                libc::alarm(30);
                libc::_exit((!catch_unwind(AssertUnwindSafe(child)).unwrap_or(false)).into())
            }
            pid => assert_eq!(libc::waitpid(pid, &raw mut status, 0), pid),
        }
    }
    status == 0
}

#[test]
fn a_childs_copy_of_a_recorder_fails_at_once_and_leaves_the_parents_replay_whole() {
    let (mut harness, path) = (Harness::playing(1, vec![round_trip(40); 2]), scratch("fork.twreplay"));
    harness[0].member.record(Recorder::create(&path).unwrap());
    harness.run(secs(2));
    let member = &mut harness[0].member;
    assert!(succeeds_in_a_child(|| {
        member.take_recorder().unwrap().finish().is_err_and(|error| error.to_string().contains("fork"))
    }));
    assert!(succeeds_in_a_child(|| member.take_recorder().map(drop).is_some()));

    harness.run(secs(2));
    harness[0].member.take_recorder().unwrap().finish().unwrap();
    let replay = Replay::open(&path).unwrap();
    assert!(replay.is_whole() && replay.ticks().end == harness[0].stats().tick());
}

#[test]
fn a_child_writes_its_own_save_while_the_parent_is_writing_others() {
    let save = Save::from_bytes(include_bytes!("fixtures/v2.twsave")).unwrap();
    let (parents, childs) = (scratch("parent.twsave"), scratch("forked.twsave"));
    for _ in 0..10 {
        let writers = [(); 4].map(|()| save.clone().write_in_background(&parents).unwrap());
        // Once one writer has finished, the others are likely to be renaming.
        let [first, others @ ..] = writers;
        first.join().unwrap().unwrap();
        assert!(succeeds_in_a_child(|| save.write(&childs).is_ok()));
        for writer in others {
            writer.join().unwrap().unwrap();
        }
    }
    assert_eq!([Save::open(parents).unwrap(), Save::open(childs).unwrap()], [save.clone(), save]);
}
