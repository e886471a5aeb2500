//! Reads a journey: its hello, its steps and its streams.

use std::ops::RangeInclusive;
use std::time::Duration;

use tickwire::settings::{parse_duration, parse_positive_duration, parse_size};
use tickwire::{Channel, Credentials, Mode};

use super::section::Section;
use crate::bot::check_operation_name;
use crate::error::Error;
use crate::limits::{MAX_STEP_DEPTH, MAX_STEPS, MAX_STREAMS, MAX_TIMEOUT};
use crate::scenario::journey::{
    Content, Instruction, Journey, OnFailure, Pacing, Reply, StreamSpec, Wait, Way,
};
use crate::scenario::payload::HEADER_LEN;
use crate::scenario::template::{Pattern, Template, VariableNames};
use crate::spelling::suggestion;
use crate::units::{in_range, number};

/// What a `[[journey]]` has, and a `[[group]]` that has one of its own.
pub const JOURNEY_KEYS: [&str; 4] = ["hello", "raw", "step", "stream"];
/// The keys of a step that mean nothing without `expect`.
const WAIT_KEYS: [&str; 6] = ["name", "reject", "replies", "bytes", "timeout", "on_failure"];
const STEP_KEYS: [&str; 8] = ["send", "mode", "channel", "expect", "step", "think", "repeat", "leave"];
const STREAM_KEYS: [&str; 12] = [
    "name",
    "mode",
    "channel",
    "size",
    "send",
    "rate",
    "in_flight",
    "count",
    "reply",
    "expect",
    "timeout",
    "after",
];

const TIMEOUT: Duration = Duration::from_secs(10);
/// A session waits this long at its end for a message that was lost.
const UNRELIABLE_TIMEOUT: Duration = Duration::from_secs(2);

/// A parser for one of these words, in any letter case.
fn word<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Result<T, String> {
    move |text| {
        let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
        let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
        found.map(|&(_, value)| value).ok_or_else(|| format!("expected one of {}", words()))
    }
}

fn flag(section: &Section, key: &str) -> Result<bool, Error> {
    Ok(section.get(key, word(&[("true", true), ("false", false)]))?.unwrap_or(false))
}

fn operation_name(text: &str) -> Result<String, String> {
    check_operation_name(text).map(|()| text.to_owned())
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    Some(parse_positive_duration(text)?)
        .filter(|&span| span <= MAX_TIMEOUT)
        .ok_or("it can be an hour at most")
}

fn think_time(text: &str) -> Result<RangeInclusive<Duration>, &'static str> {
    let (least, most) = text.split_once("..").unwrap_or((text, text));
    let time =
        |text: &str| parse_duration(text).map_err(|_| "expected a time with its unit, such as 2s or 1s..3s");
    Some(time(least)?..=time(most)?).filter(|range| !range.is_empty()).ok_or("put the shorter time first")
}

fn times(text: &str) -> Result<Option<u32>, String> {
    let is_forever = text.trim().eq_ignore_ascii_case("forever");
    if is_forever {
        Ok(None)
    } else {
        number(1, u32::MAX)(text).map(Some).map_err(|problem| problem + ", or forever")
    }
}

fn way(section: &Section) -> Result<Way, Error> {
    let mode: Option<Mode> = section.get("mode", |text| text.trim().replace('_', "-").parse())?;
    let channel = section.get("channel", number(0, 31))?.unwrap_or(0);
    Ok(Way { delivery: mode.unwrap_or(Mode::ReliableOrdered).on(channel), is_mode_explicit: mode.is_some() })
}

/// Refuses any of the `keys`, which mean nothing without `needed`.
fn require_for(section: &Section, needed: &str, keys: &[&str]) -> Result<(), Error> {
    match keys.iter().find(|key| section.has(key)).filter(|_| !section.has(needed)) {
        Some(key) => Err(section.error(section.offset, format_args!("`{key}` needs `{needed}` beside it"))),
        None => Ok(()),
    }
}

#[derive(Default)]
struct Reader {
    journey: Journey,
    variables: VariableNames,
    steps_read: usize,
}

