//! Churn, loss and mixed modes on two shards.

use crate::support::{Daemon, load, scratch};
use crate::{await_empty_pools, full_length, resident_kib};

const GROUPS: &str = r#"
[[group]]
name = "steady"
share = 8
stream = [
    { mode = "unreliable", size = 32, rate = 30 },
    { mode = "reliable-ordered", channel = 1, size = 200, rate = 10 },
    { mode = "reliable-sequenced", channel = 2, size = 64, rate = 5 },
]

[[group]]
name = "coming and going, on a bad link"
share = 11
session = "2s"
link = { delay = "20ms", jitter = "10ms", loss = "10%", reorder = "5%", duplicate = "2%" }
stream = [
    { mode = "unreliable-sequenced", size = 100, rate = 20 },
    { mode = "reliable", size = 1300, rate = 5 },
    { mode = "reliable-ordered", size = 9000, rate = 2 },
]

[[group]]
name = "downloading"
share = 1
session = "3s"
link = { delay = "5ms", loss = "5%" }
stream = [{ size = 300000, rate = 0.5 }]
"#;

#[test]
fn memory_stays_flat_every_pool_fills_again_and_nothing_is_lost() {
    let (seconds, clients) = full_length().map_or((3, 20), |length| (length.as_secs(), 200));
    let stage =
        format!("clients = {clients}\nstage = [{{ duration = '{seconds}s', clients = {clients} }}]\n");
    let mut server = Daemon::start("serve --shards 2 --max-connections 1000 --metrics 0");
    let (metrics, before) = (server.logged("metrics on http://"), resident_kib(&server));
    let report =
        load(&server.address, &format!("--quiet --scenario {}", scratch("soak.toml", stage + GROUPS)));
    for mode in ["reliable", "reliable-ordered"] {
        let counts = &report["modes"][mode];
        assert!(
            counts["received"] == counts["sent"] && counts["sent"].as_u64() > Some(0),
            "{mode}: {counts}"
        );
    }
    await_empty_pools(&metrics);
    let after = resident_kib(&server);
    println!(
        "{} connections, {}; {before} KiB resident before and {after} after",
        report["connections"], report["modes"]
    );
    assert!(after < before + before / 50, "{before} KiB grew to {after}");
}
