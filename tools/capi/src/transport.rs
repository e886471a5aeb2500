//! The protocol over a transport of the game's own.

use std::ffi::{c_char, c_void};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use engine::Transport;

use crate::config::tickwire_config;
use crate::credentials::{read_credentials, tickwire_credentials};
use crate::host::{Role, start, tickwire_host};
use crate::pointers::{
    create, destroy, exclusive, give, give_if_asked, items, output, parsed, shared, write_text,
};
use crate::status::{Outcome, bad_argument, guard, tickwire_status};

/// An IPv6 address or an IPv4-mapped one, and a port. A transport that names its peers otherwise can put any bytes in `ip`.
/// The first eight should tell them apart, since the limits for one source count for each /64 network.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tickwire_address {
    pub ip: [u8; 16],
    pub port: u16,
}

impl From<SocketAddr> for tickwire_address {
    fn from(address: SocketAddr) -> Self {
        let ip = match address.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        Self { ip: ip.octets(), port: address.port() }
    }
}

unsafe fn read_address(address: *const tickwire_address) -> Outcome<SocketAddr> {
    shared(address, "address").map(|address| (Ipv6Addr::from(address.ip).to_canonical(), address.port).into())
}

/// Reads an IP address and a port, such as "192.0.2.1:7777".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_address_parse(
    text: *const c_char,
    out: *mut tickwire_address,
) -> tickwire_status {
    guard(|| give(out, parsed::<SocketAddr>(text, "text")?.into()))
}

/// The reverse. 64 bytes are enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_address_text(
    address: *const tickwire_address,
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| write_text(buffer, capacity, read_address(address)?))
}

/// The network's side of a host that has no socket. It can be on its host's thread, or on another.
/// Give it each datagram that arrives. Have it transmit after that, after each flush, and when its timeout has passed.
pub struct tickwire_transport {
    transport: Transport,
    /// The engine decrypts in place, and the game's bytes may be constant.
    datagram: Vec<u8>,
}

/// No datagram of any protocol is longer, and the engine counts one that is as malformed.
const LONGEST_COPY: usize = 1 << 16;

/// Sends one datagram, which is valid during the call. It must not call the transport, throw or longjmp.
pub type tickwire_sender = Option<
    unsafe extern "C" fn(context: *mut c_void, to: *const tickwire_address, data: *const u8, len: usize),
>;

/// Called on the host's thread. It must not call the host, throw or longjmp.
pub type tickwire_waker = Option<unsafe extern "C" fn(context: *mut c_void)>;

unsafe fn open(
    (host, transport): (*mut *mut tickwire_host, *mut *mut tickwire_transport),
    make: impl FnOnce() -> Outcome<(Role, Transport)>,
) -> Outcome {
    output(transport, "transport")?.write(std::ptr::null_mut());
    start(host, || {
        let (role, made) = make()?;
        create(transport, || Ok(tickwire_transport { transport: made, datagram: Vec::with_capacity(2048) }))
            .map(|()| role)
    })
}

/// Starts a client of the server that the datagrams to and from this address reach. `config` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_transport_client(
    address: *const tickwire_address,
    credentials: *const tickwire_credentials,
    config: *const tickwire_config,
    out: *mut *mut tickwire_host,
    transport: *mut *mut tickwire_transport,
) -> tickwire_status {
    let make = || {
        let (client, made) = Transport::client(
            read_address(address)?,
            &read_credentials(credentials)?,
            tickwire_config::build(config)?,
        )?;
        Ok((Role::Client(client), made))
    };
    guard(|| open((out, transport), make))
}

/// Starts a server. `address` is what its tokens name. `config` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_transport_server(
    address: *const tickwire_address,
    config: *const tickwire_config,
    out: *mut *mut tickwire_host,
    transport: *mut *mut tickwire_transport,
) -> tickwire_status {
    let make = || {
        let (server, made) = Transport::server(read_address(address)?, tickwire_config::build(config)?)?;
        Ok((Role::Server(server), made))
    };
    guard(|| open((out, transport), make))
}

/// Takes one datagram from an address. A bad one is dropped and counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_transport_receive(
    transport: *mut tickwire_transport,
    address: *const tickwire_address,
    data: *const c_void,
    len: usize,
) -> tickwire_status {
    guard(|| {
        let tickwire_transport { transport, datagram } = exclusive(transport, "transport")?;
        datagram.clear();
        datagram.extend_from_slice(items(data.cast(), len.min(LONGEST_COPY), "data")?);
        read_address(address).map(|from| transport.receive(from, datagram))
    })
}

/// Shows the host what has been received, and passes each datagram that is to go to `sender`. It gives the microseconds until it
/// is due again, or `UINT64_MAX` for as long as nothing happens. `out` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_transport_transmit(
    transport: *mut tickwire_transport,
    sender: tickwire_sender,
    context: *mut c_void,
    out: *mut u64,
) -> tickwire_status {
    guard(|| {
        let sender = sender.ok_or_else(|| bad_argument("`sender` is null"))?;
        let send = |to: SocketAddr, bytes: &[u8]| sender(context, &to.into(), bytes.as_ptr(), bytes.len());
        let timeout = exclusive(transport, "transport")?.transport.transmit(send);
        give_if_asked(out, timeout.map_or(u64::MAX, |timeout| timeout.as_micros() as u64))
    })
}

/// Has `waker` called whenever there is more to transmit, until the host is destroyed. Only the first call has an effect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_transport_on_flush(
    transport: *mut tickwire_transport,
    waker: tickwire_waker,
    context: *mut c_void,
) -> tickwire_status {
    guard(|| {
        let (waker, context) =
            (waker.ok_or_else(|| bad_argument("`waker` is null"))?, context.expose_provenance());
        exclusive(transport, "transport")?
            .transport
            .on_flush(move || waker(std::ptr::with_exposed_provenance_mut(context)));
        Ok(())
    })
}

/// Says whether its host has been destroyed and the peers have been told. Go on transmitting until then.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_transport_is_finished(
    transport: *const tickwire_transport,
    out: *mut bool,
) -> tickwire_status {
    guard(|| give(out, shared(transport, "transport")?.transport.is_finished()))
}

/// Frees a transport. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_transport_destroy(transport: *mut tickwire_transport) {
    destroy(transport);
}
