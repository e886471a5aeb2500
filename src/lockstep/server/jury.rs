//! Decides, tick by tick, which checksum is right.
//!
//! Checksums are compared by their tick and never by when they came, so no delay looks like a desync.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::lockstep::frame::Seats;
use crate::lockstep::{Desync, Terms};

/// How long a tick without a majority waits for more votes.
const PATIENCE_SECONDS: u32 = 10;
/// A checksum that comes more ticks than this after its verdict is not compared.
const VERDICTS_KEPT: usize = 4096;

#[derive(Debug)]
struct Juror {
    seat: usize,
    /// The tick of its next checksum to be compared.
    tick: u32,
    checksums: VecDeque<u32>,
}

impl Juror {
    fn unheard(&self) -> u32 {
        self.tick + self.checksums.len() as u32
    }
}

#[derive(Debug, Clone, Copy)]
struct Verdict {
    checksum: u32,
    /// Whether it has more votes than any other has, or would have with one late vote alone.
    is_clear: bool,
}

#[derive(Debug)]
struct Verdicts {
    /// The first tick without one.
    end: u32,
    /// For the ticks before that. `None` where nobody voted.
    recent: VecDeque<Option<Verdict>>,
}

impl Verdicts {
    fn push(&mut self, verdict: Option<Verdict>) {
        if self.recent.len() == VERDICTS_KEPT {
            self.recent.pop_front();
        }
        self.recent.push_back(verdict);
        self.end += 1;
    }

    /// The tick's verdict, if it has one for another checksum.
    fn against(&self, tick: u32, checksum: u32) -> Option<Verdict> {
        let verdict =
            self.end.checked_sub(tick + 1).and_then(|age| *self.recent.iter().nth_back(age as usize)?);
        verdict.filter(|verdict| verdict.checksum != checksum)
    }
}

#[derive(Debug)]
pub(super) struct Jury {
    /// In the order that they were seated, which breaks ties.
    jurors: Vec<Juror>,
    verdicts: Verdicts,
    patience: u32,
}

impl Jury {
    pub fn new(tick: u32, terms: &Terms) -> Self {
        let patience = PATIENCE_SECONDS * terms.tick_rate;
        Self { jurors: Vec::new(), verdicts: Verdicts { end: tick, recent: VecDeque::new() }, patience }
    }

    /// Verdicts lapse with the last juror, or players who cannot repeat them would be restored for ever.
    pub fn seat(&mut self, seat: usize, tick: u32) {
        if self.jurors.is_empty() {
            self.verdicts.recent.clear();
        }
        self.jurors.push(Juror { seat, tick, checksums: VecDeque::new() });
    }

    pub fn dismiss(&mut self, seat: usize) {
        self.jurors.retain(|juror| juror.seat != seat);
    }

    /// Whether a player's state has been found right in every tick before this one.
    pub fn vouches_for(&self, seat: usize, tick: u32) -> bool {
        self.jurors.iter().any(|juror| juror.seat == seat && juror.tick >= tick)
    }

    /// Whether it has given its checksum for every tick before this one.
    pub fn has_heard(&self, seat: usize, tick: u32) -> bool {
        self.jurors.iter().any(|juror| juror.seat == seat && juror.unheard() >= tick)
    }

    /// Whether the state before a tick is known to have had another checksum.
    pub fn refutes(&self, tick: u32, checksum: u32) -> bool {
        tick.checked_sub(1).is_some_and(|last| self.verdicts.against(last, checksum).is_some())
    }

    /// `None` unless the checksums follow on from the last ones, and are for ticks before `end`.
    pub fn hear(&mut self, seat: usize, first: u32, checksums: &[[u8; 4]], end: u32) -> Option<()> {
        let juror = self.jurors.iter_mut().find(|juror| juror.seat == seat)?;
        (first == juror.unheard() && checksums.len() <= end.checked_sub(first)? as usize)
            .then(|| juror.checksums.extend(checksums.iter().copied().map(u32::from_be_bytes)))
    }

    /// Decides all that it can of the ticks before `end`, and dismisses those who were wrong.
    pub fn deliberate(&mut self, end: u32) -> Vec<Desync> {
        let mut desyncs: Vec<Desync> = Vec::new();
        loop {
            self.compare(&mut desyncs);
            if self.verdicts.end == end {
                return desyncs;
            }
            let (leader, is_settled) = self.count_votes();
            if !is_settled && end - self.verdicts.end < self.patience {
                return desyncs;
            }
            self.verdicts.push(leader);
        }
    }