impl Reader {
    fn wait(&mut self, section: &Section) -> Result<Option<Wait>, Error> {
        let reject = section.texts("reject", |text| {
            Pattern::parse(text, &mut self.variables.clone())
                .map(|pattern| (pattern, format!("rejected with `{text}`")))
        })?;
        let Some(expect) = section.text("expect", |text| Pattern::parse(text, &mut self.variables))? else {
            return Ok(None);
        };
        let choices =
            [("stop", OnFailure::Stop), ("continue", OnFailure::Continue), ("leave", OnFailure::Leave)];
        Ok(Some(Wait {
            name: section.get("name", operation_name)?.unwrap_or(format!("step {}", self.steps_read)),
            expect,
            reject,
            replies: section.get("replies", number(1, u32::MAX))?.unwrap_or(1),
            bytes: section.get("bytes", parse_size)?.unwrap_or(0),
            timeout: section.get("timeout", timeout)?.unwrap_or(TIMEOUT),
            on_failure: section.get("on_failure", word(&choices))?.unwrap_or(OnFailure::Stop),
        }))
    }

    fn step(&mut self, section: &Section, depth: usize) -> Result<(), Error> {
        let (start, wrong) =
            (self.journey.steps.len(), |problem: &str| Err(section.error(section.offset, problem)));
        self.steps_read += 1;
        if self.steps_read > MAX_STEPS || depth > MAX_STEP_DEPTH {
            return wrong(&format!(
                "a journey has at most {MAX_STEPS} steps, which lie at most {MAX_STEP_DEPTH} deep"
            ));
        }
        require_for(section, "expect", &WAIT_KEYS)?;
        require_for(section, "send", &["mode", "channel"])?;
        let (send, wait) =
            (section.text("send", |text| Template::parse(text, &self.variables))?, self.wait(section)?);
        if send.is_some() || wait.is_some() {
            self.journey.steps.push(Instruction::Exchange { way: way(section)?, send, wait });
        }
        self.steps(section, depth + 1)?;
        self.journey.steps.extend(section.get("think", think_time)?.map(Instruction::Think));
        let takes_time = |step: &Instruction| match step {
            Instruction::Exchange { wait, .. } => wait.is_some(),
            Instruction::Think(range) => !range.end().is_zero(),
            _ => false,
        };
        match section.get("repeat", times)? {
            Some(None) if !self.journey.steps[start..].iter().any(takes_time) => {
                return wrong("a step that repeats forever needs a `think` or an `expect`");
            }
            Some(times) if self.journey.steps.len() > start => {
                self.journey.steps.push(Instruction::Repeat { start, times })
            }
            _ => {}
        }
        self.journey.steps.extend(flag(section, "leave")?.then_some(Instruction::Leave));
        if self.journey.steps.len() == start {
            wrong("a step needs `send`, `expect`, `think`, `leave` or steps of its own")
        } else {
            Ok(())
        }
    }

    fn steps(&mut self, section: &Section, depth: usize) -> Result<(), Error> {
        for step in section.sections("step", &[&STEP_KEYS[..], &WAIT_KEYS].concat())? {
            if let Some(Instruction::Leave | Instruction::Repeat { times: None, .. }) =
                self.journey.steps.last()
            {
                return Err(step.error(
                    step.offset,
                    "no client gets here, since the step before leaves or repeats forever",
                ));
            }
            self.step(&step, depth)?;
        }
        Ok(())
    }

    fn reply(&mut self, section: &Section) -> Result<Reply, Error> {
        let Some(pattern) = section.text("expect", |text| Pattern::parse(text, &mut self.variables))? else {
            let generated = [("echo", &Reply::Echo), ("world", &Reply::World), ("none", &Reply::None)];
            let choices = if section.has("send") { &generated[2..] } else { &generated };
            return Ok(section.get("reply", word(choices))?.unwrap_or(choices[0].1).clone());
        };
        let is_latest = section.get("reply", word(&[("each", false), ("latest", true)]))?.unwrap_or(false);
        Ok(if is_latest { Reply::Latest(pattern) } else { Reply::Each(pattern) })
    }

