//! Keeps the work of a build within Cargo's jobserver.
//!
//! Every thread that works holds a slot. The first slot is the token that the process started with.
//! A thread that waits for another machine is *away*, and holds none.

mod map;

use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::locked;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, mpsc};

/// The threads for each job that may wait for a shared cache.
const LOOKUPS_PER_JOB: usize = 3;

pub struct Jobs {
    server: Option<(jobserver::Client, jobserver::HelperThread)>,
    limit: usize,
    /// The limit is the user's own, and may be below what the jobserver allows.
    capped: bool,
    /// How many threads beyond the limit may have work in hand, because others are away.
    most_away: usize,
    slots: Arc<(Mutex<Slots>, Condvar)>,
    pub(crate) workload: Workload,
}

#[derive(Default)]
struct Slots {
    taken: usize,
    away: usize,
    /// The tools that run on this machine. They are counted only where threads can be away.
    tools: usize,
    /// The slots that need no token of ours: the first one, or those that a build tool's jobs bring or that are lent.
    granted: usize,
    /// Set while a build tool runs a fixed number of jobs, which leaves no more slots than are granted.
    is_fixed: bool,
    tokens: Vec<jobserver::Acquired>,
    requested: usize,
    /// Cost and ticket of each thread that waits.
    waiting: BTreeSet<(u64, usize)>,
    tickets: usize,
}

/// The work that has been announced and has not ended.
#[derive(Default)]
pub(crate) struct Workload {
    pub weight: AtomicU64,
    pub claims: AtomicUsize,
    /// How many of the claims are those of a build tool's commands.
    pub commands: AtomicUsize,
    /// How many actions other machines take at once.
    pub workers: AtomicUsize,
}

impl Slots {
    /// Other crates' builds could use the tokens that nobody here waits for.
    fn give_back_spare_tokens(&mut self) {
        self.tokens.truncate((self.taken + self.waiting.len()).saturating_sub(self.granted));
    }
}

/// The jobserver that this process was started with.
pub fn inherited_server() -> Option<&'static jobserver::Client> {
    static SERVER: OnceLock<Option<jobserver::Client>> = OnceLock::new();
    // SAFETY: the descriptors are checked to be pipes, and are taken over only once.
    SERVER.get_or_init(|| unsafe { jobserver::Client::from_env_ext(true) }.client.ok()).as_ref()
}

/// Runs a closure when it is dropped, so that a panic cannot lose a slot.
struct Finally<F: Fn()>(F);

impl<F: Fn()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Jobs {
    pub fn new(env: &Environment, asked: Option<usize>) -> Result<Self> {
        let server = inherited_server().cloned();
        let cap = env.unwatched("CUDAGEN_JOBS").map(|text| {
            let number = text.trim().parse().ok().filter(|number| *number > 0);
            number.ok_or_else(|| {
                Error::new(ErrorKind::Config, format!("CUDAGEN_JOBS cannot be `{text}`")).fix("use a number from 1 up")
            })
        });
        let own = asked.or(cap.transpose()?);
        let cargo = env.unwatched("NUM_JOBS").and_then(|text| text.parse().ok());
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let limit = own.or(cargo).unwrap_or_else(cores).max(1);
        super::memory::bound_own_heap(limit);
        Ok(Self { capped: own.is_some(), ..Self::with(server, limit) })
    }

    fn with(server: Option<jobserver::Client>, limit: usize) -> Self {
        let slots = Arc::new((Mutex::new(Slots { taken: 1, granted: 1, ..Slots::default() }), Condvar::new()));
        let shared = slots.clone();
        let receive = move |token: std::io::Result<_>| {
            let mut slots = locked(&shared.0);
            slots.requested -= 1;
            slots.tokens.extend(token);
            slots.give_back_spare_tokens();
            shared.1.notify_all();
        };
        let server = server.and_then(|client| Some((client.clone(), client.into_helper_thread(receive).ok()?)));
        Self { server, limit, capped: false, most_away: 0, slots, workload: Default::default() }
    }

    /// The most jobs that run at once.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Lets further work start while threads are away. `workers` is `None` where they only ask a shared cache.
    pub(crate) fn allow_away(&mut self, workers: Option<usize>) {
        self.most_away = workers.unwrap_or(LOOKUPS_PER_JOB * self.limit);
        super::memory::bound_own_heap(self.limit + workers.unwrap_or(0));
    }

    /// Frees the caller's slot while it waits for another machine.
    ///
    /// It comes back at once, even if no slot is free: it may hold a lock for which the threads in all slots wait.
    pub(crate) fn away<R>(&self, wait: impl FnOnce() -> R) -> R {
        let (lock, changed) = &*self.slots;
        let mut slots = locked(lock);
        slots.taken -= 1;
        slots.away += 1;
        slots.give_back_spare_tokens();
        changed.notify_all();
        drop(slots);
        let _back = Finally(|| {
            let mut slots = locked(lock);
            slots.taken += 1;
            slots.away -= 1;
        });
        wait()
    }

