//! What a report records about its test.

use std::time::SystemTime;

use crate::load_test::LoadTest;
use crate::report::{Description, TestSummary, interval_of};

impl LoadTest {
    pub(crate) fn summary(&self, description: Description) -> TestSummary<'_> {
        TestSummary {
            name: &self.name,
            generator: self.generator,
            generators: self.generators,
            peak: self.schedule.peak(),
            duration: self.schedule.duration(),
            thresholds: &self.thresholds,
            description,
        }
    }

    /// `network` says what it ran on.
    pub(crate) fn describe(&self, started_at: SystemTime, network: &str, seed: u64) -> Description {
        let protection = if self.config.is_encrypted() { "encrypted" } else { "not encrypted" };
        let misbehaving: Vec<String> =
            self.misbehaving.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        let settings = [
            ("version", env!("CARGO_PKG_VERSION").to_owned()),
            ("network", network.to_owned()),
            ("protocol", format!("{}, {protection}", self.config.wire_protocol())),
            ("credentials", self.login.describe().to_owned()),
            ("clients", self.schedule.describe()),
            ("misbehaving", misbehaving.join(", ")),
            ("generators", self.generators.to_string()),
            ("shards", self.shards.to_string()),
            ("seed", seed.to_string()),
        ];
        let settings = settings.into_iter().filter(|(_, value)| !value.is_empty());
        let groups = self.groups.iter().map(|group| (format!("group {}", group.name), group.describe()));
        Description {
            started_at: Some(humantime::format_rfc3339_seconds(started_at).to_string()),
            servers: self.servers.clone(),
            settings: settings.map(|(name, value)| (name.to_owned(), value)).chain(groups).collect(),
            interval: interval_of(self.schedule.duration()),
        }
    }
}
