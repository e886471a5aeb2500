//! Detects desyncs by a vote on each tick's checksum.
//!
//! Checksums are compared by tick number and not by arrival time, so network delay never looks like a
//! desync.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::lockstep::frame::SeatSet;
use crate::lockstep::message::Desync;
use crate::lockstep::params::MatchParams;

/// How long a tick without a majority waits for more votes.
const VOTE_TIMEOUT_SECONDS: u32 = 10;
/// A checksum that arrives more than this many ticks after its vote was decided is not compared.
const RESULTS_KEPT: usize = 4096;

#[derive(Debug)]
struct Voter {
    seat: usize,
    /// The tick of its next checksum to be compared.
    tick: u32,
    checksums: VecDeque<u32>,
}

impl Voter {
    fn reported_end(&self) -> u32 {
        self.tick + self.checksums.len() as u32
    }
}

#[derive(Debug, Clone, Copy)]
struct VoteResult {
    checksum: u32,
    /// Whether it won outright: it has at least two votes, and more than any other checksum. With a
    /// single vote, one late vote could tie it.
    is_outright: bool,
}

#[derive(Debug)]
struct VoteResults {
    /// The first undecided tick.
    end: u32,
    /// The results of the ticks before `end`. `None` where nobody voted.
    recent: VecDeque<Option<VoteResult>>,
}

impl VoteResults {
    fn push(&mut self, result: Option<VoteResult>) {
        if self.recent.len() == RESULTS_KEPT {
            self.recent.pop_front();
        }
        self.recent.push_back(result);
        self.end += 1;
    }

    fn forget(&mut self) {
        self.recent.clear();
    }

    /// The tick's result, if a different checksum won.
    fn against(&self, tick: u32, checksum: u32) -> Option<VoteResult> {
        let result =
            self.end.checked_sub(tick + 1).and_then(|age| *self.recent.iter().nth_back(age as usize)?);
        result.filter(|result| result.checksum != checksum)
    }
}

#[derive(Debug)]
pub(super) struct DesyncDetector {
    /// In the order that they were added, which breaks ties.
    voters: Vec<Voter>,
    results: VoteResults,
    timeout_ticks: u32,
}

impl DesyncDetector {
    pub fn new(tick: u32, params: &MatchParams) -> Self {
        let timeout_ticks = VOTE_TIMEOUT_SECONDS * params.tick_rate;
        Self {
            voters: Vec::new(),
            results: VoteResults { end: tick, recent: VecDeque::new() },
            timeout_ticks,
        }
    }

    /// Adds a player whose next checksum is for `tick`. If no voter was left, the old results are
    /// forgotten. Otherwise players who cannot reproduce them would be restored for ever.
    pub fn add_voter(&mut self, seat: usize, tick: u32) {
        if self.voters.is_empty() {
            self.results.forget();
        }
        self.voters.push(Voter { seat, tick, checksums: VecDeque::new() });
    }

    pub fn remove_voter(&mut self, seat: usize) {
        self.voters.retain(|voter| voter.seat != seat);
    }

    /// Whether the player's checksum has been verified for every tick before `tick`.
    pub fn is_verified(&self, seat: usize, tick: u32) -> bool {
        self.voters.iter().any(|voter| voter.seat == seat && voter.tick >= tick)
    }

    /// Whether the player has reported a checksum for every tick before `tick`.
    pub fn has_reported(&self, seat: usize, tick: u32) -> bool {
        self.voters.iter().any(|voter| voter.seat == seat && voter.reported_end() >= tick)
    }

    /// Whether the vote says that the state before `tick` had a different checksum.
    pub fn contradicts(&self, tick: u32, checksum: u32) -> bool {
        tick.checked_sub(1).is_some_and(|last| self.results.against(last, checksum).is_some())
    }

    /// Stores a player's checksums. `None` unless they continue its earlier ones and are for ticks
    /// before `end`.
    pub fn on_checksums(&mut self, seat: usize, first: u32, checksums: &[[u8; 4]], end: u32) -> Option<()> {
        let voter = self.voters.iter_mut().find(|voter| voter.seat == seat)?;
        (first == voter.reported_end() && checksums.len() <= end.checked_sub(first)? as usize)
            .then(|| voter.checksums.extend(checksums.iter().copied().map(u32::from_be_bytes)))
    }

