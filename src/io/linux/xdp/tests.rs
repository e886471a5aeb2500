//! The program and the frames, with frames put on a veth pair by hand. Whole hosts are in `tests/sockets`.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::process::Command;

use socket2::{Domain, Socket, Type};

use super::frame::tests::frame;
use super::interface::{Interface, LocalAddress};
use super::*;
use crate::io::{SocketOptions, Sockets};

struct Echo(Vec<Vec<u8>>);

impl Sink for Echo {
    fn on_datagram(&mut self, meta: &RecvMeta, datagram: &mut [u8], outbox: &mut Outbox) {
        self.0.push(datagram.to_vec());
        outbox.space().unwrap()[..datagram.len()].copy_from_slice(datagram);
        outbox.commit(&meta.path, datagram.len());
    }
}

/// Moves this thread to a network namespace with the pair `near` and `far`, and returns a raw socket on `far`.
fn wire() -> Option<Socket> {
    // SAFETY: the call takes no pointers, and changes only this thread.
    if unsafe { libc::unshare(libc::CLONE_NEWNET) } != 0 {
        assert!(std::env::var_os("CI").is_none(), "CI needs network namespaces");
        return None;
    }
    let script = "ip link add name near type veth peer name far && ip link set near up && ip link set far up";
    assert!(Command::new("sh").args(["-c", script]).status().unwrap().success());
    let socket = Socket::new(Domain::PACKET, Type::RAW, None).unwrap();
    // SAFETY: it is a C struct of integers.
    let mut address: libc::sockaddr_ll = unsafe { std::mem::zeroed() };
    (address.sll_family, address.sll_protocol) = (libc::AF_PACKET as u16, (libc::ETH_P_ALL as u16).to_be());
    address.sll_ifindex = Interface::new("far").unwrap().index().unwrap() as i32;
    // SAFETY: the pointer and the length describe `address`.
    let outcome =
        unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as _) };
    assert_eq!(outcome, 0);
    socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    Some(socket)
}

#[test]
fn only_the_servers_own_whole_datagrams_are_taken_and_a_vlan_is_answered() {
    let Some(mut wire) = wire() else { return };
    let address: SocketAddr = "[::]:7".parse().unwrap();
    let addresses = [("192.0.2.1", 0), ("198.51.100.1", 7), ("2001:db8::1", 7)]
        .map(|(ip, vlan)| LocalAddress { ip: ip.parse().unwrap(), vlan });
    let options = XdpOptions {
        interface: "near",
        address,
        ipv6_only: false,
        shards: 2,
        shard_offset: Some(0),
        frames: 512,
        checks_payload: true,
    };
    let queues = options.open_with(&Interface::new("near").unwrap(), &addresses).unwrap().remove(0);
    let (batching, memory) =
        (Batching { datagrams: 16, largest_datagram: 1472, buffers: 2 }, &mut Preallocator::on_demand());
    let sockets = Sockets::listen(address, 1, None, SocketOptions { buffer: 1 << 16, ipv6_only: false })
        .unwrap()
        .0
        .remove(0);
    let mut io =
        Xdp::new(queues, Mmsg::new(sockets, None, batching, memory).unwrap(), batching, memory).unwrap();

    let (v4, v6) = (|target, vlan, payload| frame("203.0.113.9:5", target, vlan, payload), "[2001:db8::9]:5");
    let changed = |index: usize, byte: u8| {
        let mut bytes = v4("192.0.2.1:7", 0, b"\0changed");
        bytes[index] = byte;
        bytes
    };
    let frames = [
        v4("192.0.2.1:8", 0, b"\0another port"),
        v4("192.0.2.2:7", 0, b"\0another address"),
        v4("192.0.2.1:7", 7, b"\0another VLAN"),
        v4("198.51.100.1:7", 0, b"\0no VLAN"),
        v4("192.0.2.1:7", 0, b"\x01another shard"),
        frame(v6, "[2001:db8::2]:7", 7, b"\0another address"),
        // A fragment, an option, and another protocol.
        changed(20, 0x20),
        changed(14, 0x46),
        changed(23, 6),
        // A bad checksum gets past the program, and is dropped and counted.
        changed(43, 0),
        v4("192.0.2.1:7", 0, b"\xFFany shard"),
        v4("198.51.100.1:7", 7, b"\0tagged"),
        frame(v6, "[2001:db8::1]:7", 7, b"\0last"),
    ];
    frames.iter().for_each(|frame| wire.write_all(frame).unwrap());
    let mut echo = Echo(Vec::new());
    assert!((0..600).any(
        |_| io.sleep(Some(100_000)).and_then(|()| io.receive(0, &mut echo)).is_ok() && echo.0.len() >= 3
    ));
    assert_eq!(echo.0, [&b"\xFFany shard"[..], b"\0tagged", b"\0last"]);
    assert_eq!(io.take_counters().malformed, 1);

    io.send().unwrap();
    let mut buffer = [0; 2000];
    let mut replies = std::iter::from_fn(|| wire.read(&mut buffer).ok().map(|len| buffer[..len].to_vec()));
    // The kernel takes a tag off before a raw socket sees the frame, so its bytes are left to the tests of `frame`.
    let reply = replies.find(|reply| reply.ends_with(b"last")).unwrap();
    let received = frame::read(&reply, true).unwrap();
    assert_eq!((&reply[..6], received.remote.to_string()), (&[4; 6][..], "[2001:db8::1]:7".to_owned()));
}
