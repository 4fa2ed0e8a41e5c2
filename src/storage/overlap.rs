//! Many requests in flight at once, within the case's limit on threads.
//!
//! Each request waits on a thread of its own. A thread needs a turn to compute, and there are only as many turns as
//! rayon's pool has threads. The other threads are blocked in [`waiting`], or queue for a turn.

use std::cell::Cell;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::base::error::Result;

/// The most requests that one process has in flight.
pub(crate) const IN_FLIGHT: usize = 64;

static COMPUTING: Mutex<usize> = Mutex::new(0);
static FREED: Condvar = Condvar::new();

thread_local! {
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
}

/// The right to compute, until it is dropped.
struct Turn;

impl Turn {
    fn take() -> Self {
        let computing = COMPUTING.lock().unwrap_or_else(PoisonError::into_inner);
        let free = FREED.wait_while(computing, |computing| *computing >= rayon::current_num_threads());
        *free.unwrap_or_else(PoisonError::into_inner) += 1;
        HAS_TURN.set(true);
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if HAS_TURN.replace(false) {
            *COMPUTING.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
            FREED.notify_one();
        }
    }
}

/// Gives up this thread's turn during `wait`, so that another thread can compute. Work in [`overlap`] must do all its
/// blocking through this function, including waits for a lock whose holder may be making a request.
pub(crate) fn waiting<T>(wait: impl FnOnce() -> T) -> T {
    if !HAS_TURN.get() {
        return wait();
    }
    drop(Turn);
    let result = wait();
    // The `Turn` that this thread took in `overlap` is still alive, and will release the new turn when dropped.
    std::mem::forget(Turn::take());
    result
}

/// Gives rayon's pool many threads, for a process that times nothing and whose threads mostly wait for a bucket. It has
/// no effect once the pool is in use.
pub(crate) fn widen_pool() {
    let _ = rayon::ThreadPoolBuilder::new().num_threads(IN_FLIGHT / 2).build_global();
}

/// Does `work` on every item, with their requests overlapping, and returns the results in order.
/// After a failure no more work is started.
pub(crate) fn overlap<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<R>> {
    if items.len() < 2 {
        return items.into_iter().map(work).collect();
    }
    let mut results: Vec<Option<Result<R>>> = items.iter().map(|_| None).collect();
    let threads = items.len().min(IN_FLIGHT);
    let queue = Mutex::new(items.into_iter().zip(&mut results));
    let queue = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let next = || queue().next();
    let serve = || {
        let _turn = Turn::take();
        while let Some((item, result)) = next() {
            if result.insert(work(item)).is_err() {
                queue().by_ref().for_each(drop);
            }
        }
    };
    waiting(|| {
        std::thread::scope(|scope| {
            (0..threads).try_for_each(|_| std::thread::Builder::new().spawn_scoped(scope, serve).map(drop))
        })
    })?;
    results.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;
    use crate::base::error::Error;

    #[test]
    fn all_wait_at_once_and_few_compute_at_once() {
        let (all_waiting, computing, most) = (Barrier::new(IN_FLIGHT), AtomicUsize::new(0), AtomicUsize::new(0));
        let doubled = overlap((0..IN_FLIGHT).collect(), |number| {
            waiting(|| all_waiting.wait());
            most.fetch_max(computing.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(1));
            computing.fetch_sub(1, SeqCst);
            Ok(number * 2)
        });
        assert_eq!(doubled.unwrap(), (0..IN_FLIGHT * 2).step_by(2).collect::<Vec<_>>());
        assert!(most.load(SeqCst) <= rayon::current_num_threads());
    }

    #[test]
    fn a_failure_comes_through_nested_work() {
        let inner =
            |outer| overlap(vec![0, 1], |inner| if outer + inner == 9 { Err(Error::failed("no")) } else { Ok(()) });
        assert_eq!(overlap((0..9).collect(), inner).unwrap_err().to_string(), "no");
    }
}
