//! What a game gets on the networks that players have. `benches/paths` prints the same rows.

use tickwire::sim::{Link, Tcp};

use crate::path_harness::game::{Game, Snapshots};
use crate::path_harness::rows::{self, STEADY};
use crate::path_harness::scenario::{Network, Path, Scenario};
use crate::path_harness::synthetic::{self, Drawn};
use crate::support::{ms, secs};

#[test]
fn jitter_is_not_taken_for_a_queue() {
    for (seed, jitter, least) in [(1, 10, 0.8), (2, 20, 0.8), (3, 30, 0.8), (4, 60, 0.7)] {
        let share = rows::jitter(seed, ms(jitter));
        assert!(share >= least, "{jitter} ms: {share}");
        assert!(rows::message_through_jitter(seed) <= ms(800));
    }
}

#[test]
fn a_longer_route_is_not_taken_for_a_queue() {
    for seed in 0..3 {
        assert!(rows::step_under_download(seed) >= 0.7);
        let step = rows::step_under_snapshots(seed);
        assert!(step.arriving >= 0.9 && step.late_for <= secs(3), "{step:?}");
    }
}

#[test]
fn the_queue_on_a_link_that_has_slowed_is_not_taken_for_a_longer_route() {
    (0..3).for_each(|seed| assert!(rows::fall(seed) <= ms(400)));
}

#[test]
fn a_policer_is_filled_and_not_flooded() {
    let policed = rows::policer(1);
    assert!(
        policed.kilobits_per_second_sent <= 1250.0 && policed.arriving >= 0.9 && policed.share >= 0.8,
        "{policed:?}"
    );
    assert!(rows::thin_policer(1).arriving >= 0.85);
}

#[test]
fn a_game_that_obeys_its_budget_stays_fresh_and_is_not_starved_by_a_download() {
    let (thin, beside) = (rows::budget(1), rows::budget_beside_download(1));
    assert!(thin.p99_age <= ms(200) && thin.share >= 0.65, "{thin:?}");
    assert!(beside.ticks_sent >= 0.99 && beside.share >= 0.8, "{beside:?}");
}

#[test]
fn a_slow_frame_is_not_the_paths_delay() {
    let frames = rows::slow_frames(1);
    assert!(frames.arriving >= 0.99 && frames.p95_age <= ms(200), "{frames:?}");
    assert!(rows::message_to_polled_client(1) <= ms(350));
}

#[test]
fn a_client_with_slow_frames_draws_no_probes() {
    for frame in [33, 50] {
        let scenario = Scenario { frame: Some(ms(frame)), ..Scenario::new(1, rows::broadband()) };
        let outcome = scenario.play(Game::sending(Snapshots::of(200, 30)), STEADY.end);
        let datagrams = outcome.server_datagrams.0.iter().filter(|(at, _)| STEADY.contains(at)).count();
        assert!(datagrams <= outcome.snapshots_sent(STEADY) * 103 / 100, "{frame} ms: {datagrams}");
    }
}

#[test]
fn a_queue_on_the_way_back_does_not_slow_the_way_there() {
    assert!(rows::echo(1) >= 0.8);
}

#[test]
fn repeats_hide_loss_within_their_bytes() {
    let loss = |chance| Link::default().loss(chance);
    let bursts = Link::default().burst_loss(0.05, 3.0);
    for (link, latency, bytes) in
        [(bursts, 150, 260.0), (loss(0.2), 85, 260.0), (loss(0.05), 68, 200.0), (loss(0.0), 51, 130.0)]
    {
        let stream = rows::ordered_stream(0..10, link);
        assert!(stream.p99_latency <= ms(latency) && stream.bytes_per_message <= bytes, "{stream:?}");
    }
}

#[test]
fn a_link_is_shared_with_tcp_and_with_our_own() {
    for tcp in [Tcp::Reno, Tcp::Cubic] {
        let share = rows::beside_tcp(1, tcp);
        assert!((0.25..=0.65).contains(&share), "{tcp:?}: {share}");
    }
    let [first, second] = rows::two_flows(1);
    assert!(first + second >= 0.9 && first.min(second) >= 0.8 * first.max(second), "{first}, {second}");
}

