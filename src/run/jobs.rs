//! Runs jobs in parallel, costliest first, within Cargo's jobserver.

use crate::environment::Environment;
use crate::error::{Error, Result};
use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, OnceLock};

pub(crate) struct Jobs {
    server: Option<jobserver::Client>,
    limit: usize,
    /// The limit is the user's own, and may be below what the jobserver allows.
    capped: bool,
}

type Work<'a> = Box<dyn FnOnce() + Send + 'a>;

enum Event {
    Token(jobserver::Acquired),
    Finished,
}

/// Tells the dispatcher that a job ended, even if it panicked.
struct Running(Sender<Event>);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.send(Event::Finished);
    }
}

impl Jobs {
    pub fn new(env: &Environment, asked: Option<usize>) -> Result<Self> {
        static SERVER: OnceLock<Option<jobserver::Client>> = OnceLock::new();
        // SAFETY: the descriptors are checked to be pipes, and are taken over only once.
        let server = SERVER.get_or_init(|| unsafe { jobserver::Client::from_env_ext(true) }.client.ok()).clone();
        let cap = env.unwatched("CUDAGEN_JOBS").map(|text| {
            let number = text.trim().parse().ok().filter(|number| *number > 0);
            number.ok_or_else(|| Error::new(format!("CUDAGEN_JOBS cannot be `{text}`")).fix("use a number from 1 up"))
        });
        let cargo = env.unwatched("NUM_JOBS").and_then(|text| text.parse().ok());
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let own = asked.or(cap.transpose()?);
        Ok(Self { server, limit: own.or(cargo).unwrap_or_else(cores).max(1), capped: own.is_some() })
    }

    /// Lets make take its tokens from Cargo, where that alone keeps it within the limit.
    pub fn hand_over(&self, command: &mut std::process::Command) -> bool {
        let server = self.server.as_ref().filter(|_| cfg!(target_os = "linux") && !self.capped);
        server.inspect(|server| server.configure_make(command)).is_some()
    }

    /// Takes the tokens that come free within a moment, for a tool that must be told its job count.
    pub fn reserve(&self) -> (usize, Vec<jobserver::Acquired>) {
        let Some(server) = self.server.clone() else { return (self.limit, Vec::new()) };
        let (sender, arrivals) = mpsc::channel();
        let helper = server.into_helper_thread(move |token| drop(token.map(|token| sender.send(token))));
        helper.iter().for_each(|helper| (1..self.limit).for_each(|_| helper.request_token()));
        let next = |_| arrivals.recv_timeout(std::time::Duration::from_millis(500)).ok();
        let tokens: Vec<_> = (1..self.limit).map_while(next).collect();
        (tokens.len() + 1, tokens)
    }

    /// Applies `work` to every item, and gives the results in the items' order.
    pub fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        cost: impl Fn(&T) -> u64,
        work: impl Fn(&T) -> R + Sync,
    ) -> Vec<R> {
        let results: Vec<Mutex<Option<R>>> = items.iter().map(|_| Mutex::new(None)).collect();
        let work = &work;
        let mut waiting: Vec<(u64, Work)> = Vec::new();
        for (item, result) in items.iter().zip(&results).rev() {
            waiting.push((cost(item), Box::new(move || *crate::locked(result) = Some(work(item)))));
        }
        waiting.sort_by_key(|(cost, _)| *cost);
        self.dispatch(waiting);
        results.iter().filter_map(|result| crate::locked(result).take()).collect()
    }

    /// Starts the jobs from the back. One runs on the token that this process already holds.
    fn dispatch(&self, mut waiting: Vec<(u64, Work)>) {
        let (sender, events) = mpsc::channel();
        let to_dispatcher = sender.clone();
        let helper = self.server.clone().filter(|_| waiting.len() > 1).map(|server| {
            server.into_helper_thread(move |token| drop(token.map(|token| to_dispatcher.send(Event::Token(token)))))
        });
        let (mut tokens, mut running, mut requested) = (Vec::new(), 0, 0);
        std::thread::scope(|scope| {
            loop {
                let allowed = if helper.is_some() { self.limit.min(tokens.len() + 1) } else { self.limit };
                while running < allowed
                    && let Some((_, work)) = waiting.pop()
                {
                    running += 1;
                    let guard = Running(sender.clone());
                    scope.spawn(move || (work(), drop(guard)));
                }
                if running == 0 {
                    break;
                }
                tokens.truncate(running - 1);
                while let Some(Ok(helper)) = &helper
                    && requested < waiting.len().min(self.limit - running)
                {
                    helper.request_token();
                    requested += 1;
                }
                match events.recv() {
                    Ok(Event::Token(token)) => {
                        requested -= 1;
                        tokens.push(token);
                    }
                    Ok(Event::Finished) | Err(_) => running -= 1,
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    #[test]
    fn costliest_first_with_results_in_order() {
        let started = Mutex::new(Vec::new());
        let results = Jobs { server: None, limit: 1, capped: false }.map(
            &[2, 9, 4],
            |n| *n,
            |n| {
                started.lock().unwrap().push(*n);
                n * 10
            },
        );
        assert_eq!((results, started.into_inner().unwrap()), (vec![20, 90, 40], vec![9, 4, 2]));
    }

    #[test]
    fn uses_every_token_and_no_more_and_gives_them_back() {
        let server = jobserver::Client::new(2).unwrap();
        let (now, most, together) = (AtomicUsize::new(0), AtomicUsize::new(0), std::sync::Barrier::new(3));
        Jobs { server: Some(server.clone()), limit: 100, capped: false }.map(
            &[0; 9],
            |_| 0,
            |_| {
                most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
                together.wait();
                now.fetch_sub(1, SeqCst);
            },
        );
        assert_eq!((most.into_inner(), server.available().unwrap()), (3, 2));
    }
}
