//! Runs rows, and prints them as Markdown.

use std::ops::Range;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// It is only shown.
    None,
}

pub struct Measure {
    name: &'static str,
    value: f64,
    unit: &'static str,
    target: Target,
}

impl Measure {
    pub fn new(name: &'static str, value: f64, unit: &'static str, target: Target) -> Self {
        Self { name, value, unit, target }
    }

    pub fn percent(name: &'static str, share: f64, target: Target) -> Self {
        Self::new(name, 100.0 * share, "%", target)
    }

    pub fn millis(name: &'static str, span: Duration, target: Target) -> Self {
        let value = if span == Duration::MAX { f64::INFINITY } else { span.as_micros() as f64 / 1e3 };
        Self::new(name, value, " ms", target)
    }

    fn is_met(&self) -> Option<bool> {
        match self.target {
            Target::AtLeast(least) => Some(self.value >= least),
            Target::AtMost(most) => Some(self.value <= most),
            Target::None => None,
        }
    }
}

pub struct Row {
    pub name: String,
    seeds: Range<u64>,
    run: Box<dyn Fn(u64) -> Vec<Measure>>,
}

impl Row {
    pub fn new<const N: usize>(
        name: impl Into<String>,
        runs: u64,
        run: impl Fn(u64) -> [Measure; N] + 'static,
    ) -> Self {
        Self { name: name.into(), seeds: 1..1 + runs, run: Box::new(move |seed| run(seed).into()) }
    }
}

/// The median, and the range if the runs differ.
fn summary(runs: &[&Measure]) -> String {
    let mut values: Vec<f64> = runs.iter().map(|run| run.value).collect();
    values.sort_by(f64::total_cmp);
    let [least, median, most] =
        [0, values.len() / 2, values.len() - 1].map(|index| format!("{:.0}", values[index]));
    let range = if least == most { String::new() } else { format!(" ({least} to {most})") };
    format!("{median}{}{range}", runs[0].unit)
}

/// Prints one measure of all runs. It is met only if every run meets it.
fn print_line(path: &str, runs: &[&Measure]) -> Option<bool> {
    let Measure { name, unit, target, .. } = runs[0];
    let target = match target {
        Target::AtLeast(least) => format!("≥ {least}{unit}"),
        Target::AtMost(most) => format!("≤ {most}{unit}"),
        Target::None => String::new(),
    };
    let is_met = runs.iter().try_fold(true, |all, run| Some(run.is_met()? && all));
    let verdict = is_met.map_or("", |is_met| if is_met { "yes" } else { "**no**" });
    println!("| {path} | {name} | {} | {target} | {verdict} |", summary(runs));
    is_met
}

pub fn print(rows: &[Row]) {
    println!("| Path | Measure | Measured | Target | Met |\n|---|---|--:|--:|---|");
    let mut verdicts = Vec::new();
    for row in rows {
        let runs: Vec<_> = row.seeds.clone().map(&row.run).collect();
        for index in 0..runs[0].len() {
            let measures: Vec<_> = runs.iter().map(|run| &run[index]).collect();
            verdicts.extend(print_line(if index == 0 { &row.name } else { "" }, &measures));
        }
    }
    println!(
        "\n{} of {} targets are met.",
        verdicts.iter().filter(|&&is_met| is_met).count(),
        verdicts.len()
    );
}
