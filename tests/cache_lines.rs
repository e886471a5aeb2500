//! Two shards write to no common cache line: each allocates its own tables, and those lie apart.
#![allow(unsafe_code, reason = "an allocator cannot be written without")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tickwire::{Config, Server};

/// Processors fetch lines in pairs.
const LINE: usize = 128;

/// Each live allocation's start and end, and an address that stands for the thread that made it.
static RECORDS: [[AtomicUsize; 3]; 4096] = [const { [const { AtomicUsize::new(0) }; 3] }; _];

thread_local!(static MARK: u8 = const { 0 });

fn this_thread() -> usize {
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

fn replace(old: usize, new: usize) -> Option<&'static [AtomicUsize; 3]> {
    RECORDS.iter().find(|[start, ..]| start.compare_exchange(old, new, SeqCst, SeqCst).is_ok())
}

fn record(start: *mut u8, size: usize) -> *mut u8 {
    if let Some([_, end, thread]) = replace(0, start.addr()) {
        end.store(start.addr() + size, SeqCst);
        thread.store(this_thread(), SeqCst);
    }
    start
}

struct Recording;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Recording {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        record(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        replace(start.addr(), 0);
        // SAFETY: the caller's promise.
        record(unsafe { System.realloc(start, layout, size) }, size)
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        replace(start.addr(), 0);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Recording = Recording;

#[test]
fn the_shards_tables_share_no_line() {
    let _server = Server::bind("127.0.0.1:0", Config::default().shards(2)).unwrap();
    let mut live: Vec<[usize; 3]> =
        RECORDS.iter().map(|record| record.each_ref().map(|field| field.load(SeqCst))).collect();
    live.retain(|&[start, _, thread]| start != 0 && thread != this_thread());
    let shards: BTreeSet<usize> =
        live.iter().filter(|[start, end, _]| end - start > 1 << 20).map(|record| record[2]).collect();
    // The standard library keeps a copy of each thread's name, which nothing writes again.
    live.retain(|[start, end, thread]| shards.contains(thread) && end - start != "tickwire-0".len());
    live.sort_unstable();
    assert!(shards.len() == 2 && live.len() > 60, "{} tables", live.len());
    for [low, high] in live.array_windows() {
        assert!(low[2] == high[2] || (low[1] - 1) / LINE < high[0] / LINE, "{low:x?} is beside {high:x?}");
    }
}
