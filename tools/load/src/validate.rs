//! Checks a test before it runs.

use std::collections::HashSet;

use crate::error::{Error, invalid};
use crate::group::Group;
use crate::limits::{
    MAX_CLIENTS, MAX_COHORTS, MAX_GENERATORS, MAX_GROUPS, MAX_OPERATIONS, MAX_RELAYED_CLIENTS, MAX_SERVERS,
    MAX_SHARDS, MAX_STAGES, MAX_THRESHOLDS,
};
use crate::load_test::LoadTest;
use crate::report::{Description, Report};

fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = HashSet::new();
    names.find(|&name| !seen.insert(name))
}

impl LoadTest {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        self.check_limits()?;
        self.check_division()?;
        self.check_misbehaving()?;
        let logins = self.groups.iter().filter_map(|group| group.login.as_ref());
        logins.chain([&self.login]).try_for_each(|login| login.check(self.servers.len()))?;
        self.check_names()
    }

    fn check_limits(&self) -> Result<(), Error> {
        let counts = [
            ("clients", self.schedule.peak().saturating_add(self.misbehaving_clients()), MAX_CLIENTS),
            ("generators", self.generators, MAX_GENERATORS),
            ("shards", self.shards, MAX_SHARDS),
            ("groups", self.groups.len(), MAX_GROUPS),
            ("servers", self.servers.len(), MAX_SERVERS),
            ("addresses of metrics", self.metrics.len(), MAX_SERVERS),
            (
                "pairs of a group and a server",
                self.groups.len().saturating_mul(self.servers.len()),
                MAX_COHORTS,
            ),
            ("stages", self.schedule.stages.len(), MAX_STAGES),
            ("thresholds", self.thresholds.len(), MAX_THRESHOLDS),
        ];
        let excess = counts.into_iter().find(|(_, count, limit)| count > limit);
        excess.map_or(Ok(()), |(what, count, limit)| {
            Err(invalid(format_args!("a test has at most {limit} {what}, not {count}")))
        })
    }

    fn check_division(&self) -> Result<(), Error> {
        let (index, generators, peak) = (self.generator, self.generators, self.schedule.peak());
        Err(if index >= generators {
            invalid(format_args!("generator {index} of {generators} does not exist; they count from 0"))
        } else if peak == 0 || self.schedule.duration().is_zero() {
            invalid("a test needs a stage with some length and some clients")
        } else if generators > peak {
            invalid(format_args!("there are more generators than clients: {generators} for {peak}"))
        } else if self.servers.len() > peak {
            invalid(format_args!("there are more servers than clients: {} for {peak}", self.servers.len()))
        } else if self.groups.iter().all(|group| group.share == 0) {
            invalid("a test needs a group with a share of the clients")
        } else if let Some(Group { name, .. }) = self.empty_group() {
            invalid(format_args!(
                "`{name}` gets none of the {peak} client(s); add clients, or raise its share"
            ))
        } else if let Some(address) = repeated(self.servers.iter()).or(repeated(self.metrics.iter())) {
            invalid(format_args!("{address} is given twice"))
        } else {
            return Ok(());
        })
    }

    fn check_misbehaving(&self) -> Result<(), Error> {
        let limit = MAX_RELAYED_CLIENTS * self.generators;
        match self.misbehaving.iter().find(|&(kind, &count)| kind.links().is_some() && count > limit) {
            Some((kind, count)) => Err(invalid(format_args!(
                "{count} clients cannot {kind}; the limit is {MAX_RELAYED_CLIENTS} for each generator"
            ))),
            None => Ok(()),
        }
    }

    /// A misspelt name in a threshold is refused now, if every operation is known. A bot's are not.
    fn check_names(&self) -> Result<(), Error> {
        let rows = self
            .groups
            .iter()
            .flat_map(|group| (0..self.servers.len()).map(|server| group.empty_results(server)));
        let description = Description { servers: self.servers.clone(), ..Description::default() };
        let planned = Report::new(self.summary(description), self.schedule.duration(), rows.collect());
        if planned.operation_names().len() > MAX_OPERATIONS {
            return Err(invalid(format_args!("a test has at most {MAX_OPERATIONS} names of operations")));
        } else if self.groups.iter().any(|group| group.workload.is_none()) {
            return Ok(());
        }
        self.thresholds.iter().try_for_each(|threshold| threshold.check_name(&planned))
    }
}
