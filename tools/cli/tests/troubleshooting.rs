//! Runs the commands of `docs/troubleshooting.md`, and holds its output to theirs but for the numbers.
//! `UPDATE_DOCS=1` rewrites it.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::time::Duration;

use rustix::process::Signal;
use support::{Daemon, eventually, run};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/troubleshooting.md");

/// The programs of one example, on ports of their own.
#[derive(Default)]
struct Example {
    daemons: Vec<Daemon>,
    addresses: Vec<(&'static str, String)>,
    stalls: bool,
}

impl Example {
    fn arguments(&self, line: &str) -> String {
        let real = |word| {
            self.addresses.iter().find(|(shown, _)| *shown == word).map_or(word, |(_, real)| real.as_str())
        };
        line.split_whitespace()
            .skip(1)
            .take_while(|&word| word != "&")
            .map(real)
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn start(&mut self, line: &str) {
        let arguments = self.arguments(line);
        match line.split(' ').take(2).collect::<Vec<_>>()[..] {
            ["tickwire", "serve"] => {
                let mut server = Daemon::start(&(arguments.replace("9101", "0") + " --max-connections 64"));
                self.addresses = vec![
                    ("9101", server.logged("tickwire top ")),
                    ("127.0.0.1:7777", server.address.clone()),
                ];
                self.daemons.push(server);
            }
            ["tickwire", "relay"] => {
                self.daemons.push(Daemon::start(&arguments));
                self.addresses.push(("127.0.0.1:7778", self.daemons.last().unwrap().address.clone()));
            }
            ["tickwire", "load"] => self.daemons.push(Daemon::client(&arguments)),
            _ => {
                assert_eq!(line, "sleep 3; kill -STOP %1; sleep 2; kill -CONT %1");
                self.stalls = true;
            }
        }
    }

    fn output(&self, command: &str) -> String {
        if self.stalls {
            std::thread::sleep(Duration::from_secs(3));
            self.daemons[0].signal(Signal::STOP);
            std::thread::sleep(Duration::from_secs(2));
            self.daemons[0].signal(Signal::CONT);
        }
        String::from_utf8(run(&self.arguments(command), b"").stdout).unwrap()
    }
}

/// The words of an output, with every number as `0`.
fn without_numbers(text: &str) -> Vec<String> {
    let mask = |word: &str| {
        let mut characters: Vec<char> =
            word.chars().map(|c| if c.is_ascii_digit() || c == '.' { '0' } else { c }).collect();
        characters.dedup_by(|next, last| (*next, *last) == ('0', '0'));
        characters.into_iter().collect()
    };
    text.split_whitespace().map(mask).collect()
}

/// Returns what the commands of an `sh` block and the `console` block after it really print.
fn run_example(setup: &str, console: &str) -> String {
    let (mut example, (prompt, shown)) = (Example::default(), console.split_once('\n').unwrap());
    setup.lines().for_each(|line| example.start(line));
    let is_update = std::env::var_os("UPDATE_DOCS").is_some();
    if is_update && !example.stalls {
        std::thread::sleep(Duration::from_secs(14));
    }
    let output = eventually(|| {
        let output = example.output(prompt.strip_prefix("$ ").unwrap());
        if is_update || without_numbers(&output) == without_numbers(shown) {
            Ok(output)
        } else {
            Err(format!("{setup}{output}"))
        }
    });
    format!("{prompt}\n{output}")
}

#[test]
fn each_verdict_has_an_example_whose_output_is_real() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let blocks: Vec<&str> = page.split("```").skip(1).step_by(2).collect();
    let examples: Vec<_> = blocks
        .windows(2)
        .filter_map(|pair| pair[0].strip_prefix("sh\n").zip(pair[1].strip_prefix("console\n")))
        .collect();
    let updated = std::thread::scope(|scope| {
        let runs: Vec<_> = examples
            .iter()
            .map(|&(setup, console)| (console, scope.spawn(move || run_example(setup, console))))
            .collect();
        runs.into_iter().fold(page.clone(), |page, (console, run)| {
            page.replacen(
                &format!("console\n{console}```"),
                &format!("console\n{}```", run.join().unwrap()),
                1,
            )
        })
    });
    for name in tickwire::Verdict::NAMES {
        assert!(updated.contains(&format!("\nverdict     {}", name.replace('_', " "))), "{name}: {updated}");
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, updated).unwrap();
    }
}
