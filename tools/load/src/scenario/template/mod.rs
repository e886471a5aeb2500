//! The messages of a journey: text with fields in braces, which is filled in to send and matched to receive.

mod number;
mod parse;

use std::ops::Range;

use fastrand::Rng;
pub use number::Digits;
use number::Format;
pub use parse::VariableNames;

use crate::limits::MAX_VARIABLE_LEN;

#[derive(Debug, Clone, PartialEq)]
enum Field {
    Bytes(Vec<u8>),
    Zeros(usize),
    Client(Format),
    Counter(Format),
    /// A value that a reply has saved.
    Variable(usize),
    /// These two are only sent.
    RandomBytes(usize),
    RandomNumber(i64, i64, Format),
    /// This one is only matched: so many bytes, or all up to the next fixed ones. It may save them.
    Any {
        len: Option<usize>,
        variable: Option<usize>,
    },
}

/// What a client's fields stand for.
pub struct Values {
    pub client: usize,
    pub rng: Rng,
    variables: Vec<Vec<u8>>,
}

impl Values {
    pub fn new(client: usize, seed: u64) -> Self {
        Self { client, rng: Rng::with_seed(seed), variables: Vec::new() }
    }

    /// Empty if no reply has saved it.
    fn variable(&self, index: usize) -> &[u8] {
        self.variables.get(index).map_or(&[], Vec::as_slice)
    }

    /// Keeps what a match of `message` has saved.
    pub fn save(&mut self, found: &Match, message: &[u8]) {
        for (index, range) in &found.saved {
            self.variables.resize(self.variables.len().max(index + 1), Vec::new());
            message[range.clone()].clone_into(&mut self.variables[*index]);
        }
    }
}

/// A message to send.
#[derive(Debug, Clone, PartialEq)]
pub struct Template(Vec<Field>);

impl Template {
    /// Appends the message to `buffer`.
    pub fn write(&self, values: &mut Values, counter: u32, buffer: &mut Vec<u8>) {
        for field in &self.0 {
            let start = buffer.len();
            match *field {
                Field::Bytes(ref bytes) => buffer.extend(bytes),
                Field::Zeros(len) => buffer.resize(start + len, 0),
                Field::Client(format) => format.write(values.client as i128, buffer),
                Field::Counter(format) => format.write(counter.into(), buffer),
                Field::Variable(index) => buffer.extend(values.variable(index)),
                Field::RandomBytes(len) => {
                    buffer.resize(start + len, 0);
                    values.rng.fill(&mut buffer[start..]);
                }
                Field::RandomNumber(least, most, format) => {
                    format.write(values.rng.i64(least..=most).into(), buffer)
                }
                Field::Any { .. } => {}
            }
        }
    }

    /// Its size, with one digit for each number in text and nothing for what replies save.
    pub fn least_len(&self) -> usize {
        let len = |field: &Field| match *field {
            Field::Bytes(ref bytes) => bytes.len(),
            Field::Zeros(len) | Field::RandomBytes(len) => len,
            Field::Client(format) | Field::Counter(format) | Field::RandomNumber(_, _, format) => {
                format.least_len()
            }
            Field::Variable(_) | Field::Any { .. } => 0,
        };
        self.0.iter().map(len).fold(0, usize::saturating_add)
    }

    pub fn has_counter(&self) -> bool {
        self.0.iter().any(|field| matches!(field, Field::Counter(_)))
    }

    pub fn has_variable(&self) -> bool {
        self.0.iter().any(|field| matches!(field, Field::Variable(_)))
    }
}

/// What a message must begin with.
#[derive(Debug, Clone, PartialEq)]
pub struct Pattern(Template);

/// What a [`Pattern`] has found in a message.
#[derive(Debug, Default)]
pub struct Match {
    pub counter: Option<Digits>,
    saved: Vec<(usize, Range<usize>)>,
}

impl Pattern {
    pub fn has_counter(&self) -> bool {
        self.0.has_counter()
    }

    pub fn matches(&self, message: &[u8], values: &Values) -> Option<Match> {
        let (fields, mut found, mut at) = (&self.0.0, Match::default(), 0);
        for (index, field) in fields.iter().enumerate() {
            let rest = &message[at..];
            let exactly = |bytes: &[u8]| rest.starts_with(bytes).then_some(bytes.len());
            at += match *field {
                Field::Bytes(ref bytes) => exactly(bytes)?,
                Field::Variable(index) => exactly(values.variable(index))?,
                Field::Zeros(len) => rest.get(..len)?.iter().all(|&byte| byte == 0).then_some(len)?,
                Field::Client(format) => {
                    format.read(rest).filter(|(digits, _)| digits.are_of(values.client as u64))?.1
                }
                Field::Counter(format) => {
                    format.read(rest).inspect(|&(digits, _)| found.counter = Some(digits))?.1
                }
                Field::Any { len, variable } => {
                    let len = len
                        .or_else(|| len_before(fields.get(index + 1), rest))
                        .filter(|&len| len <= rest.len())?;
                    found.saved.extend(variable.map(|variable| (variable, at..at + len)));
                    (variable.is_none() || len <= MAX_VARIABLE_LEN).then_some(len)?
                }
                Field::RandomBytes(_) | Field::RandomNumber(..) => return None,
            };
        }
        Some(found)
    }
}

