//! Reads a scenario file.

mod journey;
mod section;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

use journey::{JOURNEY_KEYS, journey};
use section::{Section, error_at};
use tickwire::TokenKey;
use tickwire::settings::{parse_duration, parse_positive_duration, read_text};
use tickwire::sim::Link;
use toml::de::DeTable;

use super::definition::{Scenario, idle_group};
use super::journey::Journey;
use super::template::{Template, Values};
use crate::bot::NewClient;
use crate::error::{Error, invalid};
use crate::group::Group;
use crate::limits::{MAX_CLIENTS, MAX_GROUPS, MAX_STAGES, MAX_STREAM_BYTES, MAX_THRESHOLDS};
use crate::link::LinkBuilder;
use crate::login::{Login, Tokens};
use crate::schedule::Schedule;
use crate::spelling::suggestion;
use crate::units::number;

/// A `[[journey]]`: its name, and the journey with its hello.
type NamedJourney = (String, (Journey, Option<Template>));

impl Scenario {
    /// Reads the text of a TOML file, as if it were at `path`.
    pub fn from_toml(path: impl AsRef<Path>, text: &str) -> Result<Self, Error> {
        parse(path.as_ref(), text)
    }

    /// Reads a TOML file. Paths in it are relative to its folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        parse(path.as_ref(), &read_text(path.as_ref()).map_err(invalid)?)
    }
}

fn link_keys(extra: &str) -> Vec<&str> {
    [&LinkBuilder::OPTIONS[..], &[extra]].concat()
}

fn set_link_options(builder: &mut LinkBuilder, section: &Section) -> Result<(), Error> {
    LinkBuilder::OPTIONS
        .into_iter()
        .try_for_each(|option| section.get(option, |value| builder.set(option, value)).map(drop))
}

/// Adds the traces' files to `files`.
fn link(section: &Section, files: &mut Vec<PathBuf>) -> Result<(Link, Link), Error> {
    let mut builder = LinkBuilder::in_folder(section.folder());
    set_link_options(&mut builder, section)?;
    for change in section.sections("then", &link_keys("at"))? {
        let at = change.require("at", parse_duration)?;
        builder.then(at).map_err(|problem| change.error(change.offset, problem))?;
        set_link_options(&mut builder, &change)?;
    }
    files.extend_from_slice(builder.traces_read());
    builder.build_each_way().map_err(|problem| section.error(section.offset, problem))
}

/// Adds the key's file to `files`.
fn tokens(section: &Section, files: &mut Vec<PathBuf>) -> Result<Tokens, Error> {
    let read_key = |file: &str| {
        let path = section.folder().join(file);
        let text = read_text(&path).map_err(|problem| problem.to_string())?;
        text.parse::<TokenKey>().map(|key| (key, path)).map_err(|problem| problem.to_string())
    };
    let (key, path) = section.require("key", read_key)?;
    files.push(path);
    Ok(Tokens {
        key,
        server_keys: Some(section.list("server_key", str::parse)?)
            .filter(|keys| !keys.is_empty())
            .ok_or_else(|| section.error(section.offset, "`server_key` is missing"))?,
        user_data: section.get("user_data", String::from_str)?.unwrap_or_default(),
    })
}

fn named_journeys(top: &Section) -> Result<Vec<NamedJourney>, Error> {
    let mut journeys: Vec<NamedJourney> = Vec::new();
    for section in top.sections("journey", &[&["name"][..], &JOURNEY_KEYS].concat())? {
        let name = section.require("name", String::from_str)?;
        if journeys.iter().any(|(other, _)| other.eq_ignore_ascii_case(&name)) {
            return Err(section.error(section.offset, "another journey has this name"));
        }
        journeys.push((name, journey(&section)?));
    }
    Ok(journeys)
}

/// The journey that a group names, or else its own.
fn journey_of(section: &Section, journeys: &[NamedJourney]) -> Result<(Journey, Option<Template>), Error> {
    let find = |name: &str| {
        let known: Vec<&str> = journeys.iter().map(|(known, _)| known.as_str()).collect();
        let index = known.iter().position(|known| known.eq_ignore_ascii_case(name));
        index.ok_or_else(|| format!("no journey has this name; {}", suggestion(name, &known)))
    };
    match (section.get("journey", find)?, JOURNEY_KEYS.iter().find(|key| section.has(key))) {
        (None, _) => journey(section),
        (Some(index), None) => Ok(journeys[index].1.clone()),
        (Some(_), Some(key)) => Err(section
            .error(section.offset, format_args!("a group that names a `journey` has no `{key}` of its own"))),
    }
}

