//! The XDP program. It gives the server's datagrams to the socket of the queue that they came by, and passes all
//! else to the kernel. So what it cannot carry still reaches the ordinary socket.

use std::net::IpAddr;
use std::os::fd::RawFd;

use super::assembler::Condition::{Above, AtLeast, AtMost, Equal, NotEqual};
use super::assembler::Operation::{Add, And, Move, Remainder};
use super::assembler::Width::{Byte, Half, Word};
use super::assembler::{Assembler, Instruction, Label, Register};
use super::frame::{
    ETHERNET, IPV4, IPV6, MAX_FRAME, TYPE_IPV4, TYPE_IPV6, TYPE_VLAN, UDP, VLAN_ID, VLAN_TAG,
};
use super::interface::LocalAddress;

const XDP_PASS: u32 = 2;
const REDIRECT_MAP: i32 = 51;

const RESULT: Register = Register(0);
/// The program's argument, and a call's first three.
const ARGUMENTS: [Register; 3] = [Register(1), Register(2), Register(3)];
const SCRATCH: Register = Register(4);
const VALUE: Register = Register(5);
const QUEUE: Register = Register(6);
/// The start of the header that is being read, and the end of the frame.
const HEADER: Register = Register(7);
const END: Register = Register(8);
const VLAN: Register = Register(9);

/// Which datagrams go to a socket.
pub struct Steering<'a> {
    pub addresses: &'a [LocalAddress],
    pub port: u16,
    pub shards: usize,
    /// Where a datagram names its shard, if the protocol's do.
    pub shard_offset: Option<u32>,
}

/// A field of a header, as a load of two bytes gives it.
fn half(value: u16) -> u32 {
    value.to_be().into()
}

struct Program {
    code: Assembler,
    pass: Label,
}

impl Program {
    /// The verifier allows a read only after this.
    fn require_bytes(&mut self, len: usize) {
        self.code.copy(SCRATCH, HEADER);
        self.code.compute(Add, SCRATCH, len as u32);
        self.code.jump_if_register(SCRATCH, Above, END, self.pass);
    }

    fn require_byte(&mut self, offset: usize, value: u8) {
        self.code.load(Byte, VALUE, HEADER, offset);
        self.code.jump_if(VALUE, NotEqual, value.into(), self.pass);
    }

    /// Leaves the type in `VALUE`, and the VLAN's id or zero in `VLAN`.
    fn ethernet(&mut self) {
        let untagged = self.code.label();
        self.code.copy(SCRATCH, HEADER);
        self.code.compute(Add, SCRATCH, MAX_FRAME as u32 + 1);
        self.code.jump_if_register(SCRATCH, AtMost, END, self.pass);
        self.require_bytes(ETHERNET + VLAN_TAG);
        self.code.compute(Move, VLAN, 0);
        self.code.load(Half, VALUE, HEADER, ETHERNET - 2);
        self.code.jump_if(VALUE, NotEqual, half(TYPE_VLAN), untagged);
        self.code.load(Half, VLAN, HEADER, ETHERNET);
        self.code.compute(And, VLAN, half(VLAN_ID));
        self.code.load(Half, VALUE, HEADER, ETHERNET + 2);
        self.code.compute(Add, HEADER, VLAN_TAG as u32);
        self.code.place(untagged);
        self.code.compute(Add, HEADER, ETHERNET as u32);
    }

    /// A host that routes, or has containers, also sees datagrams for the same port of other addresses.
    fn require_destination(&mut self, offset: usize, addresses: &[(u16, Vec<u8>)]) {
        let found = self.code.label();
        for (vlan, octets) in addresses {
            let next = self.code.label();
            self.code.jump_if(VLAN, NotEqual, half(*vlan), next);
            for (index, &word) in octets.as_chunks().0.iter().enumerate() {
                self.code.load(Word, VALUE, HEADER, offset + 4 * index);
                self.code.jump_if(VALUE, NotEqual, u32::from_ne_bytes(word), next);
            }
            self.code.jump(found);
            self.code.place(next);
        }
        self.code.jump(self.pass);
        self.code.place(found);
    }

