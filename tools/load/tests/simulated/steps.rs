//! The steps of a journey.

use tickwire::{Config, Protocol};
use tickwire_load::Verdict;

use crate::{SERVER, figures, now, run, run_with, scenario, test, texts};

#[test]
fn steps_run_in_order_with_their_loops_and_think_times() {
    let journey = "hello = 'v{client}'\nstep = [
        { name = 'in', send = 'a{counter}', expect = 'a{counter}', think = '100ms' },
        { repeat = 2, step = [{ send = 'b{counter}', repeat = 2 }, { name = 'c', send = 'c', expect = 'c', think = '1s' }] },
        { send = 'd' },
    ]";
    let (report, heard) = run(&test(5, journey), |message| vec![(50, message.to_vec())]);
    assert_eq!(texts(&heard), "hello v0|a0|b1|b2|c|b4|b5|c|d");
    let times = [2, 5, 8].map(|index| heard[index].0 - heard[1].0);
    assert_eq!(times, [151, 1202, 2253], "a millisecond each way is the simulator's step");
    assert_eq!([figures(&report, "in"), figures(&report, "c")], [[1, 0, 0, 51], [2, 0, 0, 51]]);
    assert_eq!(report.verdict(), Verdict::Passed, "{report}");
}

#[test]
fn a_think_time_is_drawn_from_its_range() {
    let (_, heard) =
        run(&test(20, "step = [{ send = 'a', think = '100ms..300ms', repeat = 'forever' }]"), |_| vec![]);
    let gaps: Vec<u128> = heard[1..].windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    let (least, most) = (*gaps.iter().min().unwrap(), *gaps.iter().max().unwrap());
    assert!((99..120).contains(&least) && (280..=301).contains(&most), "{gaps:?}");
}

#[test]
fn a_failure_stops_the_client_unless_the_step_says_otherwise() {
    let cases = [
        ("", "hello |a"),
        (", on_failure = 'continue'", "hello |a|b"),
        (", on_failure = 'Leave'", "hello |a|hello |a"),
    ];
    for (choice, expected) in cases {
        for (answer, timed_out) in [("ok 0", 0), ("other", 1)] {
            let step = format!(
                "{{ name = 'a', send = 'a', expect = 'ok', reject = ['x', 'ok 0'], timeout = '200ms'{choice} }}"
            );
            let (report, heard) =
                run(&test(2, &format!("step = [{step}, {{ send = 'b' }}]")), |_| now(answer));
            let tries = expected.matches('a').count() as u64;
            assert_eq!(
                (&*texts(&heard), &figures(&report, "a")[..3]),
                (expected, &[tries, tries, tries * timed_out][..])
            );
            let reason = if timed_out == 1 { "timed out" } else { "rejected with `ok 0`" };
            assert!(
                report.verdict() == Verdict::Failed && report.failures().concat().contains(reason),
                "{report}"
            );
        }
    }
}

#[test]
fn a_late_reply_does_not_answer_the_next_round() {
    let step = "step = [{ name = 'a', send = '{counter}', expect = '{counter}', timeout = '1s', on_failure = 'continue', repeat = 2 }]";
    let (report, _) =
        run(&test(5, step), |message| vec![(if message == b"0" { 1100 } else { 900 }, message.to_vec())]);
    let fastest = report.operation("a").unwrap().latency(0.0).unwrap();
    assert_eq!((&figures(&report, "a")[..3], fastest.as_millis()), (&[2, 1, 1][..], 901));
}

#[test]
fn a_greeting_is_kept_until_its_step_and_what_it_saves_is_sent_back() {
    let journey = "step = [{ think = '1s' }, { name = 'greeting', expect = 'nonce {save:nonce};' }, { think = '1s' }, { send = 'is {nonce}' }]";
    let answer = |message: &[u8]| match message {
        b"hello " => vec![(0, b"nonce 42;".to_vec()), (1500, b"nonce 43;".to_vec())],
        _ => vec![],
    };
    // The first connects before the stage, and the second in it.
    for test in [test(3, journey), test(3, journey).clients(0).stage(crate::ms(9000), 1)] {
        let (report, heard) = run(&test, answer);
        assert_eq!((&*texts(&heard), figures(&report, "greeting")), ("hello |is 42", [1, 0, 0, 0]));
    }
}

#[test]
fn a_download_is_over_with_its_last_part() {
    for (amount, expected) in
        [("replies = 3", [1, 0, 0, 301]), ("bytes = 150", [1, 0, 0, 201]), ("replies = 4", [1, 1, 1, 1000])]
    {
        let step =
            format!("step = [{{ name = 'map', send = 'get', expect = 'm', timeout = '1s', {amount} }}]");
        let parts = |message: &[u8]| {
            (1..=3).filter(|_| message == b"get").map(|part| (100 * part, vec![b'm'; 100])).collect()
        };
        assert_eq!(figures(&run(&test(2, &step), parts).0, "map"), expected, "{amount}");
    }
}

#[test]
fn an_operation_that_is_open_at_the_end_gets_its_whole_timeout() {
    let step = "step = [{ name = 'a', send = 'a', expect = 'a', timeout = '1m', repeat = 'forever' }]";
    let (slow, heard) = run(&test(1, step), |message| vec![(30_000, message.to_vec())]);
    assert_eq!((&figures(&slow, "a")[..3], &*texts(&heard)), (&[1, 0, 0][..], "hello |a"));
    assert_eq!(figures(&run(&test(1, step), |_| vec![]).0, "a")[..3], [1, 1, 1]);
}

#[test]
fn a_client_that_leaves_begins_its_journey_again() {
    let journey = "hello = '{counter}'\nstep = [{ send = '{counter}', think = '400ms' }, { leave = true }]";
    let (report, heard) = run(&test(1, journey), |_| vec![]);
    assert_eq!((&*texts(&heard), figures(&report, "connect")[0]), ("hello 0|0|hello 1|0|hello 2|0", 3));
}

#[test]
fn on_raknet_messages_have_the_prefix_unless_the_journey_is_raw() {
    let config = Config::default().protocol(Protocol::RakNet);
    for (raw, sent) in [("false", r"\xfe\x86"), ("true", r"\x86")] {
        let journey =
            format!("raw = {raw}\nstep = [{{ name = 'a', send = '{{hex:86}}', expect = '{{hex:86}}' }}]");
        let test = scenario(1, &journey).unwrap().against(SERVER, config.clone()).unwrap();
        let (report, heard) = run_with(&test, config.clone(), |message| now(message)).unwrap();
        assert_eq!((&*heard[1].1, &figures(&report, "a")[..2]), (sent, &[1, 0][..]));
    }
}

#[test]
fn a_step_that_no_client_reaches_fails_the_run_unless_a_threshold_allows_that() {
    let test = test(1, "step = [{ think = '2s' }, { name = 'pay', send = 'a', expect = 'a' }]");
    assert_eq!(run(&test, |_| vec![]).0.failures(), ["no client got as far as `pay`"]);
    assert_eq!(
        run(&test.thresholds(&["pay.count>=0".parse().unwrap()]), |_| vec![]).0.verdict(),
        Verdict::Passed
    );
}
