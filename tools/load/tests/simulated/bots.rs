//! The operations of a bot in Rust.

use tickwire::{Config, Message, Mode};
use tickwire_load::{Bot, Context, Group, LoadTest, Operation, limits};

use crate::{SERVER, figures, ms, now, run, run_with};

/// Calls a function with the number of its earlier wake-ups, and with an operation that it may keep.
struct Waker(fn(&mut Context, u32, &mut Option<Operation>), u32, Option<Operation>);

impl Bot for Waker {
    fn wake(&mut self, cx: &mut Context) {
        self.0(cx, self.1, &mut self.2);
        self.1 += 1;
    }
}

fn one_second<B: Bot + 'static>(make: impl Fn() -> B + 'static) -> LoadTest {
    LoadTest::new(SERVER).group(Group::new("bots", make)).clients(1).stage(ms(1000), 1)
}

#[test]
fn a_bot_is_woken_after_the_end_until_its_operation_is_over_and_later_ones_do_not_count() {
    let script = |cx: &mut Context, wakes, open: &mut Option<Operation>| {
        match wakes {
            0 => *open = Some(cx.start("match", ms(60_000))),
            30 => assert_eq!([cx.end(open.unwrap()), cx.end(open.unwrap())], [Some(ms(3000)), None]),
            _ => assert!(wakes < 30),
        }
        cx.start("tick", ms(50));
        cx.wake_at(cx.due() + ms(100));
    };
    let (report, _) = run(&one_second(move || Waker(script, 0, None)), |_| vec![]);
    assert_eq!([&figures(&report, "match")[..3], &figures(&report, "tick")[..3]], [[1, 0, 0], [10, 10, 10]]);
}

#[derive(Default)]
struct Retrier {
    greeting: Vec<u8>,
}

impl Bot for Retrier {
    fn wake(&mut self, cx: &mut Context) {
        cx.start("ask", ms(300));
        cx.send(Mode::Reliable, &self.greeting);
    }

    fn early_message(&mut self, message: &Message) {
        self.greeting = message.bytes().to_vec();
    }

    fn timed_out(&mut self, cx: &mut Context, _: Operation) {
        self.wake(cx);
    }
}

#[test]
fn a_bot_hears_of_early_messages_and_of_timeouts() {
    let start_later =
        one_second(Retrier::default).start_at(tickwire::sim::Simulator::new(1).wall_clock() + ms(1000));
    let (report, heard) =
        run(&start_later, |message| if message == b"hello " { now("welcome") } else { vec![] });
    assert!(heard[1..].iter().all(|(_, text)| text == "welcome"), "{heard:?}");
    assert_eq!(figures(&report, "ask"), [4, 4, 4, 300]);
}

#[test]
fn an_operation_fails_with_its_connection() {
    let mut sim = tickwire::sim::Simulator::new(1);
    let mut server = Some(sim.server(SERVER, Config::default()).unwrap());
    let test = one_second(|| Waker(|cx, _, _| _ = cx.start("wait", ms(60_000)), 0, None));
    let report = test.simulate(&mut sim, |sim| {
        server.take_if(|_| sim.now() > ms(500));
        Ok(())
    });
    let stats = report.unwrap().operation("wait").unwrap();
    assert!(stats.reasons().eq([("disconnected: the peer shut down", 1)]), "{stats:?}");
}

#[test]
fn a_bot_that_goes_past_a_limit_ends_the_test() {
    type Script = fn(&mut Context, u32, &mut Option<Operation>);
    let cases: [(Script, &str); 5] = [
        (
            |cx, _, _| (0..limits::MAX_OPERATIONS).for_each(|name| _ = cx.start(&name.to_string(), ms(1))),
            "100 names",
        ),
        (
            |cx, _, _| (0..=limits::MAX_OPEN_OPERATIONS).for_each(|_| _ = cx.start("a", ms(1))),
            "operations open",
        ),
        (|cx, _, _| _ = cx.start("Connect", ms(1)), "the handshake"),
        (|cx, _, _| _ = cx.start(&"a".repeat(65), ms(1)), "1 to 64 bytes"),
        (|cx, _, _| _ = [cx.start("a", ms(1)), cx.start_unreliable("a", ms(1))], "both"),
    ];
    for (script, problem) in cases {
        let error =
            run_with(&one_second(move || Waker(script, 0, None)), Config::default(), |_| vec![]).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
}

#[test]
fn a_bot_that_always_asks_for_the_same_time_does_not_hang_the_simulator() {
    let test =
        LoadTest::new(SERVER).group(Group::new("bots", || Waker(|cx, _, _| cx.wake_at(cx.due()), 0, None)));
    assert_eq!(run(&test.clients(1).stage(ms(3), 1), |_| vec![]).0.connections(), 1);
}
