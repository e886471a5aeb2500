//! A stand-in for Agones' sidecar, which keeps to the rules in the SDK's documents.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

pub struct Sidecar {
    listener: TcpListener,
    pub is_up: bool,
    pub state: &'static str,
    /// The count and the capacity of `players`, if it is declared.
    pub counter: Option<[u64; 2]>,
    /// The method, path and body of each call, and the status of its answer.
    pub calls: Vec<(String, u16)>,
}

impl Sidecar {
    pub fn new(counter: Option<[u64; 2]>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { listener, is_up: true, state: "Ready", counter, calls: Vec::new() }
    }

    pub fn port(&self) -> u16 {
        self.listener.local_addr().unwrap().port()
    }

    pub fn count(&self, words: &str) -> usize {
        self.calls.iter().filter(|(call, _)| call.contains(words)).count()
    }

    #[track_caller]
    pub fn serve_until(&mut self, done: impl Fn(&Self) -> bool) {
        while !done(self) {
            assert!(self.calls.len() < 300, "{:?}", self.calls);
            self.serve_one();
        }
    }

    /// Serves this many more rounds of reports.
    pub fn serve_rounds(&mut self, rounds: usize) {
        let end = self.count("/health") + rounds;
        self.serve_until(|sidecar| sidecar.count("/health") == end || sidecar.count("/shutdown") > 0);
    }

    fn serve_one(&mut self) {
        let mut socket = BufReader::new(self.listener.accept().unwrap().0);
        let head: Vec<String> =
            (&mut socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert!(head.iter().any(|line| line == "Content-Type: application/json"));
        let len = head
            .iter()
            .find_map(|line| line.strip_prefix("Content-Length: "))
            .map_or(0, |len| len.parse().unwrap());
        let (request, mut body) = (head[0].trim_end_matches(" HTTP/1.1"), String::new());
        (&mut socket).take(len).read_to_string(&mut body).unwrap();
        let answer = self.answer(request, &body).filter(|_| self.is_up);
        let (status, text) = answer.map_or((500, r#"{"message":"no"}"#.to_owned()), |text| (200, text));
        let _ =
            write!(socket.get_mut(), "HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{text}", text.len());
        self.calls.push((format!("{request} {body}"), status));
    }

    fn answer(&mut self, request: &str, body: &str) -> Option<String> {
        if !request.ends_with("/v1beta1/counters/players") {
            return Some(format!(r#"{{"status":{{"state":"{}"}}}}"#, self.state));
        }
        let [count, capacity] = self.counter.as_mut()?;
        match body.split('"').collect::<Vec<_>>()[..] {
            [""] => {}
            [_, "count", _, value, _] => *count = value.parse().ok().filter(|value| *value <= *capacity)?,
            [_, "capacity", _, value, _] => *capacity = value.parse().ok()?,
            _ => return None,
        }
        Some(format!(r#"{{"name":"players","count":"{count}","capacity":"{capacity}"}}"#))
    }
}
