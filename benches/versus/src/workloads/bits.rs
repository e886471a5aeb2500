//! The size and speed of a 32-entity snapshot in `bits`, postcard and bitcode. Only `bits` knows
//! the fields' ranges, so only it rounds the floats.

use std::hint::black_box;
use std::time::Instant;

use tickwire::bits;

use super::statistics::median;
use crate::table::{Table, figure};
use snapshot::{Action, Snapshot};

#[expect(clippy::unwrap_used, reason = "a test's helper")]
#[path = "../../../../tests/support/snapshot.rs"]
mod snapshot;

const ROUNDS: usize = 301;
const CALLS: u32 = 500;

/// The same fields, in types that both other formats know.
type PlainEntity = (u32, [f32; 3], [f32; 4], Option<[f32; 3]>, u8, Option<Option<u16>>, bool);
type Plain = (u32, i64, String, Vec<PlainEntity>);

fn plain(snapshot: &Snapshot) -> Plain {
    let entities = snapshot.entities.iter().map(|entity| {
        let action = match entity.action {
            Action::Idle => None,
            Action::Run => Some(None),
            Action::Attack(target) => Some(Some(target)),
        };
        (entity.id, entity.position, entity.rotation, entity.velocity, entity.health, action, entity.visible)
    });
    (snapshot.tick, snapshot.drift, snapshot.zone.to_string(), entities.collect())
}

fn nanoseconds<T>(mut call: impl FnMut() -> T) -> f64 {
    let start = Instant::now();
    (0..CALLS).for_each(|_| drop(black_box(call())));
    1e9 * start.elapsed().as_secs_f64() / f64::from(CALLS)
}

pub fn run() -> anyhow::Result<Table> {
    let (mut snapshot, mut buffer, mut scratch) =
        (Snapshot::random(1, 32), [0; 4096], bitcode::Buffer::new());
    let plain = plain(&snapshot);
    let len = bits::write(&mut snapshot, &mut buffer)?;
    let bytes =
        [buffer[..len].to_vec(), postcard::to_slice(&plain, &mut buffer)?.to_vec(), bitcode::encode(&plain)];
    let round = |_: usize| {
        [
            [
                nanoseconds(|| bits::write(black_box(&mut snapshot), black_box(&mut buffer))),
                nanoseconds(|| bits::read_into(black_box(&mut snapshot), black_box(&bytes[0]))),
            ],
            [
                nanoseconds(|| postcard::to_slice(black_box(&plain), black_box(&mut buffer)).is_ok()),
                nanoseconds(|| postcard::from_bytes::<Plain>(black_box(&bytes[1]))),
            ],
            [
                nanoseconds(|| scratch.encode(black_box(&plain)).len()),
                nanoseconds(|| scratch.decode::<Plain>(black_box(&bytes[2]))),
            ],
        ]
    };
    let rounds: Vec<[[f64; 2]; 3]> = (0..ROUNDS).map(round).collect();
    let times =
        [0, 1, 2].map(|format| [0, 1].map(|way| median(rounds.iter().map(|round| round[format][way]))));
    let totals = times.map(|[write, read]| write + read);
    let mut table = Table::new(
        "bits",
        &["", "bytes", "write, ns", "read, ns", "both, against the faster of the other two"],
    );
    for (row, name) in ["`bits`", "postcard", "bitcode"].into_iter().enumerate() {
        let ratio = format!("{:.2}x", totals[row] / totals[1].min(totals[2]));
        table.row(name, [bytes[row].len().to_string(), figure(times[row][0]), figure(times[row][1]), ratio]);
    }
    Ok(table)
}