    fn compare(&mut self, desyncs: &mut Vec<Desync>) {
        self.jurors.retain_mut(|juror| {
            while juror.tick < self.verdicts.end
                && let Some(checksum) = juror.checksums.pop_front()
            {
                if let Some(verdict) = self.verdicts.against(juror.tick, checksum) {
                    let same_tick = desyncs.pop_if(|desync| desync.tick == juror.tick);
                    let seats = same_tick.map_or(Seats::default(), |desync| desync.seats).with(juror.seat);
                    desyncs.push(Desync { tick: juror.tick, seats, is_undecided: !verdict.is_clear });
                    return false;
                }
                juror.tick += 1;
            }
            true
        });
    }

    /// The leading checksum of the first undecided tick, and whether no vote to come can change that.
    fn count_votes(&self) -> (Option<Verdict>, bool) {
        let voters = || self.jurors.iter().filter(|juror| juror.tick <= self.verdicts.end);
        let votes = || voters().filter_map(|juror| juror.checksums.front().copied());
        let support = |checksum: u32| votes().filter(|&vote| vote == checksum).count();
        let leader = votes().min_by_key(|&vote| Reverse(support(vote)));
        let most = leader.map_or(0, support);
        let is_clear = most > 1 && votes().all(|vote| Some(vote) == leader || support(vote) < most);
        let is_settled = 2 * most > voters().count() || votes().count() == voters().count();
        (leader.map(|checksum| Verdict { checksum, is_clear }), is_settled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lockstep::Name;

    fn jury(seats: usize) -> Jury {
        let mut jury = Jury::new(0, &Terms::new(Name::new("game").unwrap(), 30, 8, seats).unwrap());
        (0..seats).for_each(|seat| jury.seat(seat, 0));
        jury
    }

    fn vote(jury: &mut Jury, seat: usize, checksum: u8, end: u32) -> Vec<usize> {
        jury.hear(seat, 0, &[[checksum; 4]], end).unwrap();
        jury.deliberate(end).iter().flat_map(|desync| desync.seats.iter()).collect()
    }

    #[test]
    fn the_first_to_vote_does_not_decide_and_the_last_is_still_compared() {
        let jury = &mut jury(5);
        let found = [(0, 9), (1, 1), (2, 1), (3, 1), (4, 8)].map(|(seat, sum)| vote(jury, seat, sum, 1));
        assert_eq!(found, [vec![], vec![], vec![], vec![0], vec![4]]);
    }

    #[test]
    fn a_tie_goes_to_whoever_was_seated_first() {
        let jury = &mut jury(2);
        assert_eq!([vote(jury, 1, 1, 1), vote(jury, 0, 2, 1)], [vec![], vec![1]]);
    }

    #[test]
    fn only_a_checksum_with_the_most_votes_decides() {
        for (checksums, is_undecided) in [
            (&[1, 2][..], true),
            (&[1, 2, 3], true),
            (&[1, 2, 2, 1], true),
            (&[1, 2, 2], false),
            (&[1, 2, 3, 2], false),
        ] {
            let jury = &mut jury(checksums.len());
            (0..).zip(checksums).for_each(|(seat, &sum)| jury.hear(seat, 0, &[[sum; 4]], 1).unwrap());
            assert!(matches!(jury.deliberate(1)[..], [desync] if desync.is_undecided == is_undecided));
        }
    }

    #[test]
    fn a_late_vote_against_a_lone_one_is_a_tie() {
        let jury = &mut jury(2);
        vote(jury, 0, 1, 300);
        jury.hear(1, 0, &[[2; 4]], 300).unwrap();
        assert!(matches!(jury.deliberate(300)[..], [Desync { is_undecided: true, .. }]));
    }

    #[test]
    fn those_who_never_vote_hold_a_verdict_up_for_a_while_only() {
        let jury = &mut jury(3);
        vote(jury, 2, 1, 299);
        assert!(!jury.vouches_for(2, 1));
        jury.deliberate(300);
        assert!(jury.vouches_for(2, 1));
    }

    #[test]
    fn checksums_must_follow_on_and_be_for_fixed_ticks() {
        let jury = &mut jury(2);
        assert_eq!([jury.hear(0, 1, &[[0; 4]], 5), jury.hear(0, 0, &[[0; 4]; 6], 5)], [None, None]);
    }
}
