//! Measures replication on the world of `tickwire serve --app zone`.

mod detached;
mod replicon;
mod simulated;
mod sockets;

use clap::{Parser, ValueEnum};
use tickwire_load::zone::SIDE;

use detached::Detached;

const PLAYERS: usize = 2000;
const NPCS: usize = 8000;
/// Each ratio is the median of this many pairs, whose halves run in turn.
const ROUNDS: usize = 7;

#[derive(Clone, Copy, ValueEnum)]
enum Row {
    /// Payload for each entity update on a lossy link
    Payload,
    /// CPU for each entity update, beside bevy_replicon
    Replicon,
    /// A server's CPU with replication, and with as many bytes that cost nothing to make
    Transport,
    /// The entities' ages in a crowd on thin links
    Crowd,
    /// CPU for sending in a world ten times as large
    Scale,
}

#[derive(Parser)]
#[command(about)]
struct Args {
    /// The rows to measure [default: all]
    rows: Vec<Row>,
    /// Runs the clients of the row `transport`
    #[arg(long, hide = true)]
    clients_of: Option<String>,
}

/// The pair with the median ratio.
fn median_pair(mut pair: impl FnMut() -> anyhow::Result<[f64; 2]>) -> anyhow::Result<[f64; 2]> {
    let mut pairs: Vec<[f64; 2]> = (0..ROUNDS).map(|_| pair()).collect::<Result<_, _>>()?;
    pairs.sort_by(|one, other| (one[0] / one[1]).total_cmp(&(other[0] / other[1])));
    Ok(pairs[ROUNDS / 2])
}

fn print_ratio(measure: &str, [own, other]: [f64; 2], unit: &str) {
    println!("| {measure} | {:.3}: {own:.1} against {other:.1} {unit} |", own / other);
}

fn scale() -> anyhow::Result<[f64; 2]> {
    let entities = 10 * (PLAYERS + NPCS);
    let mut zones = [
        Detached::new(PLAYERS, entities - PLAYERS, SIDE * 10_f32.sqrt())?,
        Detached::new(PLAYERS, NPCS, SIDE)?,
    ];
    median_pair(|| {
        let [large, small] = zones.each_mut().map(|zone| zone.run(30));
        Ok([large?, small?].map(|cost| cost.sending.as_secs_f64() * 1e6 / (30 * PLAYERS) as f64))
    })
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    if let Some(address) = args.clients_of {
        return sockets::run_clients(&address);
    }
    println!("| Measure | Result |\n|---|---|");
    for row in if args.rows.is_empty() { Row::value_variants() } else { &args.rows } {
        match row {
            Row::Payload => {
                let (bytes, in_view) = simulated::payload()?;
                println!(
                    "| payload for each entity update | {bytes:.2} B, with {in_view:.0} entities in view |"
                );
            }
            Row::Replicon => {
                print_ratio(
                    "CPU for each update ÷ bevy_replicon's",
                    replicon::compare(PLAYERS, NPCS, SIDE)?,
                    "ns",
                );
                print_ratio(
                    "the same where 100 players all see each other",
                    replicon::compare(100, 0, 30.0)?,
                    "ns",
                );
            }
            Row::Transport => print_ratio(
                "server CPU ÷ the transport's alone",
                sockets::compare()?,
                "µs for each client-tick",
            ),
            Row::Crowd => {
                let [nearest, oldest] = simulated::crowd()?.map(|age| age.as_millis());
                println!(
                    "| 500 players in one spot | p99 age of the nearest 20: {nearest} ms; oldest of all: {oldest} ms |"
                );
            }
            Row::Scale => print_ratio(
                "CPU for sending, with ten times the entities",
                scale()?,
                "µs for each client-tick",
            ),
        }
    }
    Ok(())
}
