//! The few `bpf` calls that load a program, give it a map of sockets and attach it.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use super::assembler::Instruction;
use crate::io::linux::check;

const MAP_CREATE: u32 = 0;
const MAP_UPDATE_ELEM: u32 = 2;
const PROG_LOAD: u32 = 5;
const LINK_CREATE: u32 = 28;
const MAP_TYPE_XSKMAP: u32 = 17;
const PROG_TYPE_XDP: u32 = 6;
const ATTACH_XDP: u32 = 37;

/// # Safety
/// `attributes` is the start of the command's part of `union bpf_attr`, and its pointers are valid.
unsafe fn bpf<T>(command: u32, attributes: &T) -> io::Result<RawFd> {
    // SAFETY: the caller's promise. The kernel takes the fields that are left out as zero.
    check(unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_ref(attributes), size_of::<T>()) }
        as RawFd)
}

/// # Safety
/// As [`bpf`], for a command that returns a new descriptor.
unsafe fn create<T>(command: u32, attributes: &T) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise, and nothing else owns the descriptor.
    unsafe { bpf(command, attributes).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

/// The AF_XDP socket of each queue.
pub struct SocketMap(pub OwnedFd);

impl SocketMap {
    pub fn new(queues: u32) -> io::Result<Self> {
        // SAFETY: these are the type, the sizes of a key and of a value, and the number of entries.
        unsafe { create(MAP_CREATE, &[MAP_TYPE_XSKMAP, 4, 4, queues]) }.map(Self)
    }

    pub fn insert(&self, queue: u32, socket: RawFd) -> io::Result<()> {
        #[repr(C)]
        struct Update {
            map: [u32; 2],
            key: u64,
            value: u64,
        }
        let (key, value) = ((&raw const queue) as u64, (&raw const socket) as u64);
        // SAFETY: both pointers are to four bytes that outlive the call.
        unsafe { bpf(MAP_UPDATE_ELEM, &Update { map: [self.0.as_raw_fd() as u32, 0], key, value }) }.map(drop)
    }
}

pub fn load(program: &[Instruction]) -> io::Result<OwnedFd> {
    #[repr(C)]
    struct Load {
        kind: u32,
        len: u32,
        instructions: u64,
        licence: u64,
        /// The log, the kernel's version and the flags.
        unused: [u32; 6],
        name: [u8; 16],
    }
    let load = Load {
        kind: PROG_TYPE_XDP,
        len: program.len() as u32,
        instructions: program.as_ptr() as u64,
        licence: c"MIT OR Apache-2.0".as_ptr() as u64,
        unused: [0; _],
        name: *b"tickwire\0\0\0\0\0\0\0\0",
    };
    // SAFETY: the pointers are to the program and to a C string.
    unsafe { create(PROG_LOAD, &load) }
}

/// The program stays attached only while the result is open, so the kernel detaches it however the process ends.
/// It runs in the driver if that can run one, and otherwise in the kernel's generic path.
pub fn attach(program: &OwnedFd, interface: u32) -> io::Result<OwnedFd> {
    // SAFETY: these are the program, the interface's index and the kind of attachment.
    unsafe { create(LINK_CREATE, &[program.as_raw_fd() as u32, interface, ATTACH_XDP]) }
}