    /// Options and fragments are left to the kernel.
    fn ipv4(&mut self, addresses: &[(u16, Vec<u8>)]) {
        self.require_bytes(IPV4);
        self.require_byte(0, 0x45);
        self.require_byte(9, libc::IPPROTO_UDP as u8);
        self.code.load(Half, VALUE, HEADER, 6);
        self.code.compute(And, VALUE, half(0x3FFF));
        self.code.jump_if(VALUE, NotEqual, 0, self.pass);
        self.require_destination(16, addresses);
        self.code.compute(Add, HEADER, IPV4 as u32);
    }

    /// So are extension headers, which fragments have.
    fn ipv6(&mut self, addresses: &[(u16, Vec<u8>)]) {
        self.require_bytes(IPV6);
        self.require_byte(6, libc::IPPROTO_UDP as u8);
        self.require_destination(24, addresses);
        self.code.compute(Add, HEADER, IPV6 as u32);
    }

    /// The verifier refuses code that nothing reaches, so a family without addresses has none.
    fn ip(&mut self, addresses: &[LocalAddress]) {
        let (udp, mut families) = (self.code.label(), [Vec::new(), Vec::new()]);
        for address in addresses {
            match address.ip {
                IpAddr::V4(ip) => families[0].push((address.vlan, ip.octets().into())),
                IpAddr::V6(ip) => families[1].push((address.vlan, ip.octets().into())),
            }
        }
        for (kind, addresses) in
            [TYPE_IPV4, TYPE_IPV6].into_iter().zip(families).filter(|(_, all)| !all.is_empty())
        {
            let other = self.code.label();
            self.code.jump_if(VALUE, NotEqual, half(kind), other);
            if kind == TYPE_IPV4 {
                self.ipv4(&addresses)
            } else {
                self.ipv6(&addresses)
            }
            self.code.jump(udp);
            self.code.place(other);
        }
        self.code.jump(self.pass);
        self.code.place(udp);
    }

    /// A socket takes only its own queue's frames. The ordinary sockets steer one for another shard.
    fn require_own_shard(&mut self, offset: usize, shards: u32) {
        let own = self.code.label();
        self.require_bytes(offset + 1);
        self.code.load(Byte, VALUE, HEADER, offset);
        self.code.jump_if(VALUE, AtLeast, shards, own);
        self.code.copy(SCRATCH, QUEUE);
        self.code.compute(Remainder, SCRATCH, shards);
        self.code.jump_if_register(VALUE, Equal, SCRATCH, own);
        self.code.jump(self.pass);
        self.code.place(own);
    }
}

/// `steering` has at least one address.
pub fn assemble(steering: &Steering, sockets: RawFd) -> Vec<Instruction> {
    let mut code = Assembler::default();
    // These are the fields of `struct xdp_md`.
    [(HEADER, 0), (END, 4), (QUEUE, 16)]
        .into_iter()
        .for_each(|(target, offset)| code.load(Word, target, ARGUMENTS[0], offset));
    let mut program = Program { pass: code.label(), code };
    program.ethernet();
    program.ip(steering.addresses);
    program.require_bytes(UDP);
    program.code.load(Half, VALUE, HEADER, 2);
    program.code.jump_if(VALUE, NotEqual, half(steering.port), program.pass);
    if let Some(offset) = steering.shard_offset.filter(|_| steering.shards > 1) {
        program.require_own_shard(UDP + offset as usize, steering.shards as u32);
    }
    let Program { mut code, pass } = program;
    code.load_map(ARGUMENTS[0], sockets);
    code.copy(ARGUMENTS[1], QUEUE);
    // What becomes of a frame whose queue has no socket.
    code.compute(Move, ARGUMENTS[2], XDP_PASS);
    code.call(REDIRECT_MAP);
    code.exit();
    code.place(pass);
    code.compute(Move, RESULT, XDP_PASS);
    code.exit();
    code.finish()
}
