//! The simulator.

use std::ffi::c_char;
use std::time::Duration;

use engine::sim::{Buffer, Link, Simulator, Tcp, Trace};

use crate::config::tickwire_config;
use crate::credentials::{read_credentials, tickwire_credentials};
use crate::host::{Role, start, tickwire_host};
use crate::pointers::{create, destroy, exclusive, give, items, parsed, read_sized, shared, write_text};
use crate::status::{Outcome, bad_argument, guard, tickwire_status};
use crate::tokens::{read_claims, tickwire_claims};

/// A network with its own time, in which a seed repeats a run. Its hosts take every function that real ones do, and a poll
/// never waits. Use it and its hosts on one thread. Its addresses are IP addresses with ports, and need not exist.
pub struct tickwire_simulator(pub(crate) Simulator);

/// How one direction of a link treats datagrams. With zeros it delivers everything at once. Chances go from 0 to 1.
#[repr(C)]
pub struct tickwire_link {
    pub size: usize,
    /// A recorded link in place of `bits_per_second`: the times, in order, at which it can deliver 1,500 bytes. They repeat.
    pub trace_us: *const u64,
    pub trace_len: usize,
    /// It silently drops datagrams with a larger UDP payload.
    pub max_datagram: usize,
    pub delay_us: u64,
    /// Up to this much more delay, which keeps the order.
    pub jitter_us: u64,
    pub loss: f64,
    /// The mean length of a run of losses. With 0 each is independent.
    pub burst_length: f64,
    /// The chance that later datagrams pass one, and the longest that it is held back.
    pub reordering: f64,
    pub reorder_by_us: u64,
    pub duplication: f64,
    pub corruption: f64,
    /// A bottleneck, and the longest wait in its queue. 0 is the default wait.
    pub bits_per_second: u64,
    pub buffer_us: u64,
    /// A token bucket that drops what exceeds its rate.
    pub policer_bits_per_second: u64,
    pub policer_bytes: u64,
    /// The round trip of a Cubic TCP flow that shares the bottleneck.
    pub competing_flow_us: u64,
}

unsafe fn read_link(link: *const tickwire_link) -> Outcome<Link> {
    if link.is_null() {
        return Ok(Link::default());
    }
    let (given, micros) = (read_sized(link, "link")?, Duration::from_micros);
    let buffer = if given.buffer_us == 0 { Buffer::default() } else { micros(given.buffer_us).into() };
    let mut link = Link::default()
        .delay(micros(given.delay_us))
        .jitter(micros(given.jitter_us))
        .reordering(given.reordering, micros(given.reorder_by_us))
        .duplication(given.duplication)
        .corruption(given.corruption)
        .policer(given.policer_bits_per_second, given.policer_bytes.try_into().unwrap_or(usize::MAX));
    link = if given.burst_length > 0.0 {
        link.burst_loss(given.loss, given.burst_length)
    } else {
        link.loss(given.loss)
    };
    link = match items(given.trace_us, given.trace_len, "trace_us")? {
        [] => link.bandwidth(given.bits_per_second, buffer),
        times => link.trace(Trace::new(times.iter().copied().map(micros)).map_err(bad_argument)?, buffer),
    };
    if given.competing_flow_us > 0 {
        link = link.competing_flow(Tcp::Cubic, micros(given.competing_flow_us));
    }
    Ok(if given.max_datagram > 0 { link.max_datagram(given.max_datagram) } else { link })
}

pub(crate) unsafe fn simulator_of<'a>(simulator: *mut tickwire_simulator) -> Outcome<&'a mut Simulator> {
    exclusive(simulator, "simulator").map(|simulator| &mut simulator.0)
}

/// Creates an empty network, whose links are perfect until they are set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_create(
    seed: u64,
    out: *mut *mut tickwire_simulator,
) -> tickwire_status {
    guard(|| create(out, || Ok(tickwire_simulator(Simulator::new(seed)))))
}