fn group(
    section: &Section,
    index: usize,
    hello: Option<Template>,
    files: &mut Vec<PathBuf>,
) -> Result<Group, Error> {
    let mut group =
        idle_group(&section.get("name", String::from_str)?.unwrap_or(format!("group {}", index + 1)));
    group.share = section.get("share", number(0, 1_000_000))?.unwrap_or(1);
    group.session = section.get("session", parse_positive_duration)?;
    if let Some(table) = section.section("link", &link_keys("then"))? {
        (group.links, group.link_description) = (Some(link(&table, files)?.into()), Some(table.describe()));
    }
    if let Some(table) = section.section("token", &["key", "server_key", "user_data"])? {
        group.login = Some(Login::Tokens(tokens(&table, files)?));
    }
    if let Some(template) = hello {
        group.make_hello = Some(Rc::new(move |client: NewClient| {
            let mut hello = Vec::new();
            // Another seed than its bot's, or its first message would repeat the hello's random bytes.
            template.write(&mut Values::new(client.number, !client.seed), client.dials, &mut hello);
            hello
        }));
    }
    Ok(group)
}

fn groups(top: &Section, files: &mut Vec<PathBuf>) -> Result<Vec<(Group, Option<Journey>)>, Error> {
    let (journeys, mut groups) = (named_journeys(top)?, Vec::new());
    let (mut names, mut unused, mut stream_bytes) =
        (HashSet::new(), journeys.iter().collect::<Vec<_>>(), 0usize);
    let keys = [&["name", "share", "session", "link", "token", "journey"][..], &JOURNEY_KEYS].concat();
    for (index, section) in top.sections("group", &keys)?.iter().enumerate() {
        let ((journey, hello), named) =
            (journey_of(section, &journeys)?, section.get("journey", String::from_str)?);
        unused.retain(|(name, _)| named.as_ref().is_none_or(|named| !named.eq_ignore_ascii_case(name)));
        let group = group(section, index, hello, files)?;
        stream_bytes =
            journey.streams.iter().map(|stream| stream.size()).fold(stream_bytes, usize::saturating_add);
        if !names.insert(group.name.clone()) {
            return Err(section.error(section.offset, "another group has this name"));
        } else if stream_bytes > MAX_STREAM_BYTES {
            let problem =
                format_args!("the sizes of all streams add up to over {} MiB", MAX_STREAM_BYTES >> 20);
            return Err(section.error(section.offset, problem));
        }
        groups.push((group, Some(journey)));
    }
    // A group that was meant to take it would sit idle, and the test would pass.
    match unused.first() {
        Some((name, _)) => {
            Err(top.error(0, format_args!("no group takes the journey; give one `journey = {name:?}`")))
        }
        None => Ok(groups),
    }
}

fn parse(path: &Path, text: &str) -> Result<Scenario, Error> {
    let table = DeTable::parse(text)
        .map_err(|error| error_at(path, text, error.span().map_or(0, |span| span.start), error.message()))?;
    let keys = ["name", "clients", "thresholds", "stage", "group", "journey"];
    let top = Section { path, text, table: table.get_ref(), offset: 0 }.allowing(&keys)?;
    let limits = [
        ("stage", MAX_STAGES),
        ("group", MAX_GROUPS),
        ("journey", MAX_GROUPS),
        ("thresholds", MAX_THRESHOLDS),
    ];
    limits.into_iter().try_for_each(|(key, limit)| top.limit(key, limit))?;
    let stage = |section: &Section| {
        Ok((
            section.require("duration", parse_duration)?,
            section.require("clients", number(0, MAX_CLIENTS))?,
        ))
    };
    let stages = top
        .sections("stage", &["duration", "clients"])?
        .iter()
        .map(stage)
        .collect::<Result<Vec<_>, Error>>()?;
    let mut files = vec![path.to_owned()];
    let scenario = Scenario {
        name: top
            .get("name", String::from_str)?
            .unwrap_or(path.file_stem().unwrap_or_default().display().to_string()),
        schedule: Schedule { initial: top.get("clients", number(0, MAX_CLIENTS))?.unwrap_or(0), stages },
        thresholds: top.list("thresholds", str::parse)?,
        groups: groups(&top, &mut files)?,
        files,
    };
    if scenario.groups.is_empty() || scenario.schedule.stages.is_empty() {
        return Err(top.error(0, "a scenario needs at least one [[stage]] and one [[group]]"));
    }
    Ok(scenario)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = include_str!("../../../scenarios/launch-day.toml");

    #[test]
    fn the_example_is_read_whatever_the_case_of_its_modes() {
        let scenario =
            parse(Path::new("x.toml"), &EXAMPLE.replace("reliable-ordered", "Reliable_Ordered")).unwrap();
        assert_eq!((scenario.schedule.peak(), scenario.schedule.duration().as_secs()), (1000, 30));
        assert!(
            scenario.groups[0].1.as_ref().unwrap().streams[1].way.delivery
                == tickwire::Mode::ReliableOrdered.on(1)
                && scenario.groups[1].0.links.is_some()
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