    /// Decides as many of the ticks before `end` as it can, and removes the voters who lost.
    pub fn decide(&mut self, end: u32) -> Vec<Desync> {
        let mut desyncs: Vec<Desync> = Vec::new();
        loop {
            self.compare(&mut desyncs);
            if self.results.end == end {
                return desyncs;
            }
            let (winner, is_final) = self.count_votes();
            if !is_final && end - self.results.end < self.timeout_ticks {
                return desyncs;
            }
            self.results.push(winner);
        }
    }

    fn compare(&mut self, desyncs: &mut Vec<Desync>) {
        self.voters.retain_mut(|voter| {
            while voter.tick < self.results.end
                && let Some(checksum) = voter.checksums.pop_front()
            {
                if let Some(result) = self.results.against(voter.tick, checksum) {
                    let same_tick = desyncs.pop_if(|desync| desync.tick == voter.tick);
                    let seats = same_tick.map_or(SeatSet::default(), |desync| desync.seats).with(voter.seat);
                    desyncs.push(Desync { tick: voter.tick, seats, is_undecided: !result.is_outright });
                    return false;
                }
                voter.tick += 1;
            }
            true
        });
    }

    /// The leading checksum of the first undecided tick, and whether that is final whatever votes
    /// follow.
    fn count_votes(&self) -> (Option<VoteResult>, bool) {
        let voters = || self.voters.iter().filter(|voter| voter.tick <= self.results.end);
        let votes = || voters().filter_map(|voter| voter.checksums.front().copied());
        let votes_for = |checksum: u32| votes().filter(|&vote| vote == checksum).count();
        let winner = votes().min_by_key(|&vote| Reverse(votes_for(vote)));
        let most = winner.map_or(0, votes_for);
        let is_outright = most > 1 && votes().all(|vote| Some(vote) == winner || votes_for(vote) < most);
        let is_final = 2 * most > voters().count() || votes().count() == voters().count();
        (winner.map(|checksum| VoteResult { checksum, is_outright }), is_final)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lockstep::name::Name;

    fn detector(seats: usize) -> DesyncDetector {
        let mut detector =
            DesyncDetector::new(0, &MatchParams::new(Name::new("game").unwrap(), 30, 8, seats).unwrap());
        (0..seats).for_each(|seat| detector.add_voter(seat, 0));
        detector
    }

    fn vote(detector: &mut DesyncDetector, seat: usize, checksum: u8, end: u32) -> Vec<usize> {
        detector.on_checksums(seat, 0, &[[checksum; 4]], end).unwrap();
        detector.decide(end).iter().flat_map(|desync| desync.seats.iter()).collect()
    }

    #[test]
    fn the_first_to_vote_does_not_decide_and_the_last_is_still_compared() {
        let detector = &mut detector(5);
        let found = [(0, 9), (1, 1), (2, 1), (3, 1), (4, 8)].map(|(seat, sum)| vote(detector, seat, sum, 1));
        assert_eq!(found, [vec![], vec![], vec![], vec![0], vec![4]]);
    }

    #[test]
    fn a_tie_goes_to_the_voter_added_first() {
        let detector = &mut detector(2);
        assert_eq!([vote(detector, 1, 1, 1), vote(detector, 0, 2, 1)], [vec![], vec![1]]);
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
            let detector = &mut detector(checksums.len());
            (0..)
                .zip(checksums)
                .for_each(|(seat, &sum)| detector.on_checksums(seat, 0, &[[sum; 4]], 1).unwrap());
            assert!(matches!(detector.decide(1)[..], [desync] if desync.is_undecided == is_undecided));
        }
    }

    #[test]
    fn a_late_vote_against_a_single_vote_is_a_tie() {
        let detector = &mut detector(2);
        vote(detector, 0, 1, 300);
        detector.on_checksums(1, 0, &[[2; 4]], 300).unwrap();
        assert!(matches!(detector.decide(300)[..], [Desync { is_undecided: true, .. }]));
    }

    #[test]
    fn missing_votes_delay_a_result_only_until_the_timeout() {
        let detector = &mut detector(3);
        vote(detector, 2, 1, 299);
        assert!(!detector.is_verified(2, 1));
        detector.decide(300);
        assert!(detector.is_verified(2, 1));
    }

    #[test]
    fn checksums_must_be_consecutive_and_for_confirmed_ticks() {
        let detector = &mut detector(2);
        assert_eq!(
            [detector.on_checksums(0, 1, &[[0; 4]], 5), detector.on_checksums(0, 0, &[[0; 4]; 6], 5)],
            [None, None]
        );
    }
}