    /// Keeps the tools of this machine within the limit, which threads that have come back may exceed.
    pub fn with_core<R>(&self, run: impl FnOnce() -> R) -> R {
        if self.most_away == 0 {
            return run();
        }
        let (lock, changed) = &*self.slots;
        let mut slots = locked(lock);
        while slots.tools >= self.allowed(&slots).max(1) {
            self.request_token(&mut slots);
            slots = changed.wait(slots).unwrap_or_else(PoisonError::into_inner);
        }
        slots.tools += 1;
        drop(slots);
        let _end = Finally(|| {
            locked(lock).tools -= 1;
            changed.notify_all();
        });
        run()
    }

    fn allowed(&self, slots: &Slots) -> usize {
        match &self.server {
            _ if slots.is_fixed => slots.granted,
            Some(_) => self.limit.min(slots.tokens.len() + slots.granted),
            None => self.limit,
        }
    }

    /// Whether a further piece of work may start.
    fn has_room(&self, slots: &Slots) -> bool {
        slots.taken < self.allowed(slots) && slots.taken + slots.away < self.limit + self.most_away
    }

    fn request_token(&self, slots: &mut Slots) {
        let wanted = (slots.taken + slots.waiting.len()).min(self.limit).saturating_sub(slots.granted);
        let lacks_token = !slots.is_fixed && slots.tokens.len() + slots.requested < wanted;
        if let Some((_, helper)) = self.server.as_ref().filter(|_| lacks_token) {
            helper.request_token();
            slots.requested += 1;
        }
    }

    /// Lets `make` take its tokens from Cargo, if that alone keeps it within the limit. Returns whether it does.
    pub fn hand_over(&self, command: &mut std::process::Command) -> bool {
        match &self.server {
            Some((client, _)) if cfg!(target_os = "linux") && !self.capped => {
                client.configure_make(command);
                true
            }
            _ => false,
        }
    }

    /// The `MAKEFLAGS` with which Ninja 1.13 takes its tokens from Cargo, if that alone keeps it within the limit.
    pub fn flags_for_ninja(&self) -> Option<String> {
        let (client, _) = self.server.as_ref().filter(|_| !self.capped)?;
        let mut command = std::process::Command::new("ninja");
        client.configure_make(&mut command);
        let (_, flags) = command.get_envs().find(|(name, _)| *name == "MAKEFLAGS")?;
        named_jobserver(flags?.to_str()?)
    }

    /// Takes the tokens that come free within a moment, for a tool that must be told its job count.
    pub fn reserve(&self) -> (usize, Vec<jobserver::Acquired>) {
        let Some((client, _)) = &self.server else { return (self.limit, Vec::new()) };
        let (sender, arrivals) = mpsc::channel();
        let forward = move |token: std::io::Result<_>| {
            if let Ok(token) = token {
                let _ = sender.send(token);
            }
        };
        let Ok(helper) = client.clone().into_helper_thread(forward) else { return (1, Vec::new()) };
        for _ in 1..self.limit {
            helper.request_token();
        }
        let next = |_| arrivals.recv_timeout(std::time::Duration::from_millis(500)).ok();
        let tokens: Vec<_> = (1..self.limit).map_while(next).collect();
        (tokens.len() + 1, tokens)
    }

    /// Gives the caller's slot to a build tool while `wait` runs. No other thread may hold a slot at that time.
    ///
    /// `reserved` is the tool's fixed number of jobs. Without one, the tool takes a token for each of its jobs.
    pub fn lend<R>(&self, reserved: Option<usize>, wait: impl FnOnce() -> R) -> R {
        let set = |taken, granted, is_fixed| {
            let mut slots = locked(&self.slots.0);
            (slots.taken, slots.granted, slots.is_fixed) = (taken, granted, is_fixed);
        };
        set(0, reserved.unwrap_or(0), reserved.is_some());
        let _back = Finally(|| set(1, 1, false));
        wait()
    }

    /// Does one job of the build tool to which the slots are lent. `work` holds a slot, and so may call `map`.
    pub fn for_build_tool<R>(&self, work: impl FnOnce() -> R) -> R {
        let (lock, changed) = &*self.slots;
        let mut slots = locked(lock);
        let brought = usize::from(!slots.is_fixed);
        slots.granted += brought;
        slots.tickets += 1;
        // Nested work may be using the slot that the tool counts as free.
        let place = (u64::MAX, slots.tickets);
        slots.waiting.insert(place);
        while slots.is_fixed && !self.has_room(&slots) {
            slots = changed.wait(slots).unwrap_or_else(PoisonError::into_inner);
        }
        slots.waiting.remove(&place);
        slots.taken += 1;
        changed.notify_all();
        drop(slots);
        let _leave = Finally(|| {
            let mut slots = locked(lock);
            (slots.taken, slots.granted) = (slots.taken - 1, slots.granted - brought);
            slots.give_back_spare_tokens();
            changed.notify_all();
        });
        work()
    }
}

