//! What runs in a tick whose input is late.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use tickwire::ConnectionId;
use tickwire::lobby::{Lobby, Member, Room};
use tickwire::lockstep::{Game, LoadError, Tick};

use crate::harness::{ms, secs};

/// Lists its one player's inputs. The bits in `HELD` carry over.
#[derive(Default)]
struct Keys<const HELD: u8>(Vec<u8>);

impl<const HELD: u8> Game for Keys<HELD> {
    const NAME: &str = "keys";
    const INPUT_BITS: usize = 8;
    type Input = u8;

    fn carry_over(input: &u8) -> u8 {
        input & HELD
    }

    fn step(&mut self, tick: &Tick<u8>) {
        self.0.extend(tick.input(0));
    }

    fn save(&self, _: &mut Vec<u8>) {}

    fn load(&mut self, _: &[u8]) -> Result<(), LoadError> {
        Ok(())
    }
}

#[derive(Debug, Clone, Copy)]
enum Outage {
    LosesInputs,
    DelaysInputs,
    LosesBothWays,
}

const OUTAGES: [Outage; 3] = [Outage::LosesInputs, Outage::DelaysInputs, Outage::LosesBothWays];
const LATENCY: Duration = ms(20);

/// Gives `script(n)` as the input numbered `n`, with an outage while those in `during` are taken.
/// Returns what ran, from the tick that input 0 was taken for.
fn play<const HELD: u8>(outage: Outage, during: Range<usize>, script: impl Fn(usize) -> u8) -> Vec<u8> {
    const MARK: u8 = 0xFF;
    /// The inputs before the script, in which the delay settles. The last is the mark.
    const LEAD: usize = 60;
    let (mut lobby, mut member) = (Lobby::default(), Member::new("Ada", Keys::<HELD>::default()).unwrap());
    member.connect();
    member.join(Room::new("room").seats(1).countdown(secs(1))).unwrap();
    member.set_ready(true);
    let (mut up, mut down, mut taken) = (VecDeque::new(), VecDeque::new(), 0usize);
    for now in (0..12_000).step_by(2).map(ms) {
        member.advance(now, |_| {
            taken += 1;
            taken.checked_sub(LEAD + 1).map_or(if taken == LEAD { MARK } else { 0 }, &script)
        });
        let outage = taken.checked_sub(LEAD + 1).filter(|number| during.contains(number)).map(|_| outage);
        member.transmit(now, |delivery, bytes| {
            if delivery.mode().is_reliable() || matches!(outage, None | Some(Outage::DelaysInputs)) {
                up.push_back((now + LATENCY, bytes.to_vec()));
            }
            Ok(())
        });
        let is_delayed = matches!(outage, Some(Outage::DelaysInputs));
        while let Some((_, bytes)) = up.pop_front_if(|(due, _)| *due <= now && !is_delayed) {
            lobby.receive(now, ConnectionId::from_bits(0), &bytes);
        }
        lobby.transmit(now, |_, delivery, bytes| {
            if delivery.mode().is_reliable() || !matches!(outage, Some(Outage::LosesBothWays)) {
                down.push_back((now + LATENCY, bytes.to_vec()));
            }
            Ok(())
        });
        while let Some((_, bytes)) = down.pop_front_if(|(due, _)| *due <= now) {
            member.receive(now, &bytes);
        }
    }
    assert_eq!(lobby.dropped(), 0);
    member.game().0.iter().copied().skip_while(|&input| input != MARK).skip(1).collect()
}

fn presses(ran: &[u8]) -> Vec<u8> {
    ran.iter().copied().filter(|&input| input != 0).collect()
}

#[test]
fn a_press_runs_once_when_the_inputs_after_it_are_late() {
    for (outage, ticks) in OUTAGES.into_iter().flat_map(|outage| [20, 1, 5, 90].map(|ticks| (outage, ticks)))
    {
        let ran = play::<0>(outage, 11..11 + ticks, |number| u8::from(number == 10));
        assert_eq!((presses(&ran), ran[10]), (vec![1], 1), "{outage:?} for {ticks}");
    }
}

#[test]
fn late_presses_run_late_in_order_and_leave_no_delay_behind() {
    let script = |number: usize| match number {
        10..=12 => 1,
        15 | 21 | 29..=33 | 60 => number as u8,
        _ => 0,
    };
    for (outage, ticks) in OUTAGES.into_iter().flat_map(|outage| [2, 7, 20].map(|ticks| (outage, ticks))) {
        let ran = play::<0>(outage, 10..10 + ticks, script);
        assert_eq!(presses(&ran), [1, 1, 1, 15, 21, 29, 30, 31, 32, 33, 60], "{outage:?} for {ticks}");
        assert_eq!(ran[60], 60);
    }
}

#[test]
fn a_press_that_is_over_a_second_late_is_dropped() {
    for outage in OUTAGES {
        let ran =
            play::<0>(outage, 10..100, |number| if matches!(number, 12 | 90) { number as u8 } else { 0 });
        assert_eq!(presses(&ran), [90], "{outage:?}");
    }
}

#[test]
fn a_press_in_every_tick_does_not_keep_its_player_behind() {
    for outage in OUTAGES {
        let ran = play::<0>(outage, 30..40, |number| (number % 200) as u8 + 1);
        assert!(presses(&ran[..150]).is_sorted_by(|a, b| a < b), "{outage:?}: {ran:?}");
        assert!((42..150).all(|number| ran[number] == number as u8 + 1), "{outage:?}: {ran:?}");
    }
}

const WALK: u8 = 1;
const JUMP: u8 = 2;

#[test]
fn a_held_key_carries_over_for_half_a_second_and_a_press_beside_it_does_not() {
    for outage in OUTAGES {
        let ran = play::<WALK>(outage, 11..36, |number| if number == 10 { WALK | JUMP } else { WALK });
        assert_eq!(ran[10..28], [&[WALK | JUMP][..], &[WALK; 15], &[0; 2]].concat(), "{outage:?}");
        assert!(ran[40..].iter().all(|&input| input == WALK));
    }
}

#[test]
fn a_late_press_runs_though_a_key_is_held_throughout() {
    for outage in OUTAGES {
        let script = |number: usize| match number {
            33 => WALK | JUMP,
            50.. => 0,
            _ => WALK,
        };
        let ran = play::<WALK>(outage, 30..40, script);
        assert_eq!(ran.iter().filter(|&input| input & JUMP != 0).count(), 1, "{outage:?}");
        assert!(ran[..50].iter().all(|input| input & WALK != 0) && ran[50] == 0, "{outage:?}: {ran:?}");
    }
}
