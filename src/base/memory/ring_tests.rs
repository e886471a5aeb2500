//! The ring on real threads. They are apart from it because the Loom tests compile its file again.

use super::Preallocator;
use super::ring::bounded;

#[test]
fn records_show_when_published_and_return_when_released() {
    let (mut producer, mut consumer) = bounded(2, &mut Preallocator::on_demand()).unwrap();
    for round in 0..5 {
        assert_eq!([1, 2, 3].map(|n| producer.push(round + n)), [Ok(()), Ok(()), Err(round + 3)]);
        assert!(!consumer.fetch());
        producer.publish();
        assert!(consumer.fetch());
        assert!(consumer.batch().eq(&[round + 1, round + 2]));
        producer.refresh();
        assert_eq!(producer.reclaim(), None);
        consumer.release();
        producer.refresh();
        assert!(std::iter::from_fn(|| producer.reclaim()).eq([round + 1, round + 2]));
    }
}

#[test]
fn keeps_order_between_threads() {
    const COUNT: u32 = if cfg!(miri) { 300 } else { 100_000 };
    let (mut producer, mut consumer) = bounded(61, &mut Preallocator::on_demand()).unwrap();
    let writer = std::thread::spawn(move || {
        for number in 0..COUNT {
            while producer.push(number).is_err() {
                producer.publish();
                producer.reclaim_taken();
                std::thread::yield_now();
            }
            if number % 7 == 0 {
                producer.publish();
            }
        }
        producer.publish();
    });
    for expected in 0..COUNT {
        while !consumer.fetch() {
            std::thread::yield_now();
        }
        assert_eq!(consumer.pop(), Some(expected));
    }
    writer.join().unwrap();
}
