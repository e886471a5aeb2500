//! Each connection's verdict names what is wrong with it.

mod trial;

use std::collections::BTreeMap;

use tickwire::{Mode, Protocol, Verdict, Way};
use trial::{Cause, Trial};

use crate::pair::{CLIENT, Pair, delay};
use crate::support::{ms, secs, small};

/// `TICKWIRE_TRIALS` asks for more of each cause.
fn trials(usual: u64) -> u64 {
    std::env::var("TICKWIRE_TRIALS").map_or(usual, |count| count.parse().unwrap())
}

/// What the client should say of the same trouble. A client that does not read cannot be asked.
fn seen_from_the_client(cause: Cause, verdict: Verdict) -> Option<Verdict> {
    let reverse = |way| match way {
        Way::Outbound => Way::Inbound,
        Way::Inbound => Way::Outbound,
        both => both,
    };
    Some(match verdict {
        _ if cause == Cause::DeadDownlink => Verdict::Silent,
        Verdict::NotReading => return None,
        Verdict::Losing(way) => Verdict::Losing(reverse(way)),
        Verdict::LinkFull(way) => Verdict::LinkFull(reverse(way)),
        Verdict::OverBudget(way) => Verdict::OverBudget(reverse(way)),
        same => same,
    })
}

/// Runs each cause, and returns the share of right verdicts at the server and at the client.
fn share_named(protocol: Protocol, causes: &[(Cause, Verdict)], trials: u64) -> [f64; 2] {
    let (mut right, mut asked) = ([0; 2], [0; 2]);
    for (&(cause, verdict), first_seed) in causes.iter().zip((0..).step_by(100_000)) {
        let mut wrong = BTreeMap::<String, Vec<u64>>::new();
        for seed in first_seed..first_seed + trials {
            let mut trial = Trial::new(seed, protocol);
            trial.play_for_between(2, 6);
            trial.inject(cause);
            trial.play_for_between(5, 9);
            for (end, expected) in
                [Some(verdict), seen_from_the_client(cause, verdict)].into_iter().enumerate()
            {
                let found = trial.verdicts()[end];
                asked[end] += u32::from(expected.is_some());
                right[end] += u32::from(expected.is_some() && found == expected);
                if expected.is_some() && found != expected {
                    wrong.entry(format!("{}: {found:?}", ["server", "client"][end])).or_default().push(seed);
                }
            }
        }
        println!("{protocol}, {cause:?}");
        wrong
            .iter()
            .for_each(|(what, seeds)| println!("    {} at the {what}, as seed {}", seeds.len(), seeds[0]));
    }
    let shares = [0, 1].map(|end| f64::from(right[end]) / f64::from(asked[end]));
    println!("{protocol}: {shares:.3?} right, of {asked:?}");
    shares
}

#[test]
fn a_cause_that_is_injected_is_named_at_both_ends() {
    let shares = share_named(Protocol::Native, &Cause::ALL, trials(12));
    assert!(shares.iter().all(|&share| share >= 0.95), "{shares:?}");
}

#[test]
fn without_reports_a_server_still_names_what_it_can_see() {
    use Cause::*;
    let raknet = [Outage, LossDown, LossUp, ThinLink, OwnDownload, ReliableFlood, Cap, SlowShard, SlowGame];
    let radon = [Outage, LossBoth, Cap, SlowShard, SlowGame];
    for (protocol, visible) in [(Protocol::RakNet, &raknet[..]), (Protocol::Radon, &radon)] {
        let causes: Vec<_> = Cause::ALL.into_iter().filter(|(cause, _)| visible.contains(cause)).collect();
        assert!(share_named(protocol, &causes, trials(8))[0] >= 0.9, "{protocol}");
    }
}

#[test]
fn a_healthy_run_is_never_called_anything_else() {
    for protocol in [Protocol::Native, Protocol::RakNet] {
        let is_misjudged = |&seed: &u64| {
            let mut trial = Trial::new(seed, protocol);
            (0..80).any(|_| {
                trial.play(secs(1) / 4);
                let verdicts = trial.verdicts();
                (verdicts != [Some(Verdict::Healthy); 2])
                    .then(|| println!("{protocol} {seed}: {verdicts:?} at {:?}", trial.pair.sim.now()))
                    .is_some()
            })
        };
        let (misjudged, all) = ((0..10 * trials(10)).filter(is_misjudged).count() as u64, 10 * trials(10));
        println!("{protocol}: {misjudged} of {all}");
        assert!(100 * misjudged <= all, "{protocol}");
    }
}

#[test]
fn a_verdict_ends_soon_after_its_cause() {
    for ((cause, _), seed) in Cause::ALL.into_iter().zip(0..) {
        let mut trial = Trial::new(seed, Protocol::Native);
        trial.play(secs(2));
        trial.inject(cause);
        trial.play(secs(6));
        trial.inject(Cause::Nothing);
        trial.pair.run_until(secs(20), |pair| pair.server.queued_bytes(pair.id()) < Some(10_000));
        trial.play(secs(10));
        assert_eq!(trial.verdicts(), [Some(Verdict::Healthy); 2], "{cause:?}");
    }
}

#[test]
fn a_game_that_keeps_to_its_budget_is_not_blamed() {
    for seed in 0..trials(10) {
        let mut trial = Trial::new(seed, Protocol::Native);
        trial.inject(Cause::KeepingToTheBudget);
        trial.play_for_between(5, 9);
        let verdict = trial.verdicts()[0].unwrap();
        assert!(matches!(verdict, Verdict::Healthy | Verdict::LinkFull(Way::Outbound)), "{seed}: {verdict}");
    }
}

#[test]
fn a_longer_route_counts_as_a_queue_only_until_it_has_stood_still() {
    for (protocol, step) in [(Protocol::Native, 60), (Protocol::Native, 200), (Protocol::RakNet, 100)] {
        let mut pair = Pair::settled(small().protocol(protocol));
        pair.sim.set_link(CLIENT, delay(10 + step));
        for _ in 0..360 {
            pair.client.send(Mode::Reliable, &[0xFE; 32]).unwrap();
            pair.server.send(pair.id(), Mode::Reliable, &[0xFE; 200]).unwrap();
            pair.step(ms(33));
        }
        let stats = pair.server.stats(pair.id()).unwrap();
        assert!(stats.verdict() == Verdict::Healthy && stats.path_queue() < ms(10), "{protocol}: {stats:?}");
    }
}

#[test]
fn the_metrics_count_connections_by_verdict_and_their_ends_by_reason() {
    let mut trial = Trial::new(1, Protocol::Native);
    let monitor = trial.pair.server.monitor();
    let counted = |counts: &mut dyn Iterator<Item = (&'static str, u64)>| -> Vec<_> {
        counts.filter(|&(_, count)| count > 0).collect()
    };
    for (cause, name) in
        [(Cause::Nothing, "healthy"), (Cause::SlowShard, "overloaded"), (Cause::Outage, "silent")]
    {
        trial.inject(cause);
        trial.play(secs(5));
        assert_eq!(counted(&mut monitor.snapshot().verdicts()), [(name, 1)]);
    }
    trial.pair.run(secs(10));
    assert_eq!(counted(&mut monitor.snapshot().verdicts()), []);
    assert_eq!(counted(&mut monitor.snapshot().disconnects()), [("timed_out", 1)]);
    assert!(monitor.snapshot().loop_delays().any(|(bound, count)| bound > ms(200) && count > 0));
}
