//! Waits until a non-blocking socket is readable, on every system.
//!
//! A read with a timeout would be simpler, but on Windows it leaves the socket in an undefined state, and can lose a datagram.
#![allow(unsafe_code)]

pub(crate) use system::Waiter;

#[cfg(unix)]
mod system {
    use std::io;
    use std::net::UdpSocket;
    use std::os::fd::AsRawFd;
    use std::time::Duration;

    pub struct Waiter;

    impl Waiter {
        /// It makes the socket non-blocking.
        pub fn new(socket: &UdpSocket) -> io::Result<Self> {
            socket.set_nonblocking(true).map(|()| Self)
        }

        /// It may return early.
        pub fn wait(&self, socket: &UdpSocket, timeout: Duration) -> io::Result<()> {
            let mut watched = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            let error = (poll(&mut watched, timeout.min(Duration::from_secs(3600))) < 0)
                .then(io::Error::last_os_error);
            error.filter(|error| error.kind() != io::ErrorKind::Interrupted).map_or(Ok(()), Err)
        }
    }

    #[cfg(any(target_os = "linux", target_os = "android"))]
    fn poll(watched: &mut libc::pollfd, timeout: Duration) -> libc::c_int {
        // SAFETY: it is a C struct of integers, which has padding on some systems.
        let mut span: libc::timespec = unsafe { std::mem::zeroed() };
        (span.tv_sec, span.tv_nsec) = (timeout.as_secs() as _, timeout.subsec_nanos() as _);
        // SAFETY: the pointers are to one `pollfd` and one `timespec`, and the mask may be null.
        unsafe { libc::ppoll(watched, 1, &raw const span, std::ptr::null()) }
    }

    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    fn poll(watched: &mut libc::pollfd, timeout: Duration) -> libc::c_int {
        // SAFETY: the pointer is to one `pollfd`.
        unsafe { libc::poll(watched, 1, timeout.as_micros().div_ceil(1000) as libc::c_int) }
    }
}

/// The timeout of a wait is rounded up to the system's tick of 15.6 ms, which would delay acks, resends and pacing. A
/// high-resolution timer is not. Unlike `timeBeginPeriod`, it leaves the rest of the process alone.
#[cfg(windows)]
mod system {
    use std::io;
    use std::net::UdpSocket;
    use std::os::windows::io::{AsRawHandle, AsRawSocket, FromRawHandle, OwnedHandle};
    use std::ptr::null;
    use std::time::Duration;

    use windows_sys::Win32::Foundation::{HANDLE, WAIT_FAILED};
    use windows_sys::Win32::Networking::WinSock::{
        FD_READ, WSAEnumNetworkEvents, WSAEventSelect, WSANETWORKEVENTS,
    };
    use windows_sys::Win32::System::Threading::{
        CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, CreateEventW, CreateWaitableTimerExW, INFINITE,
        SetWaitableTimer, TIMER_ALL_ACCESS, WaitForMultipleObjects,
    };

    pub struct Waiter {
        readable: OwnedHandle,
        timer: OwnedHandle,
    }

    fn check(has_worked: bool) -> io::Result<()> {
        if has_worked { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    fn own(created: HANDLE) -> io::Result<OwnedHandle> {
        // SAFETY: the handle has just been created, and nothing else has it.
        check(!created.is_null()).map(|()| unsafe { OwnedHandle::from_raw_handle(created) })
    }

    impl Waiter {
        /// It makes the socket non-blocking.
        pub fn new(socket: &UdpSocket) -> io::Result<Self> {
            // SAFETY: the attributes and the names may be null, and the socket and the event are open.
            unsafe {
                let readable = own(CreateEventW(null(), 1, 0, null()))?;
                let timer = |flags: u32| own(CreateWaitableTimerExW(null(), null(), flags, TIMER_ALL_ACCESS));
                // Windows before version 1803 refuses the flag.
                let timer = timer(CREATE_WAITABLE_TIMER_HIGH_RESOLUTION).or_else(|_| timer(0))?;
                check(
                    WSAEventSelect(socket.as_raw_socket() as _, readable.as_raw_handle() as _, FD_READ as _)
                        == 0,
                )?;
                Ok(Self { readable, timer })
            }
        }

        /// It may return early. Read the socket between two waits, since that is what sets the event again.
        pub fn wait(&self, socket: &UdpSocket, timeout: Duration) -> io::Result<()> {
            // In units of 100 ns. A negative time counts from now.
            let due = -((timeout.min(Duration::from_secs(3600)).as_nanos() / 100).max(1) as i64);
            let (handles, mut events) =
                ([&self.readable, &self.timer].map(AsRawHandle::as_raw_handle), WSANETWORKEVENTS::default());
            // SAFETY: the handles are open, and the pointers are to locals of the right types.
            unsafe {
                check(SetWaitableTimer(handles[1], &raw const due, 0, None, null(), 0) != 0)?;
                check(WaitForMultipleObjects(2, handles.as_ptr(), 0, INFINITE) != WAIT_FAILED)?;
                check(
                    WSAEnumNetworkEvents(socket.as_raw_socket() as _, handles[0] as _, &raw mut events) == 0,
                )
            }
        }
    }
}
