//! Reads a scenario file. An error names its line.

use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use tickwire::sim::Link;
use tickwire::{Credentials, Mode, PublicKey, TokenClaims, TokenKey};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::bots::{Pace, Reply, Stream};
use super::{Scenario, idle_group};
use crate::group::Issuer;
use crate::schedule::Schedule;
use crate::{Error, Group, invalid, printable, units};

const TOKEN_LIFETIME: Duration = Duration::from_secs(30);
const MAX_CLIENTS: usize = 10_000_000;

#[derive(Clone)]
pub struct Tokens {
    pub key: TokenKey,
    pub server_key: PublicKey,
    pub user_data: String,
}

impl Tokens {
    pub fn issuer(&self, address: &str) -> Result<Rc<Issuer>, Error> {
        let (tokens, address) = (
            self.clone(),
            address
                .parse()
                .map_err(|_| invalid("with tokens, the server's address must be an IP address and a port"))?,
        );
        Ok(Rc::new(move |client| {
            let claims = TokenClaims::new(
                client as u64,
                address,
                tokens.server_key,
                SystemTime::now() + TOKEN_LIFETIME,
            );
            claims
                .user_data(tokens.user_data.as_bytes())
                .seal(&tokens.key)
                .map(Credentials::token)
                .map_err(invalid)
        }))
    }
}

/// A table of the file, whose keys are known to be allowed ones.
#[derive(Clone, Copy)]
struct Section<'a> {
    path: &'a Path,
    text: &'a str,
    table: &'a DeTable<'a>,
    offset: usize,
}

fn error_at(path: &Path, text: &str, offset: usize, problem: impl Display) -> Error {
    let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    invalid(printable(&format!("{}:{line}: {problem}", path.display())))
}

fn normalise(key: &str) -> String {
    key.to_ascii_lowercase().replace('-', "_")
}

impl<'a> Section<'a> {
    fn error(&self, offset: usize, problem: impl Display) -> Error {
        error_at(self.path, self.text, offset, problem)
    }

    fn allowing(self, keys: &[&str]) -> Result<Self, Error> {
        let Some(key) = self.table.keys().find(|key| !keys.contains(&&*normalise(key.get_ref()))) else {
            return Ok(self);
        };
        let name = key.get_ref();
        let advice = match keys.iter().map(|known| (strsim::damerau_levenshtein(name, known), known)).min() {
            Some((..=2, known)) => format!("did you mean `{known}`?"),
            _ => format!("there are {}", keys.join(", ")),
        };
        Err(self.error(key.span().start, format_args!("there is no `{name}` here; {advice}")))
    }

