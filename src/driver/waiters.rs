//! The async tasks that wait on one host. Adding, cancelling and waking each take constant time for a task.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct List {
    /// Counts the times that all were woken, each of which empties the list.
    epoch: u64,
    wakers: Vec<Option<Waker>>,
    /// The indexes in `wakers` of cancelled futures.
    free: Vec<usize>,
    /// An empty vector, kept so that waking allocates nothing.
    spare: Vec<Option<Waker>>,
}

#[derive(Default)]
pub(super) struct Waiters(Mutex<List>);

impl Wake for Waiters {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    /// A waker may take locks of its own, so none is called under this one.
    fn wake_by_ref(self: &Arc<Self>) {
        let mut wakers = {
            let list = &mut *lock(&self.0);
            list.epoch += 1;
            list.free.clear();
            std::mem::replace(&mut list.wakers, std::mem::take(&mut list.spare))
        };
        wakers.drain(..).flatten().for_each(Waker::wake);
        lock(&self.0).spare = wakers;
    }
}

/// One future's entry among the waiters. Dropping it removes the entry.
pub(super) struct Registration<'a> {
    waiters: &'a Waiters,
    /// The epoch in which it was added, and its index then.
    entry: Option<(u64, usize)>,
}

impl<'a> Registration<'a> {
    pub fn new(waiters: &'a Waiters) -> Self {
        Self { waiters, entry: None }
    }

    fn index_in(&self, list: &List) -> Option<usize> {
        self.entry.filter(|&(epoch, _)| epoch == list.epoch).map(|(_, index)| index)
    }

    pub fn register(&mut self, waker: &Waker) {
        let waker = Some(waker.clone());
        let mut list = lock(&self.waiters.0);
        let index = self.index_in(&list).or_else(|| list.free.pop()).unwrap_or_else(|| {
            list.wakers.push(None);
            list.wakers.len() - 1
        });
        self.entry = Some((list.epoch, index));
        let replaced = std::mem::replace(&mut list.wakers[index], waker);
        // Dropping a task's last waker can drop its future, and with that another registration.
        drop((list, replaced));
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut list = lock(&self.waiters.0);
        if let Some(index) = self.index_in(&list) {
            list.free.push(index);
            let removed = list.wakers[index].take();
            drop((list, removed));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[derive(Default)]
    struct Wakes(AtomicUsize);

    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    #[test]
    fn each_waiting_future_is_woken_once_and_a_cancelled_one_leaves_nothing() {
        let (waiters, wakes) = (Arc::new(Waiters::default()), Arc::new(Wakes::default()));
        let waker = Waker::from(wakes.clone());
        let mut futures: Vec<_> = (0..10_000).map(|_| Registration::new(&waiters)).collect();
        for round in 1..=3 {
            (0..2).for_each(|_| futures.iter_mut().for_each(|future| future.register(&waker)));
            (0..10_000).for_each(|_| Registration::new(&waiters).register(&waker));
            assert_eq!(lock(&waiters.0).wakers.len(), 10_001);
            waiters.wake_by_ref();
            assert_eq!(wakes.0.load(Relaxed), round * 10_000);
        }
    }
}
