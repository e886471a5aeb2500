//! The streams beside a journey's steps.

use tickwire_load::Verdict;

use crate::{figures, now, run, test};

const COUNTED: &str = "name = 'move', send = 'm{counter:u8}', expect = 'm{counter:u8}'";

#[test]
fn a_stream_waits_for_its_step_and_never_starts_if_that_fails() {
    let journey = "step = [{ name = 'login', send = 'in', expect = 'id{save:id}', timeout = '1500ms' }]
        stream = [{ after = 'Login', rate = 10, send = 'move {id}' }]";
    let (_, heard) =
        run(
            &test(2, journey),
            |message| if message == b"in" { vec![(1000, b"id7".to_vec())] } else { vec![] },
        );
    assert!(heard.len() == 12 && heard[2].1 == "move 7" && heard[2].0 - heard[1].0 > 1000, "{heard:?}");
    assert_eq!(run(&test(2, journey), |_| vec![]).1.len(), 2);
}

#[test]
fn an_unanswered_message_is_a_loss_if_it_is_unreliable_and_otherwise_fails_the_run() {
    for (mode, verdict, longest) in [("unreliable", Verdict::Passed, 21), ("reliable", Verdict::Failed, 1000)]
    {
        // The counter goes past 255 and wraps.
        let stream = format!("stream = [{{ {COUNTED}, mode = '{mode}', rate = 100, timeout = '1s' }}]");
        let (report, _) =
            run(
                &test(4, &stream),
                |message| if message[1] % 4 == 0 { vec![] } else { vec![(20, message.to_vec())] },
            );
        assert_eq!(
            (report.verdict(), figures(&report, "move")),
            (verdict, [400, 100, 100, longest]),
            "{report}"
        );
        assert_eq!(report.counts().loss(), 0.25);
    }
}

#[test]
fn the_latest_reply_answers_the_earlier_messages_and_a_repeat_answers_none() {
    let stream = format!("stream = [{{ {COUNTED}, mode = 'unreliable', rate = 10, reply = 'latest' }}]");
    let twice =
        |message: &[u8]| if message[1] % 5 == 4 { [now(message), now(message)].concat() } else { vec![] };
    let (report, _) = run(&test(2, &stream), twice);
    assert_eq!((figures(&report, "move"), report.counts().unsolicited), ([20, 0, 0, 401], 4));
}

#[test]
fn reliable_replies_without_a_counter_answer_the_oldest_and_refill_a_window() {
    let stream = "stream = [{ send = 'ping', expect = 'pong', in_flight = 3 }]";
    let (report, _) =
        run(
            &test(1, stream),
            |message| if message == b"ping" { vec![(99, b"pong".to_vec())] } else { vec![] },
        );
    assert_eq!(figures(&report, "stream 1")[..3], [30, 0, 0]);
}

#[test]
fn a_named_echo_is_an_operation() {
    let stream = "stream = [{ name = 'echo', mode = 'reliable', rate = 10, timeout = '1s' }]";
    let delay = |message: &[u8]| if message[0] == 3 { 1500 } else { 10 };
    let (report, _) = run(&test(1, stream), |message| {
        if message.len() == 64 { vec![(delay(message), message.to_vec())] } else { vec![] }
    });
    assert_eq!((figures(&report, "echo"), report.counts().lost), ([10, 1, 1, 1000], 0));
}

#[test]
fn an_unreliable_stream_whose_replies_never_match_fails_the_run() {
    let stream = format!("stream = [{{ {COUNTED}, mode = 'unreliable', rate = 20 }}]");
    let (report, _) = run(&test(1, &stream).thresholds(&["failed<1%".parse().unwrap()]), |_| now("other"));
    assert!(report.failures().concat().contains("20 of 20 `move` failed: 20 timed out, while"), "{report}");
    assert!(report.to_string().contains("received     0 of 20 expected"), "{report}");
}
