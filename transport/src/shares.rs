//! What servers use to keep one user from starving the others.
//!
//! A [`Pool`] shares out what may be held for any time, and refuses. A semaphore [`PerUser`] bounds
//! work that ends by itself, and a [`Pace`] the use of the async threads; those make callers wait.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;

/// A user may hold this many times what is left of a pool. So one gets three quarters of it, and
/// each of two gets three sevenths.
const GREED: usize = 3;
/// How long a user's tasks run before they let others have the threads.
const QUANTUM_NS: u64 = 500_000;

/// A value for each user, made on first use, and forgotten some time after its last.
pub struct PerUser<T> {
    values: RwLock<HashMap<Box<str>, Arc<T>>>,
    make: fn() -> T,
}

impl<T> PerUser<T> {
    pub fn new(make: fn() -> T) -> Self {
        Self { values: RwLock::default(), make }
    }

    pub fn of(&self, user: &str) -> Arc<T> {
        if let Some(value) = self.values.read().get(user) {
            return value.clone();
        }
        let mut values = self.values.write();
        if values.len() == values.capacity() {
            values.retain(|_, value| Arc::strong_count(value) > 1);
            let kept = values.len();
            values.reserve(kept);
        }
        values.entry(user.into()).or_insert_with(|| Arc::new((self.make)())).clone()
    }
}

/// An amount of something, of which some is always left for a user who has none.
pub struct Pool(Mutex<Holdings>);

struct Holdings {
    free: usize,
    by_user: HashMap<Arc<str>, usize>,
}

/// Goes back to its pool when it is dropped.
pub struct Portion {
    pool: Arc<Pool>,
    user: Arc<str>,
    amount: usize,
    /// What its user held besides, when it was taken.
    pub beside: usize,
}

impl Pool {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Holdings { free: capacity, by_user: HashMap::new() })))
    }

    /// `None` if the user has its share already.
    pub fn take(self: &Arc<Self>, user: &Arc<str>, amount: usize) -> Option<Portion> {
        let mut holdings = self.0.lock();
        let beside = holdings.by_user.get(user).copied().unwrap_or(0);
        if amount > holdings.free || beside / GREED >= holdings.free {
            return None;
        }
        holdings.free -= amount;
        holdings.by_user.insert(user.clone(), beside + amount);
        Some(Portion { pool: self.clone(), user: user.clone(), amount, beside })
    }
}

impl Drop for Portion {
    fn drop(&mut self) {
        let mut holdings = self.pool.0.lock();
        holdings.free += self.amount;
        match holdings.by_user.get_mut(&self.user) {
            Some(held) if *held > self.amount => *held -= self.amount,
            _ => drop(holdings.by_user.remove(&self.user)),
        }
    }
}

/// One user's time on the async threads. The runtime is fair between tasks, so a user with a
/// thousand would get a thousand turns to another's one. With this, only a few of them are runnable.
pub struct Pace {
    spent_ns: AtomicU64,
    turns: Semaphore,
}

impl Default for Pace {
    /// Lets a user who is alone keep all of the current runtime's threads at work.
    fn default() -> Self {
        let threads = tokio::runtime::Handle::current().metrics().num_workers();
        Self { spent_ns: AtomicU64::new(0), turns: Semaphore::new(threads) }
    }
}

impl Pace {
    /// Returns whether it is time to [give way](Self::give_way).
    pub fn spend(&self, time: Duration) -> bool {
        let time = time.as_nanos() as u64;
        self.spent_ns.fetch_add(time, Relaxed) + time >= QUANTUM_NS
    }

    /// Waits behind the user's other tasks, and then behind whatever else is ready to run.
    pub async fn give_way(&self) {
        let _turn = self.turns.acquire().await;
        tokio::task::yield_now().await;
        self.spent_ns.store(0, Relaxed);
    }

    /// Runs `work` at this pace.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            if self.spend(Duration::ZERO) {
                self.give_way().await;
            }
            let mut has_polled = false;
            let until_woken = poll_fn(|context| {
                if std::mem::replace(&mut has_polled, true) {
                    return Poll::Ready(None);
                }
                let began = Instant::now();
                let outcome = work.as_mut().poll(context);
                self.spend(began.elapsed());
                outcome.map(Some)
            });
            if let Some(outcome) = until_woken.await {
                return outcome;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_users_leave_some_of_a_pool_and_give_all_of_it_back() {
        let pool = Pool::new(1000);
        let grab =
            |user: &str| std::iter::from_fn(|| pool.take(&user.into(), 1)).collect::<Vec<_>>();
        let held = ["ann", "bob", "cyd"].map(grab);
        assert_eq!(held.each_ref().map(Vec::len), [750, 188, 47]);
        assert!(pool.take(&"dee".into(), 15).is_some() && pool.take(&"dee".into(), 16).is_none());
        drop(held);
        assert!(pool.0.lock().free == 1000 && pool.0.lock().by_user.is_empty());
    }

    #[test]
    fn only_the_values_in_use_are_kept() {
        let values = PerUser::new(|| ());
        let held = values.of("ann");
        (0..10_000).for_each(|user| drop(values.of(&user.to_string())));
        assert!(Arc::ptr_eq(&held, &values.of("ann")) && values.values.read().len() < 100);
    }

    #[tokio::test]
    async fn a_thousand_tasks_of_one_user_do_not_come_before_one_of_another() {
        let (pace, done) = (Arc::new(Pace::default()), Arc::new(AtomicU64::new(0)));
        let mut greedy = tokio::task::JoinSet::new();
        for _ in 0..1000 {
            let (pace, done) = (pace.clone(), done.clone());
            greedy.spawn(async move {
                let work = async {
                    pace.spend(Duration::from_nanos(QUANTUM_NS));
                    done.fetch_add(1, Relaxed)
                };
                pace.run(work).await
            });
        }
        let seen = done.clone();
        let before_polite = tokio::spawn(async move { seen.load(Relaxed) }).await.unwrap();
        assert!(before_polite < 50, "{before_polite}");
        greedy.join_all().await;
        assert_eq!(done.load(Relaxed), 1000);
    }
}