#[test]
fn a_download_barely_ages_the_snapshots_on_a_clean_link() {
    let download = rows::clean_bottleneck(1);
    assert!(download.share >= 0.9 && download.age_added <= ms(25), "{download:?}");
}

#[test]
fn cellular_wifi_and_satellite_links_are_filled_and_stay_fresh() {
    let paths: [Path; 5] = [
        synthetic::cellular(1),
        synthetic::cellular(2),
        synthetic::wifi(1),
        synthetic::geostationary(),
        synthetic::low_orbit(1),
    ];
    for (index, path) in paths.into_iter().enumerate() {
        let download = rows::download(1, path, STEADY.start..secs(50));
        assert!(download.share >= 0.7 && download.age_added <= ms(75), "path {index}: {download:?}");
    }
}

#[test]
fn randomly_drawn_paths_are_filled_and_stay_fresh() {
    for seed in 100..130 {
        let drawn = Drawn::new(seed);
        let download = rows::download(seed, drawn.link(), STEADY.start..secs(20));
        assert!(download.share >= 0.5 && download.age_added <= ms(200), "{drawn}: {download:?}");
    }
}

#[test]
fn snapshots_go_on_beside_a_download_while_only_the_acks_have_stopped() {
    let up = rows::broadband().then(secs(5), Link::default().loss(1.0)).then(ms(5700), rows::broadband());
    let outcome = 1.play(Path { down: rows::broadband(), up }, Game::WITH_DOWNLOAD, secs(7));
    assert!(outcome.age(secs(5)..secs(7), 1.0) <= ms(200));
}

#[test]
fn a_download_that_shares_a_crawling_link_with_snapshots_is_not_closed_as_stalled() {
    let crawling = Link::default().delay(ms(20)).bandwidth(16_000, secs(2));
    let down = crawling.then(secs(70), rows::broadband());
    let outcome = 1.play(Path { down, up: rows::broadband() }, Game::WITH_DOWNLOAD, secs(80));
    assert!(outcome.share(secs(75)..secs(80)) >= 0.8);
}

#[test]
fn a_download_is_back_soon_after_an_outage() {
    for (rate, outage) in [(2_000_000, 2000), (2_000_000, 300), (20_000_000, 100), (500_000, 4000)] {
        let link = || Link::default().delay(ms(25)).bandwidth(rate, ms(200));
        let back_at = secs(5) + ms(outage);
        let path = link().then(secs(5), link().loss(1.0)).then(back_at, link());
        let span = back_at + secs(2)..back_at + secs(6);
        let share = 1.play(path, Game::WITH_DOWNLOAD, span.end).share(span);
        assert!(share >= 0.8, "{rate} bit/s, {outage} ms: {share}");
    }
}

#[test]
fn a_game_that_fills_its_budget_does_not_flood_a_policer() {
    let snapshots = Snapshots { obeys_budget: true, per_tick: 40, ..Snapshots::of(1200, 30) };
    let outcome = 1.play(rows::broadband().policer(1_000_000, 30_000), Game::sending(snapshots), STEADY.end);
    let (arriving, share) = (outcome.arriving(STEADY), outcome.share(STEADY));
    assert!(arriving >= 0.9 && share >= 0.7, "{arriving}, {share}");
}

#[test]
fn seconds_of_delay_on_the_way_back_leave_snapshots_fresh() {
    let up = rows::broadband().then(secs(3), rows::broadband().delay(ms(2500)));
    let outcome = 1.play(Path { down: rows::broadband(), up }, Game::WITH_DOWNLOAD, secs(30));
    assert!(outcome.age(secs(15)..secs(30), 0.9) <= ms(100) && outcome.share(secs(25)..secs(30)) > 0.05);
}