/// Frees a simulator, before or after its hosts. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_destroy(simulator: *mut tickwire_simulator) {
    destroy(simulator);
}

/// Starts a server at an address. `config` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_server(
    simulator: *mut tickwire_simulator,
    address: *const c_char,
    config: *const tickwire_config,
    out: *mut *mut tickwire_host,
) -> tickwire_status {
    let make = || {
        Ok(Role::Server(
            simulator_of(simulator)?.server(parsed(address, "address")?, tickwire_config::build(config)?)?,
        ))
    };
    guard(|| start(out, make))
}

/// Starts a client at an address, and has it dial a server. `config` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_client(
    simulator: *mut tickwire_simulator,
    address: *const c_char,
    server: *const c_char,
    credentials: *const tickwire_credentials,
    config: *const tickwire_config,
    out: *mut *mut tickwire_host,
) -> tickwire_status {
    let make = || {
        let (address, server) = (parsed(address, "address")?, parsed(server, "server")?);
        let (credentials, config) = (read_credentials(credentials)?, tickwire_config::build(config)?);
        Ok(Role::Client(simulator_of(simulator)?.client(address, server, &credentials, config)?))
    };
    guard(|| start(out, make))
}

/// Sets the link away from an address, and the link towards it. Null is a perfect one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_set_links(
    simulator: *mut tickwire_simulator,
    address: *const c_char,
    outgoing: *const tickwire_link,
    incoming: *const tickwire_link,
) -> tickwire_status {
    guard(|| {
        simulator_of(simulator)?.set_links(
            parsed(address, "address")?,
            read_link(outgoing)?,
            read_link(incoming)?,
        );
        Ok(())
    })
}

/// Lets up to a day pass. Hosts act on what their games have flushed, and on what arrives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_advance(
    simulator: *mut tickwire_simulator,
    span_us: u64,
) -> tickwire_status {
    guard(|| {
        if span_us > 86_400_000_000 {
            return Err(bad_argument("`span_us` is over a day"));
        }
        simulator_of(simulator).map(|simulator| simulator.advance(Duration::from_micros(span_us)))
    })
}

/// Gives the microseconds since the simulation began.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_now(
    simulator: *const tickwire_simulator,
    out: *mut u64,
) -> tickwire_status {
    guard(|| give(out, shared(simulator, "simulator")?.0.now().as_micros() as u64))
}

/// Stops or resumes the whole machine at an address. Datagrams wait in its socket meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_freeze(
    simulator: *mut tickwire_simulator,
    address: *const c_char,
    frozen: bool,
) -> tickwire_status {
    guard(|| {
        simulator_of(simulator)
            .and_then(|simulator| parsed(address, "address").map(|at| simulator.freeze(at, frozen)))
    })
}

/// Makes the host at an address vanish without telling its peers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_crash(
    simulator: *mut tickwire_simulator,
    address: *const c_char,
) -> tickwire_status {
    guard(|| {
        simulator_of(simulator).and_then(|simulator| parsed(address, "address").map(|at| simulator.crash(at)))
    })
}

/// Gives a host another address, as a NAT or a change of network does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_rebind(
    simulator: *mut tickwire_simulator,
    address: *const c_char,
    new_address: *const c_char,
) -> tickwire_status {
    guard(|| {
        simulator_of(simulator)?.rebind(parsed(address, "address")?, parsed(new_address, "new_address")?);
        Ok(())
    })
}

/// As `tickwire_seal_token`, on the simulator's clock and from its seed. Use a key that protects nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_seal_token(
    simulator: *mut tickwire_simulator,
    token_key: *const c_char,
    claims: *const tickwire_claims,
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| {
        let simulator = simulator_of(simulator)?;
        let token = simulator
            .seal_token(&read_claims(claims, simulator.wall_clock())?, &parsed(token_key, "token_key")?);
        write_text(buffer, capacity, token.map_err(bad_argument)?.to_secret_string())
    })
}
