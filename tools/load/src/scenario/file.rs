//! Reads a scenario file.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use tickwire::settings::{parse_duration, parse_positive_duration, parse_size, read_text};
use tickwire::sim::Link;
use tickwire::{Channel, Mode, TokenKey};
use toml::de::DeTable;

use super::bot::{Pacing, Reply, StreamSpec};
use super::definition::{Scenario, idle_group};
use super::payload::HEADER_LEN;
use super::section::{Section, error_at};
use super::tokens::Tokens;
use crate::error::{Error, invalid};
use crate::group::Group;
use crate::limits::{MAX_CLIENTS, MAX_GROUPS, MAX_STAGES, MAX_STREAM_BYTES, MAX_THRESHOLDS};
use crate::link::LinkBuilder;
use crate::schedule::Schedule;
use crate::units::{in_range, number};

impl Scenario {
    /// Reads a TOML file. Paths in it are relative to its folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        parse(path.as_ref(), &read_text(path.as_ref()).map_err(invalid)?)
    }
}

fn size(text: &str) -> Result<usize, String> {
    in_range(Some(parse_size(text)?), HEADER_LEN, Channel::MAX_MESSAGE_SIZE)
}

fn stream(section: &Section) -> Result<StreamSpec, Error> {
    let reply = |text: &str| match &*text.trim().to_ascii_lowercase() {
        "echo" => Ok(Reply::Echo),
        "world" => Ok(Reply::World),
        "none" => Ok(Reply::None),
        _ => Err("expected echo, world or none"),
    };
    let reply = section.get("reply", reply)?.unwrap_or(Reply::Echo);
    let pacing =
        match (section.get("rate", number(0.001, 1e6))?, section.get("in_flight", number(1, 4096))?) {
            (Some(rate), None) if reply != Reply::World || rate == 30.0 => Pacing::Rate(rate),
            (None, Some(window)) if reply == Reply::Echo => Pacing::Window(window),
            _ => return Err(section.error(
                section.offset,
                "a stream needs either a `rate`, which is 30 for the world, or `in_flight` if it is echoed",
            )),
        };
    let mode = section.get("mode", |text| text.trim().replace('_', "-").parse())?;
    let delivery =
        mode.unwrap_or(Mode::ReliableOrdered).on(section.get("channel", number(0, 31))?.unwrap_or(0));
    let size = section.get("size", size)?.unwrap_or(64);
    Ok(StreamSpec {
        delivery,
        is_mode_explicit: mode.is_some(),
        size,
        pacing,
        reply,
        count: section.get("count", number(1, u32::MAX))?,
    })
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
        server_key: section.require("server_key", str::parse)?,
        user_data: section.get("user_data", String::from_str)?.unwrap_or_default(),
    })
}

fn group(
    section: &Section,
    index: usize,
    files: &mut Vec<PathBuf>,
) -> Result<(Group, Vec<StreamSpec>), Error> {
    let mut group =
        idle_group(&section.get("name", String::from_str)?.unwrap_or(format!("group {}", index + 1)));
    group.share = section.get("share", number(0, 1_000_000))?.unwrap_or(1);
    group.session = section.get("session", parse_positive_duration)?;
    let table = section.section("link", &link_keys("then"))?;
    group.link = table.map(|table| link(&table, files)).transpose()?;
    let mut streams: Vec<StreamSpec> = Vec::new();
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
        if stream.reply == Reply::World && streams.iter().any(|other| other.reply == Reply::World) {
            return Err(section.error(section.offset, "a group has at most one `world` stream"));
        }
        streams.push(stream);
    }
    Ok((group, streams))
}

fn parse(path: &Path, text: &str) -> Result<Scenario, Error> {
    let table = DeTable::parse(text)
        .map_err(|error| error_at(path, text, error.span().map_or(0, |span| span.start), error.message()))?;
    let top = Section { path, text, table: table.get_ref(), offset: 0 }.allowing(&[
        "name",
        "clients",
        "thresholds",
        "stage",
        "group",
    ])?;
    for (key, limit) in [("stage", MAX_STAGES), ("group", MAX_GROUPS), ("thresholds", MAX_THRESHOLDS)] {
        top.limit(key, limit)?;
    }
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
    let mut scenario = Scenario {
        name: top
            .get("name", String::from_str)?
            .unwrap_or(path.file_stem().unwrap_or_default().display().to_string()),
        schedule: Schedule { initial: top.get("clients", number(0, MAX_CLIENTS))?.unwrap_or(0), stages },
        thresholds: top.list("thresholds", str::parse)?,
        groups: Vec::new(),
        tokens: Vec::new(),
        files: vec![path.to_owned()],
    };
    let (mut names, mut stream_bytes) = (HashSet::new(), 0);
    for (index, section) in
        top.sections("group", &["name", "share", "session", "link", "token", "stream"])?.iter().enumerate()
    {
        let (group, streams) = group(section, index, &mut scenario.files)?;
        stream_bytes += streams.iter().map(|stream| stream.size).sum::<usize>();
        if !names.insert(group.name.clone()) {
            return Err(section.error(section.offset, "another group has this name"));
        } else if stream_bytes > MAX_STREAM_BYTES {
            let problem =
                format_args!("the sizes of all streams add up to over {} MiB", MAX_STREAM_BYTES >> 20);
            return Err(section.error(section.offset, problem));
        }
        scenario.groups.push((group, streams));
        let table = section.section("token", &["key", "server_key", "user_data"])?;
        scenario.tokens.push(table.map(|table| tokens(&table, &mut scenario.files)).transpose()?);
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
