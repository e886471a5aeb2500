//! Warns when the kernel drops datagrams at a full socket. To clients that looks like network loss.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use tickwire::{Counter, Monitor};

const INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two warnings.
const MIN_WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// The thread lasts as long as the process.
pub fn start_warning(monitor: Monitor) -> std::io::Result<()> {
    let started = Arc::new(Barrier::new(2));
    let running = started.clone();
    std::thread::Builder::new().name("tickwire-drops".to_owned()).spawn(move || {
        running.wait();
        let mut reported = 0;
        loop {
            let dropped = monitor.snapshot().counters().get(Counter::DroppedByKernel);
            let new = dropped - std::mem::replace(&mut reported, dropped);
            if new > 0 && tracing::enabled!(tracing::Level::WARN) {
                // `tracing` would allocate.
                crate::log::line(format_args!(
                    "warning: the kernel dropped {new} datagram(s) at a full socket; raise `socket_buffer` and net.core.rmem_max, or add `shards`"
                ));
            }
            std::thread::sleep(if new > 0 { MIN_WARNING_INTERVAL } else { INTERVAL });
        }
    })?;
    started.wait();
    Ok(())
}
