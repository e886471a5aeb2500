//! The hard paths of `cargo bench --bench paths` on real sockets, for Tickwire and for quinn.

mod contender;
mod quinn;
mod relay;
mod rows;
mod tickwire;

use std::sync::Mutex;
use std::thread;

use anyhow::ensure;

use super::options::Options;
use crate::table::Table;
use crate::traces;
use contender::Contender;
use rows::Row;

/// How many rows run at a time. They mostly wait for their links.
const LANES: usize = 6;

fn measure(row: &Row, contenders: &[Contender]) -> Vec<String> {
    thread::scope(|scope| {
        let runs: Vec<_> =
            contenders.iter().map(|&contender| scope.spawn(move || (row.run)(contender))).collect();
        runs.into_iter().map(|run| run.join().unwrap_or("failed".to_owned())).collect()
    })
}

fn measure_all(rows: &[Row], contenders: &[Contender]) -> Vec<Vec<String>> {
    let mut cells = vec![Vec::new(); rows.len()];
    // The longest rows are the last, and start first.
    let queue = Mutex::new(rows.iter().zip(&mut cells).rev());
    let next = || queue.lock().ok()?.next();
    thread::scope(|scope| {
        for _ in 0..LANES {
            scope.spawn(|| {
                std::iter::from_fn(next).for_each(|(row, cells)| *cells = measure(row, contenders))
            });
        }
    });
    cells
}

pub fn run(options: &Options) -> anyhow::Result<Table> {
    let mut rows = rows::generated();
    match &options.traces {
        Some(folder) => rows
            .extend(traces::read_folder(folder).map_err(anyhow::Error::msg)?.into_iter().map(rows::recorded)),
        None => eprintln!("Skipping the recorded cellular links: --traces was not given."),
    }
    rows.retain(|row| options.wants_row(&row.path));
    ensure!(!rows.is_empty(), "no row has one of the words of --rows");
    let contenders: Vec<_> =
        Contender::ALL.into_iter().filter(|it| options.wants_library(it.name())).collect();
    let header: Vec<_> = ["", "measure"].into_iter().chain(contenders.iter().map(|it| it.name())).collect();
    let mut table = Table::new("paths", &header);
    for (row, cells) in rows.iter().zip(measure_all(&rows, &contenders)) {
        table.row(&row.path, [row.measure.to_owned()].into_iter().chain(cells));
    }
    Ok(table)
}