/// How much of `rest` comes before the `next` field's bytes, or all of it if no field follows.
fn len_before(next: Option<&Field>, rest: &[u8]) -> Option<usize> {
    match next {
        Some(Field::Bytes(bytes)) => rest.windows(bytes.len()).position(|window| window == bytes),
        _ => Some(rest.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(text: &str, names: &VariableNames, values: &mut Values) -> Vec<u8> {
        let mut buffer = Vec::new();
        Template::parse(text, names).unwrap().write(values, 258, &mut buffer);
        buffer
    }

    #[test]
    fn every_field_is_written_in_its_format() {
        let cases: [(&str, &[u8]); 8] = [
            ("é{{{client}}}-{ Counter }", "é{300}-258".as_bytes()),
            ("{client:u8}{client:u16}{counter:U32BE}", &[44, 44, 1, 0, 0, 1, 2]),
            ("{0x10:u8}{-2:i16be}{1:u24}", &[16, 255, 254, 1, 0, 0]),
            ("{18446744073709551615:u64le}", &[255; 8]),
            ("{1.5:f32be}{client:f32be}", &[0x3F, 0xC0, 0, 0, 0x43, 0x96, 0, 0]),
            ("{hex:01 fF}{zeros:2}", &[1, 255, 0, 0]),
            ("{-7..-7}{9..9:u8}", b"-7\x09"),
            ("", b""),
        ];
        for (text, bytes) in cases {
            assert_eq!(written(text, &VariableNames::default(), &mut Values::new(300, 1)), bytes, "{text}");
        }
    }

    #[test]
    fn random_fields_follow_from_the_seed_and_differ_each_time() {
        let twice = |seed| {
            let mut values = Values::new(0, seed);
            [(); 2].map(|()| written("{random:1kB}{0..999999}", &VariableNames::default(), &mut values))
        };
        assert!(twice(1) == twice(1) && twice(1) != twice(2) && twice(1)[0] != twice(1)[1]);
        assert!((1001..=1006).contains(&twice(1)[0].len()));
    }

    #[test]
    fn a_pattern_matches_the_start_of_a_message() {
        let cases: [(&str, &[u8], bool); 10] = [
            ("ok {client}", b"ok 1 and more", true),
            ("ok {client}", b"ok 12", false),
            ("ok {client}", b"ok ", false),
            ("{2:u8}{any:2}{client:u16be}", &[2, 9, 9, 0, 1], true),
            ("{2:u8}{any:2}", &[2, 9], false),
            ("{any}\"type\":\"ok\"", br#"{"id":3,"type":"ok"}"#, true),
            ("{any}!", b"no", false),
            ("{zeros:2}", &[0, 1], false),
            ("{counter}", b"99999999999999999999999", false),
            ("", b"anything", true),
        ];
        for (text, message, is_match) in cases {
            let pattern = Pattern::parse(text, &mut VariableNames::default()).unwrap();
            assert_eq!(pattern.matches(message, &Values::new(1, 1)).is_some(), is_match, "{text}");
        }
    }

    #[test]
    fn what_a_reply_saves_is_sent_and_matched_later() {
        let (mut names, mut values, reply) =
            (VariableNames::default(), Values::new(0, 1), b"\x02abcdkey;rest");
        let pattern = Pattern::parse("{counter:u8}{save:id:4}{save:Key};", &mut names).unwrap();
        let found = pattern.matches(reply, &values).unwrap();
        assert!(found.counter.is_some_and(|digits| digits.are_of(258) && !digits.are_of(3)));
        values.save(&found, reply);
        assert_eq!(written("{key}/{id}", &names, &mut values), b"key/abcd");
        let again = Pattern::parse("{id}", &mut names).unwrap();
        assert!(again.matches(b"abcd", &values).is_some() && again.matches(b"abce", &values).is_none());
    }

    #[test]
    fn a_wrong_field_is_refused_with_the_fix() {
        let names = &mut VariableNames::default();
        let to_send = [
            ("{clinet}", "did you mean `client`?"),
            ("{\"type\": 1}", "`{{`"),
            ("{client", "`{{`"),
            ("a}b", "`}}`"),
            ("{256:u8}", "does not fit"),
            ("{-1:u8}", "does not fit"),
            ("{0..128:i8}", "does not fit"),
            ("{5..1}", "lower"),
            ("{1}", "u8"),
            ("{client:u7}", "u8"),
            ("{hex:123}", "pairs"),
            ("{random:1TB}", "from 0 to"),
            ("{any:2}", "only in a reply"),
        ];
        let errors = to_send.map(|(text, advice)| (Template::parse(text, names).unwrap_err(), advice));
        let to_match =
            [("{random:2}", "{any:"), ("{any}{client}", "fixed"), ("{save:client}", "another name")];
        let more = to_match.map(|(text, advice)| (Pattern::parse(text, names).unwrap_err(), advice));
        errors.iter().chain(&more).for_each(|(error, advice)| assert!(error.contains(advice), "{error}"));
    }
}