    /// A key's value, or each of them if it has a list.
    fn values(&self, key: &str) -> &'a [Spanned<DeValue<'a>>] {
        match self
            .table
            .iter()
            .find(|(name, _)| normalise(name.get_ref()) == key)
            .map(|(_, value)| (value, value.get_ref()))
        {
            Some((_, DeValue::Array(items))) => items,
            Some((value, _)) => std::slice::from_ref(value),
            None => &[],
        }
    }

    fn list<T, E: Display>(&self, key: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>, Error> {
        let read = |value: &Spanned<DeValue>| {
            let text = value
                .get_ref()
                .as_str()
                .map_or_else(|| self.text[value.span()].replace('_', ""), str::to_owned);
            parse(&text)
                .map_err(|problem| self.error(value.span().start, format_args!("invalid `{key}`: {problem}")))
        };
        self.values(key).iter().map(read).collect()
    }

    fn get<T, E: Display>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Error> {
        match self.values(key) {
            [_, second, ..] => Err(self.error(second.span().start, format_args!("`{key}` takes one value"))),
            _ => Ok(self.list(key, parse)?.pop()),
        }
    }

    fn require<T, E: Display>(&self, key: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<T, Error> {
        self.get(key, parse)?.ok_or_else(|| self.error(self.offset, format_args!("`{key}` is missing")))
    }

    fn sections(&self, key: &str, keys: &[&str]) -> Result<Vec<Self>, Error> {
        let open = |value: &'a Spanned<DeValue<'a>>| match value.get_ref() {
            DeValue::Table(table) => Self { table, offset: value.span().start, ..*self }.allowing(keys),
            _ => Err(self.error(
                value.span().start,
                format_args!("`{key}` is a table with the keys {}", keys.join(", ")),
            )),
        };
        self.values(key).iter().map(open).collect()
    }
}

fn number<T: FromStr + PartialOrd + Display + Copy>(least: T, most: T) -> impl Fn(&str) -> Result<T, String> {
    move |text| {
        text.trim()
            .parse()
            .ok()
            .filter(|value| (least..=most).contains(value))
            .ok_or_else(|| format!("expected a number from {least} to {most}"))
    }
}

fn stream(section: &Section) -> Result<Stream, Error> {
    let reply = |text: &str| match &*text.trim().to_ascii_lowercase() {
        "echo" => Ok(Reply::Echo),
        "world" => Ok(Reply::World),
        "none" => Ok(Reply::None),
        _ => Err("expected echo, world or none"),
    };
    let reply = section.get("reply", reply)?.unwrap_or(Reply::Echo);
    let pace =
        match (section.get("rate", number(0.001, 1e6))?, section.get("in_flight", number(1, 4096))?) {
            (Some(rate), None) if reply != Reply::World || rate == 30.0 => Pace::Rate(rate),
            (None, Some(window)) if reply == Reply::Echo => Pace::Window(window),
            _ => return Err(section.error(
                section.offset,
                "a stream needs either a `rate`, which is 30 for the world, or `in_flight` if it is echoed",
            )),
        };
    let mode = section.get("mode", |text| text.trim().replace('_', "-").parse())?;
    let delivery =
        mode.unwrap_or(Mode::ReliableOrdered).on(section.get("channel", number(0, 31))?.unwrap_or(0));
    let size = section.get("size", number(super::HEADER, tickwire::Channel::MAX_MESSAGE_SIZE))?.unwrap_or(64);
    Ok(Stream {
        delivery,
        has_own_mode: mode.is_some(),
        size,
        pace,
        reply,
        count: section.get("count", number(1, u32::MAX))?,
    })
}

fn link(section: &Section) -> Result<Link, Error> {
    let span = |key: &str| section.get(key, units::duration);
    let share = |key: &str| section.get(key, units::share).map(Option::unwrap_or_default);
    let link = Link::default()
        .delay(span("delay")?.unwrap_or_default())
        .jitter(span("jitter")?.unwrap_or_default())
        .reordering(share("reorder")?, Duration::from_millis(20))
        .duplication(share("duplicate")?)
        .bandwidth(
            section.get("bandwidth", units::bit_rate)?.unwrap_or(0),
            span("buffer")?.unwrap_or(Duration::from_millis(100)),
        );
    Ok(match section.get("burst", number(1.0, 1e4))? {
        Some(length) => link.burst_loss(share("loss")?, length),
        None => link.loss(share("loss")?),
    })
}

fn tokens(section: &Section) -> Result<Tokens, Error> {
    let read_key = |file: &str| {
        let text = tickwire::settings::read_text(&section.path.parent().unwrap_or(Path::new("")).join(file));
        text.map_err(|problem| problem.to_string())?
            .parse::<TokenKey>()
            .map_err(|problem| problem.to_string())
    };
    let user_data = section.get("user_data", String::from_str)?.unwrap_or_default();
    Ok(Tokens {
        key: section.require("key", read_key)?,
        server_key: section.require("server_key", str::parse)?,
        user_data,
    })
}

fn group(section: &Section, place: usize) -> Result<(Group, Vec<Stream>), Error> {
    let mut group =
        idle_group(&section.get("name", String::from_str)?.unwrap_or(format!("group {}", place + 1)));
    group.share = section.get("share", number(0, 1_000_000))?.unwrap_or(1);
    group.session = section.get("session", units::positive_duration)?;
    let links = section.sections(
        "link",
        &["delay", "jitter", "loss", "burst", "reorder", "duplicate", "bandwidth", "buffer"],
    )?;
    group.link = links.last().map(link).transpose()?;
    let mut streams: Vec<Stream> = Vec::new();
    for section in
        section.sections("stream", &["mode", "channel", "size", "rate", "in_flight", "count", "reply"])?
    {
        let stream = stream(&section)?;
        if streams.iter().any(|other| other.delivery == stream.delivery) {
            return Err(section.error(
                section.offset,
                "another stream has this mode and channel; give this one its own `channel`",
            ));
        }
        streams.push(stream);
    }
    Ok((group, streams))
}

pub fn parse(path: &Path, text: &str) -> Result<Scenario, Error> {
    let table = DeTable::parse(text)
        .map_err(|error| error_at(path, text, error.span().map_or(0, |span| span.start), error.message()))?;
    let top = Section { path, text, table: table.get_ref(), offset: 0 }.allowing(&[
        "name",
        "clients",
        "thresholds",
        "stage",
        "group",
    ])?;
    let stage = |section: &Section| {
        Ok((
            section.require("duration", units::duration)?,
            section.require("clients", number(0, MAX_CLIENTS))?,
        ))
    };
    let stages = top
        .sections("stage", &["duration", "clients"])?
        .iter()
        .map(stage)
        .collect::<Result<Vec<_>, Error>>()?;
    let mut scenario = Scenario {
        name: top
            .get("name", String::from_str)?
            .unwrap_or(path.file_stem().unwrap_or_default().display().to_string()),
        schedule: Schedule { initial: top.get("clients", number(0, MAX_CLIENTS))?.unwrap_or(0), stages },
        thresholds: top.list("thresholds", str::parse)?,
        groups: Vec::new(),
        tokens: Vec::new(),
    };
    for (place, section) in
        top.sections("group", &["name", "share", "session", "link", "token", "stream"])?.iter().enumerate()
    {
        let (group, streams) = group(section, place)?;
        if scenario.groups.iter().any(|other| other.0.name == group.name) {
            return Err(section.error(section.offset, "another group has this name"));
        }
        scenario.groups.push((group, streams));
        scenario.tokens.push(
            section.sections("token", &["key", "server_key", "user_data"])?.last().map(tokens).transpose()?,
        );
    }
    if scenario.groups.is_empty() || scenario.schedule.stages.is_empty() {
        return Err(top.error(0, "a scenario needs at least one [[stage]] and one [[group]]"));
    }
    Ok(scenario)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = include_str!("../../scenarios/launch-day.toml");

    #[test]
    fn the_example_is_read_whatever_the_case_of_its_modes() {
        let scenario =
            parse(Path::new("x.toml"), &EXAMPLE.replace("reliable-ordered", "Reliable_Ordered")).unwrap();
        assert_eq!((scenario.schedule.peak(), scenario.schedule.duration().as_secs()), (1000, 30));
        assert!(
            scenario.groups[0].1[1].delivery == Mode::ReliableOrdered.on(1)
                && scenario.groups[1].0.link.is_some()
        );
    }

    #[test]
    fn an_error_names_its_line_and_the_fix() {
        let cases = [
            ("session =", "sesion =", "did you mean `session`?"),
            ("\"3%\"", "3", "5% or 0.05"),
            ("\"10s\"", "10", "500ms"),
            ("\"unreliable\"", "\"lossy\"", "expected unreliable,"),
        ];
        for (right, wrong, advice) in cases {
            let line = 1 + EXAMPLE.lines().position(|line| line.contains(right)).unwrap();
            let error =
                parse(Path::new("x.toml"), &EXAMPLE.replacen(right, wrong, 1)).err().unwrap().to_string();
            assert!(error.starts_with(&format!("x.toml:{line}: ")) && error.contains(advice), "{error}");
        }
    }
}
