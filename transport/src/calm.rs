//! Keeps a task from waking itself through the runtime.
//!
//! tokio takes a wake that comes during a poll for a wish to yield, and rouses another thread to
//! share the work. That costs more than a small call does.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

const ASLEEP: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

/// Polls `future` again at once if it was woken meanwhile, and yields only after `most_polls`.
pub(crate) async fn calmly<F: Future>(future: F, most_polls: usize) -> F::Output {
    let (mut future, alarm) = (pin!(future), Arc::new(Alarm::default()));
    let waker = Waker::from(alarm.clone());
    poll_fn(|task| {
        alarm.task.register(task.waker());
        for _ in 0..most_polls {
            alarm.state.store(POLLING, SeqCst);
            let outcome = future.as_mut().poll(&mut Context::from_waker(&waker));
            if outcome.is_ready()
                || alarm.state.compare_exchange(POLLING, ASLEEP, SeqCst, SeqCst).is_ok()
            {
                return outcome;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[derive(Default)]
struct Alarm {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, SeqCst) == ASLEEP {
            self.task.wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_future_that_keeps_waking_itself_yields_in_the_end() {
        let mut polls = 0;
        let restless = poll_fn(|context| {
            polls += 1;
            context.waker().wake_by_ref();
            Poll::<()>::Pending
        });
        assert_eq!(calmly(restless, 3).now_or_never(), None);
        assert_eq!(polls, 3);
    }
}
