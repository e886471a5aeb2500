//! Runs the `tickwire` command.
#![allow(dead_code, reason = "each suite uses its own part")]

pub mod town;

use std::io::{BufRead, BufReader, Write, read_to_string};
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};

/// Writes a file that only this test uses, and returns its path.
pub fn scratch(name: &str, content: impl AsRef<[u8]>) -> String {
    let path = format!("{}/{}-{name}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    std::fs::write(&path, content).unwrap();
    path
}

/// An empty folder that only this test uses.
pub fn scratch_folder(name: &str) -> String {
    let path = format!("{}/{}-{name}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let _ = std::fs::remove_dir_all(&path);
    std::fs::create_dir(&path).unwrap();
    path
}

/// Runs another program, and returns its output. `None` if the machine lacks it, which CI does not allow.
#[track_caller]
pub fn run_tool(program: &str, arguments: &[&str]) -> Option<String> {
    match Command::new(program).args(arguments).output() {
        Err(error) if std::env::var_os("CI").is_none() => eprintln!("skipped: {program}: {error}"),
        outcome => {
            let Output { status, stdout, stderr } = outcome.unwrap();
            let output = String::from_utf8(stdout).unwrap();
            assert!(status.success(), "{program}: {output}{}", String::from_utf8_lossy(&stderr));
            return Some(output);
        }
    }
    None
}

/// Tries until `attempt` gives something, for up to two minutes.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = std::time::Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(started.elapsed().as_secs() < 120, "{last}"),
        }
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

pub fn scrape(address: &str) -> String {
    let mut stream = std::net::TcpStream::connect(address.trim_end_matches("/metrics")).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    read_to_string(stream).unwrap().split_once("\r\n\r\n").unwrap().1.to_owned()
}

pub fn tickwire(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tickwire"));
    command.args(arguments.split_whitespace());
    command
}

/// A running command, which is killed when this is dropped.
pub struct Daemon {
    pub child: Child,
    pub output: BufReader<ChildStdout>,
    pub address: String,
}

impl Daemon {
    pub fn spawn(command: Command) -> Self {
        Self::spawn_at(command, "127.0.0.1:0")
    }

    pub fn spawn_at(mut command: Command, address: &str) -> Self {
        let mut child = command
            .args(["--listen", address])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut daemon = Self { child, output, address: String::new() };
        daemon.address = daemon.line().strip_prefix("listening on ").unwrap().to_owned();
        daemon
    }

    pub fn start(arguments: &str) -> Self {
        Self::spawn(tickwire(arguments))
    }

    /// Starts a command that does not listen, such as `load`.
    pub fn client(arguments: &str) -> Self {
        let mut child = tickwire(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child, address: String::new() }
    }

    /// Has a new process take over its address in a hot restart. Returns the old one's id.
    pub fn hand_over(&mut self, arguments: &str) -> u32 {
        let new = Self::spawn_at(tickwire(arguments), &self.address);
        assert_eq!(new.address, self.address);
        let mut old = std::mem::replace(self, new);
        let log = read_to_string(old.child.stderr.take().unwrap()).unwrap();
        assert!(old.child.wait().unwrap().success() && log.contains("has taken over"), "{log}");
        old.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM, and returns the rest of the output and the log.
    pub fn terminate(&mut self) -> (String, String) {
        self.signal(Signal::TERM);
        let texts = (
            read_to_string(&mut self.output).unwrap(),
            read_to_string(self.child.stderr.take().unwrap()).unwrap(),
        );
        assert!(self.child.wait().unwrap().success(), "{texts:?}");
        texts
    }

    /// What follows `words` in the first line of the log that has them.
    pub fn logged(&mut self, words: &str) -> String {
        let mut lines = BufReader::with_capacity(1, self.child.stderr.as_mut().unwrap()).lines();
        lines.find_map(|line| Some(line.unwrap().split_once(words)?.1.to_owned())).unwrap()
    }

    pub fn line(&mut self) -> String {
        (&mut self.output).lines().next().unwrap().unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub fn run(arguments: &str, input: &[u8]) -> Output {
    let mut child = tickwire(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        // The command may rightly stop reading.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

/// Runs the command from a shell that has first run `limits`.
pub fn run_limited(limits: &str, arguments: &str) -> Output {
    let script = format!("{limits}; exec {} {arguments}", env!("CARGO_BIN_EXE_tickwire"));
    Command::new("sh").args(["-c", &script]).output().unwrap()
}

#[track_caller]
pub fn succeed(arguments: &str, input: &[u8]) -> Vec<u8> {
    let output = run(arguments, input);
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[track_caller]
pub fn fail(arguments: &str, input: &[u8], status: i32, message: &str) -> Vec<u8> {
    let output = run(arguments, input);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(status) && errors.contains(message),
        "{arguments}: {}: {errors}",
        output.status
    );
    output.stdout
}

/// The exit status of `load` or `report`, and its JSON.
pub fn outcome(arguments: &str) -> (Option<i32>, serde_json::Value) {
    let output = run(&format!("{arguments} --json"), b"");
    let errors = String::from_utf8_lossy(&output.stderr);
    (output.status.code(), serde_json::from_slice(&output.stdout).expect(&errors))
}

pub fn in_parallel<T: Sync>(cases: &[T], test: impl Fn(&T) + Sync) {
    std::thread::scope(|scope| cases.iter().for_each(|case| _ = scope.spawn(|| test(case))));
}

/// The failures of a load test that a busy machine can cause, by pausing a process for a second.
const SLOWNESS: [&str; 3] = ["no answer came for", "the server did not send", "of the offered load was sent"];

/// Runs `load` or `report` with `--json`, and checks that it failed for no reason but a slow machine.
#[track_caller]
pub fn json_report(arguments: &str) -> serde_json::Value {
    let output = run(&format!("{arguments} --json"), b"");
    let errors = String::from_utf8_lossy(&output.stderr);
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).expect(&errors);
    if !output.status.success() {
        let failures = report["failures"].as_array().unwrap().iter().map(|failure| failure.as_str().unwrap());
        let mut faults =
            failures.filter(|failure| !failure.starts_with("these are the results of")).peekable();
        let is_slowness = |fault: &str| SLOWNESS.iter().any(|words| fault.contains(words));
        assert!(faults.peek().is_some() && faults.all(is_slowness), "{arguments}: {errors}");
    }
    report
}

/// Runs `load`, and checks that nothing was dropped, repeated, reordered or damaged.
#[track_caller]
pub fn load(address: &str, arguments: &str) -> serde_json::Value {
    let report = json_report(&format!("load {address} {arguments}"));
    for fault in ["dropped_connections", "duplicated", "misordered", "corrupt"] {
        assert_eq!(report[fault], 0, "{arguments}: {report}");
    }
    report
}