/// Ninja opens a FIFO or a Windows semaphore by its name. It refuses inherited descriptors, and `--jobserver-fds`.
fn named_jobserver(make_flags: &str) -> Option<String> {
    let (_, name) = make_flags.rsplit_once("--jobserver-auth=")?;
    let is_named = if cfg!(windows) { !name.contains(',') } else { name.starts_with("fifo:") };
    (is_named && !name.contains(' ')).then(|| format!("-j --jobserver-auth={name}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    #[test]
    #[cfg(unix)]
    fn ninja_gets_only_a_jobserver_that_has_a_name() {
        let fifo = named_jobserver("-j --jobserver-fds=fifo:/f --jobserver-auth=fifo:/f");
        assert_eq!(fifo.as_deref(), Some("-j --jobserver-auth=fifo:/f"));
        assert_eq!(Jobs::with(Some(jobserver::Client::new(2).unwrap()), 3).flags_for_ninja(), None);
    }

    #[test]
    fn costliest_first_with_results_in_order() {
        let started = Mutex::new(Vec::new());
        let work = |n: &u64| {
            started.lock().unwrap().push(*n);
            n * 10
        };
        assert_eq!(Jobs::with(None, 1).map(&[2, 9, 4], |n| *n, work), [20, 90, 40]);
        assert_eq!(started.into_inner().unwrap(), [9, 4, 2]);
    }

    #[test]
    fn uses_every_token_and_gives_them_back() {
        let server = jobserver::Client::new(2).unwrap();
        let together = std::sync::Barrier::new(3);
        assert_eq!(Jobs::with(Some(server.clone()), 100).map(&[0; 9], |_| 0, |_| together.wait()).len(), 9);
        assert_eq!(server.available().unwrap(), 2);
    }

    #[test]
    fn a_build_tools_jobs_and_their_nested_work_share_the_slots() {
        let server = jobserver::Client::new(2).unwrap();
        let jobs = Jobs::with(Some(server.clone()), 8);
        let now = AtomicUsize::new(0);
        let most = AtomicUsize::new(0);
        let together = std::sync::Barrier::new(3);
        let leaf = |_: &u8| {
            most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(std::time::Duration::from_micros(300));
            now.fetch_sub(1, SeqCst);
        };
        let job = || jobs.for_build_tool(|| jobs.map(&[0; 4], |_| 0, leaf));
        let jobs_in_turn = |server: Option<&jobserver::Client>| {
            for _ in 0..10 {
                let _token = server.map(|server| server.acquire().unwrap());
                job();
            }
        };
        let lone_job = || jobs.for_build_tool(|| jobs.map(&[0; 3], |_| 0, |_| together.wait()));
        jobs.lend(Some(3), || {
            lone_job();
            std::thread::scope(|scope| {
                for _ in 0..3 {
                    scope.spawn(|| jobs_in_turn(None));
                }
            });
        });
        jobs.lend(None, || {
            lone_job();
            std::thread::scope(|scope| {
                scope.spawn(|| jobs_in_turn(Some(&server)));
                scope.spawn(|| jobs_in_turn(None));
            });
        });
        assert!(most.into_inner() <= 3);
    }

    #[test]
    fn work_that_is_away_takes_no_slot_and_local_tools_stay_within_the_tokens() {
        let server = jobserver::Client::new(1).unwrap();
        let mut jobs = Jobs::with(Some(server.clone()), 2);
        jobs.allow_away(Some(100));
        let all_away = std::sync::Barrier::new(100);
        let now = AtomicUsize::new(0);
        let most = AtomicUsize::new(0);
        let tool = || {
            most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(std::time::Duration::from_micros(200));
            now.fetch_sub(1, SeqCst);
        };
        let work = |_: &u8| {
            jobs.away(|| all_away.wait());
            jobs.with_core(tool);
        };
        jobs.map(&[0; 25], |_| 0, |_| jobs.map(&[0; 4], |_| 0, work));
        assert!(most.into_inner() <= 2);
        assert_eq!(locked(&jobs.slots.0).taken, 1);
    }

    #[test]
    fn a_thread_comes_back_although_every_slot_waits_for_its_lock() {
        let mut jobs = Jobs::with(None, 1);
        jobs.allow_away(None);
        let turns = Mutex::new(0);
        let work = |_: &u8| {
            let mut turns = locked(&turns);
            jobs.away(|| std::thread::sleep(std::time::Duration::from_millis(5)));
            jobs.with_core(|| *turns += 1);
        };
        jobs.map(&[0; 9], |_| 0, work);
        assert_eq!(turns.into_inner().unwrap(), 9);
    }

    #[test]
    fn nested_work_stays_within_the_tokens() {
        let jobs = Jobs::with(Some(jobserver::Client::new(2).unwrap()), 8);
        let now = AtomicUsize::new(0);
        let most = AtomicUsize::new(0);
        let leaf = |n: &u64| {
            most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(std::time::Duration::from_micros(100 * n));
            now.fetch_sub(1, SeqCst);
            *n
        };
        for _ in 0..20 {
            let sums = jobs.map(
                &[1, 2, 3, 4, 5],
                |n| *n,
                |n| jobs.map(&[*n, 1, 7], |n| *n, leaf).iter().sum::<u64>() + leaf(n),
            );
            assert_eq!(sums, [10, 12, 14, 16, 18]);
        }
        assert!(most.into_inner() <= 3);
        assert_eq!(locked(&jobs.slots.0).taken, 1);
    }
}
