//! The harness for hard paths measures what it says, and its generated links are what they say.

use std::time::Duration;

use tickwire::sim::{Impairment, Link};

use crate::pair::delay;
use crate::path_harness::game::Game;
use crate::path_harness::outcome::{Outcome, Snapshot, Tally};
use crate::path_harness::rows::{broadband, one_message};
use crate::path_harness::scenario::Scenario;
use crate::path_harness::synthetic::{self, Drawn};
use crate::support::{ms, secs};

#[test]
fn the_measures_follow_from_what_arrived() {
    let arrivals = [Some(20), Some(120), None, Some(390), Some(420)];
    let snapshots = arrivals
        .iter()
        .zip(0..)
        .map(|(at, tick)| Snapshot { sent_at: ms(100 * tick), arrived_at: at.map(ms) });
    let outcome = Outcome {
        link: delay(0).bandwidth(80_000, ms(0)),
        snapshots: snapshots.collect(),
        snapshot_bytes: Tally(vec![(ms(20), 500)]),
        bulk_bytes: Tally(vec![(ms(300), 2000), (ms(500), 2000)]),
        server_datagrams: Tally(vec![(ms(0), 400)]),
        client_datagrams: Tally(vec![(ms(1), 100)]),
        bulk_started_at: Some(ms(50)),
    };
    let all = || ms(0)..ms(500);
    assert_eq!((outcome.share(all()), outcome.bulk_share(all()), outcome.arriving(all())), (0.5, 0.4, 0.8));
    assert_eq!([0.0, 1.0].map(|share| outcome.age(ms(20)..ms(500), share)), [ms(20), ms(289)]);
    assert_eq!([0.5, 0.7, 0.9].map(|share| outcome.latency(all(), share)), [ms(20), ms(90), Duration::MAX]);
    assert_eq!([50, 90].map(|limit| outcome.late_for(ms(100)..ms(500), ms(limit))), [ms(200), ms(100)]);
    assert_eq!((outcome.bytes_per_message(all()), outcome.kilobits_per_second_sent(all())), (100.0, 6.4));
    assert_eq!(outcome.transfer_time(), ms(250));
}

#[test]
fn on_an_empty_path_a_snapshot_is_as_old_as_the_delay_a_tick_and_a_frame() {
    let span = || secs(2)..secs(5);
    for (frame, oldest) in [(None, 53..=55), (Some(ms(50)), 85..=105)] {
        let outcome = Scenario { frame, ..Scenario::new(1, broadband()) }.play(Game::PLAIN, span().end);
        assert_eq!((outcome.snapshots_sent(span()), outcome.arriving(span())), (90, 1.0));
        assert_eq!(outcome.share(span()), 6000.0 / 2_500_000.0);
        let age = outcome.age(span(), 1.0);
        assert!(oldest.contains(&age.as_millis()), "{age:?}");
    }
    assert_eq!(Scenario::new(1, broadband()).play(one_message(1000), secs(2)).transfer_time(), ms(21));
}

/// What a link could carry in each 100 ms of two minutes, in Mbit/s, from the least to the most.
fn rates(link: &Link) -> Vec<f64> {
    let rate = |step: u64| link.capacity(ms(100 * step)..ms(100 * step + 100)).unwrap() as f64 * 8e-5;
    let mut rates: Vec<_> = (0..1200).map(rate).collect();
    rates.sort_by(f64::total_cmp);
    rates
}

#[test]
fn a_cellular_link_wanders_and_stops_and_wifi_holds_its_rate() {
    for seed in 0..3 {
        let cellular = rates(&synthetic::cellular(seed).down);
        let [least, low, median, high] = [0, 240, 600, 1080].map(|index| cellular[index]);
        assert!(least == 0.0 && (3.0..8.0).contains(&median) && high > 2.5 * low, "{low} {median} {high}");
        let wifi = rates(&synthetic::wifi(seed).down);
        assert!(
            wifi[0] < 10.0 && wifi[120] > 20.0 && wifi[1080] < 30.0,
            "{:?}",
            [wifi[0], wifi[120], wifi[1080]]
        );
    }
}

#[test]
fn a_low_orbit_link_drops_out_and_changes_its_delay_every_15_s() {
    let mut link = Impairment::new(synthetic::low_orbit(1).down, 1);
    let mut delay_at = |sent| link.apply(ms(sent), &mut [0]).next().map(|at| (at - ms(sent)).as_millis());
    let (gaps, delays): (Vec<_>, Vec<_>) =
        (0..8).map(|turn| (delay_at(turn * 15_000 + 25), delay_at(turn * 15_000 + 100).unwrap())).unzip();
    let (least, most) = (*delays.iter().min().unwrap(), *delays.iter().max().unwrap());
    assert!(gaps == [None; 8] && least >= 12 && most <= 34 && most - least > 8, "{delays:?}");
}

#[test]
fn drawn_paths_repeat_by_seed_and_cover_their_range() {
    assert!(Drawn::new(1).link() == Drawn::new(1).link() && Drawn::new(1).link() != Drawn::new(2).link());
    let count = |holds: fn(&Drawn) -> bool| (0..400).map(Drawn::new).filter(holds).count();
    let halves = [
        count(|path| path.bits_per_second < 5_000_000),
        count(|path| path.round_trip < ms(55)),
        count(|path| path.buffer < ms(141)),
        count(|path| path.jitter.is_zero()),
        count(|path| path.loss == 0.0),
    ];
    assert!(halves.iter().all(|half| (160..240).contains(half)), "{halves:?}");
}