    fn stream(&mut self, section: &Section) -> Result<StreamSpec, Error> {
        require_for(section, "send", &["expect"])?;
        let size = |text: &str| in_range(Some(parse_size(text)?), HEADER_LEN, Channel::MAX_MESSAGE_SIZE);
        let content = match section.text("send", |text| Template::parse(text, &self.variables))? {
            Some(template) => Content::Template(template),
            None => Content::Generated(section.get("size", size)?.unwrap_or(64)),
        };
        let reply = self.reply(section)?;
        let pacing = match (
            section.get("rate", number(0.001, 1e6))?,
            section.get("in_flight", number(1, 4096))?,
        ) {
            (Some(rate), None) if reply != Reply::World || rate == 30.0 => Pacing::Rate(rate),
            (None, Some(window)) if !matches!(reply, Reply::World | Reply::None) => Pacing::Window(window),
            _ => {
                let problem = "a stream needs either a `rate`, which is 30 for the world, or `in_flight` if it is answered";
                return Err(section.error(section.offset, problem));
            }
        };
        let steps: Vec<&str> = self.journey.waits().map(|wait| wait.name.as_str()).collect();
        let step = |name: &str| {
            let found =
                steps.iter().find(|step| step.eq_ignore_ascii_case(name)).map(|&step| step.to_owned());
            found.ok_or_else(|| format!("no step with a reply has this name; {}", suggestion(name, &steps)))
        };
        let (count, after) = (section.get("count", number(1, u32::MAX))?, section.get("after", step)?);
        let mut stream =
            StreamSpec { way: way(section)?, content, pacing, reply, count, operation: None, after };
        let unnamed = section.has("expect").then(|| format!("stream {}", self.journey.streams.len() + 1));
        let timeout = section.get("timeout", timeout)?.unwrap_or(if stream.is_unreliable() {
            UNRELIABLE_TIMEOUT
        } else {
            TIMEOUT
        });
        stream.operation = section.get("name", operation_name)?.or(unnamed).map(|name| (name, timeout));
        self.stream_problem(section, &stream)
            .map_or(Ok(stream), |problem| Err(section.error(section.offset, problem)))
    }

    /// Why a stream's keys do not go together, or it does not go with the others.
    fn stream_problem(&self, section: &Section, stream: &StreamSpec) -> Option<&'static str> {
        let template = if let Content::Template(template) = &stream.content { Some(template) } else { None };
        let (others, name) =
            (|| self.journey.streams.iter(), stream.operation.as_ref().map(|(name, _)| name));
        let is_generated = |stream: &StreamSpec| matches!(stream.content, Content::Generated(_));
        let shares_way = |other: &StreamSpec| {
            other.way.delivery == stream.way.delivery && (is_generated(other) || is_generated(stream))
        };
        let has_name = |other: &StreamSpec| other.operation.as_ref().map(|(name, _)| name) == name;
        let counts = |pattern: &Pattern| pattern.has_counter() && template.is_some_and(Template::has_counter);
        Some(match &stream.reply {
            _ if template.is_some() && section.has("size") => {
                "`send` gives the size; pad it with {zeros:100} or {random:100}"
            }
            _ if template.is_some_and(Template::has_variable) && stream.after.is_none() => {
                "a stream that sends a saved value needs `after`"
            }
            _ if others().any(shares_way) => {
                "another stream has this mode and channel; give this one its own `channel`"
            }
            _ if name.is_some()
                && (others().any(has_name) || self.journey.waits().any(|wait| Some(&wait.name) == name)) =>
            {
                "a step or another stream has this name"
            }
            _ if name.is_none() && section.has("timeout") => "`timeout` needs `name` or `expect` beside it",
            Reply::World if others().any(|other| other.reply == Reply::World) => {
                "a group has at most one `world` stream"
            }
            Reply::World | Reply::None if name.is_some() => {
                "only a stream that is echoed or has an `expect` can have a name"
            }
            Reply::Each(pattern) if !pattern.has_counter() && !stream.is_unreliable() => return None,
            Reply::Each(pattern) | Reply::Latest(pattern) if !counts(pattern) => {
                "put {counter} in both `send` and `expect`, to tell which message a reply answers"
            }
            _ => return None,
        })
    }
}

fn hello(text: &str) -> Result<Template, String> {
    let template = Template::parse(text, &VariableNames::default())?;
    let too_long = || format!("a hello has at most {} bytes", Credentials::MAX_HELLO);
    Some(template).filter(|template| template.least_len() <= Credentials::MAX_HELLO).ok_or_else(too_long)
}

/// The journey, and its hello.
pub fn journey(section: &Section) -> Result<(Journey, Option<Template>), Error> {
    let mut reader = Reader::default();
    reader.steps(section, 1)?;
    section.limit("stream", MAX_STREAMS)?;
    for section in section.sections("stream", &STREAM_KEYS)? {
        let stream = reader.stream(&section)?;
        reader.journey.streams.push(stream);
    }
    Ok((Journey { is_raw: flag(section, "raw")?, ..reader.journey }, section.text("hello", hello)?))
}
