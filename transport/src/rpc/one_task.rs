//! Runs all the parts of a connection in one task.
//!
//! hyper and tonic make three tasks or more of a connection, and a call passes through each of them
//! both ways. Every hand-off may wake another thread, which costs more than the call does.

use std::pin::pin;
use std::task::Poll;

use futures_util::future::{BoxFuture, poll_fn};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;

use crate::calm::calmly;

/// Enough for calls to pass through every part and back several times.
const MOST_POLLS: usize = 16;

/// Adds parts to a [`OneTask`].
#[derive(Clone)]
pub(super) struct Spawner(mpsc::UnboundedSender<BoxFuture<'static, ()>>);

pub(super) struct OneTask(mpsc::UnboundedReceiver<BoxFuture<'static, ()>>);

impl Spawner {
    pub fn spawn(&self, part: impl Future + Send + 'static) {
        self.0.send(Box::pin(part.map(drop))).ok();
    }
}

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, part: F) {
        self.spawn(part);
    }
}

impl OneTask {
    pub fn new() -> (Self, Spawner) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(receiver), Spawner(sender))
    }

    /// Runs the parts for as long as `main` takes, and then drops them.
    pub async fn run<T>(mut self, main: impl Future<Output = T>) -> T {
        let (mut main, mut parts) = (pin!(main), FuturesUnordered::new());
        let all = poll_fn(|context| {
            // First, so that busy parts cannot use up the task's budget before it.
            if let Poll::Ready(outcome) = main.as_mut().poll(context) {
                return Poll::Ready(outcome);
            }
            while let Poll::Ready(Some(part)) = self.0.poll_recv(context) {
                parts.push(part);
            }
            while let Poll::Ready(Some(())) = parts.poll_next_unpin(context) {}
            Poll::Pending
        });
        calmly(all, MOST_POLLS).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn parts_hear_each_other_and_other_threads_and_end_with_the_main_one() {
        let (task, spawner) = OneTask::new();
        let (questions, mut asked) = mpsc::unbounded_channel::<u32>();
        let (relay, relayed) = std::sync::mpsc::channel();
        let (answers, mut answered) = mpsc::unbounded_channel();
        let echo = std::thread::spawn(move || relayed.iter().try_for_each(|it| answers.send(it)));
        let main = async {
            spawner.spawn(async move {
                while let Some(number) = asked.recv().await {
                    relay.send(number).unwrap();
                }
            });
            for number in 0..1000 {
                questions.send(number).unwrap();
                assert_eq!(answered.recv().await, Some(number));
            }
        };
        task.run(main).await;
        assert!(questions.is_closed());
        echo.join().unwrap().unwrap();
    }
}
