//! Checks the ring, the wake-up and the hand-over between workers under the interleavings and
//! reorderings that the memory model allows. The library's own files are compiled here against Loom's types.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]
#![allow(dead_code, unsafe_code, reason = "the library's files are built in whole")]

#[path = "../src/base/memory/hints.rs"]
mod hints;
#[path = "../src/queues/permit.rs"]
mod permit;
#[path = "../src/base/memory/preallocator.rs"]
mod preallocator;
#[path = "../src/base/memory/ring.rs"]
mod ring;
#[path = "../src/queues/router.rs"]
mod router;
#[path = "../src/queues/wake.rs"]
mod wake;

use loom::cell::Cell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, fence};
use loom::thread::{spawn, yield_now};
use permit::{Permit, Permits};
use preallocator::{OutOfMemory, Preallocator};
use ring::{Consumer, Producer};
use router::Router;
use wake::WakeFlag;

const PAGE: usize = 4096;

#[derive(Default)]
struct Padded<T>(T);

mod base {
    pub type Slot = u32;

    pub mod memory {
        pub(crate) use crate::preallocator::{OutOfMemory, Preallocator};
    }
}

mod sync {
    use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::AtomicUsize;
    pub use std::sync::Arc;

    /// Loom fails the test if two threads reach one cell with nothing to order them.
    pub struct Cells<T>(Vec<UnsafeCell<T>>);

    impl<T: Default> Cells<T> {
        pub fn new(len: usize, _: &mut crate::Preallocator) -> Result<Self, crate::OutOfMemory> {
            Ok(Self((0..len).map(|_| UnsafeCell::default()).collect()))
        }
    }

    impl<T> Cells<T> {
        pub fn len(&self) -> usize {
            self.0.len()
        }

        pub fn get(&self, index: usize) -> *const T {
            self.0[index].with(|cell| cell)
        }

        pub fn get_mut(&self, index: usize) -> *mut T {
            self.0[index].with_mut(|cell| cell)
        }

        pub fn prefetch(&self, _: usize) {}
    }
}

/// Threads that spin have no end of interleavings, so those with over three preemptions are left out.
fn check(test: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(test);
}

fn queue<T>(capacity: usize) -> (Producer<T>, Consumer<T>) {
    ring::bounded(capacity, &mut Preallocator::on_demand()).unwrap()
}

fn spin_until(mut done: impl FnMut() -> bool) {
    while !done() {
        yield_now();
    }
}

/// Something of the game's that only the queues keep two threads from touching at once.
struct Unguarded(Cell<u32>);

// SAFETY: Loom reports any access that would make this untrue.
unsafe impl Sync for Unguarded {}

#[test]
fn taken_records_arrive_in_order_and_a_permit_always_finds_a_cell() {
    check(|| {
        let ((mut producer, mut consumer), mut permits) = (queue(2), Permits::for_free_cells(2));
        let reader = spawn(move || {
            for expected in 0..4 {
                spin_until(|| consumer.fetch());
                assert_eq!(consumer.pop(), Some(expected));
            }
        });
        for number in 0..4 {
            spin_until(|| {
                permits.add_free_cells(producer.reclaim_taken());
                permits.len() > 0
            });
            permits.take().unwrap().push(&mut producer, number);
            producer.publish();
        }
        reader.join().unwrap();
    });
}

#[test]
fn borrowed_records_return_only_after_the_reader_is_done_with_their_bytes() {
    check(|| {
        let ((mut producer, mut consumer), buffer) = (queue(1), Arc::new(Unguarded(Cell::new(0))));
        let borrowed = buffer.clone();
        let reader = spawn(move || {
            for expected in 1..3 {
                spin_until(|| consumer.fetch());
                assert!(consumer.batch().eq([&expected]) && borrowed.0.get() == expected);
                consumer.release();
            }
        });
        for number in 1..3 {
            buffer.0.set(number);
            producer.push(number).unwrap();
            producer.publish();
            spin_until(|| producer.refresh());
            assert_eq!(producer.reclaim(), Some(number));
        }
        reader.join().unwrap();
    });
}

#[test]
fn a_thread_that_goes_to_sleep_has_seen_the_work_or_is_woken() {
    for is_woken in [WakeFlag::take_wake, WakeFlag::needs_wake] {
        check(move || {
            let ((mut producer, consumer), flag) = (queue(1), Arc::new(WakeFlag::default()));
            let sleeper_flag = flag.clone();
            let sleeper = spawn(move || {
                sleeper_flag.arm();
                consumer.has_more()
            });
            producer.push(1).unwrap();
            producer.publish();
            let is_woken = is_woken(&flag);
            assert!(sleeper.join().unwrap() || is_woken);
        });
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Event {
    Left,
    Arrived,
    Message,
}

fn router_to<const WORKERS: usize>() -> (Router<Event>, [Consumer<Event>; WORKERS]) {
    let mut router = Router::new(1, 4, &mut Preallocator::on_demand()).unwrap();
    let consumers = [(); WORKERS].map(|()| {
        let (producer, consumer) = queue(4);
        router.add_worker(producer);
        consumer
    });
    (router, consumers)
}

#[test]
fn a_hand_over_orders_the_two_workers_and_their_commands() {
    check(|| {
        let (mut router, [mut old_events, mut new_events]) = router_to();
        let ((mut old_commands, mut commands), player) = (queue(1), Arc::new(Unguarded(Cell::new(0))));
        router.begin_hand_over(0, Permit::for_free_cell(), Event::Left);
        router.send_to_owner(0, Permit::for_free_cell(), Event::Message);
        assert!(router.publish(0) && !router.publish(1));

        let leaving = player.clone();
        let old_worker = spawn(move || {
            assert!(old_events.fetch() && old_events.batch().eq([&Event::Left]));
            leaving.0.set(7);
            old_commands.push("last send").unwrap();
            old_commands.publish();
            old_events.release();
        });
        let new_worker = spawn(move || {
            if new_events.fetch() {
                assert!(new_events.batch().eq(&[Event::Arrived, Event::Message]) && player.0.get() == 7);
            }
        });
        spin_until(|| {
            router.fetch(0, &mut commands);
            router
                .reclaim(0)
                .map(|(permit, _)| router.finish_hand_over(0, 1, permit, Event::Arrived))
                .is_some()
        });
        assert_eq!(commands.pop(), Some("last send"), "it must go before anything that the new worker sends");
        assert!(router.publish(1));
        old_worker.join().and(new_worker.join()).unwrap();
    });
}

#[test]
fn a_command_is_never_seen_without_the_release_that_came_before_it() {
    check(|| {
        let ((mut router, [mut events]), (mut sender, mut commands)) = (router_to(), queue(1));
        router.send_to(0, Permit::for_free_cell(), Event::Message);
        router.publish(0);
        let worker = spawn(move || {
            assert!(events.fetch());
            events.release();
            sender.push("uses the freed permit").unwrap();
            sender.publish();
        });
        router.fetch(0, &mut commands);
        assert!(commands.pop().is_none() || router.reclaim(0).is_some());
        worker.join().unwrap();
    });
}
