//! Answers a build's requests side by side, and watches whether the server still answers at all.

use crate::blob::Share;
use crate::cache::{Cache, Fetched};
use crate::fault::{Fault, Result, Scope, blocking, within};
use crate::grpc::execution::Workers;
use crate::grpc::outputs::Executed;
use crate::settings::Settings;
use cudagen_base::locked;
use cudagen_exec::remote::protocol::{self, Reply, Request, Role, Traffic};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

/// After so long without any answer, the server is pinged. It is down if the ping takes longer than [`PING_LIMIT`].
///
/// A build may wait for a cache and then for an executor, and twice the sum of these must stay below ten seconds.
const QUIET: Duration = Duration::from_millis(800);
const PING_LIMIT: Duration = Duration::from_millis(3500);
/// After so many requests in a row that failed in every attempt, the server is down even if it answers pings.
const MOST_FAILURES: usize = 5;
/// A busy line can delay a ping. So many in a row may be late while other requests are answered.
const MOST_LATE_PINGS: usize = 3;

enum Client {
    Cache(Cache),
    Workers(Box<Workers>),
}

struct Helper {
    role: Role,
    client: Client,
    settings: Arc<Settings>,
    waiting: Mutex<Waiting>,
}

struct Waiting {
    requests: usize,
    /// When the server last answered, or when the waiting began.
    since: Instant,
    failures: usize,
}

/// A reply, with the memory that it holds.
struct Answer {
    reply: Reply,
    share: Share,
}

fn write(number: u64, reply: &Reply) -> io::Result<()> {
    let frame = protocol::frame(number, reply);
    let mut output = io::stdout().lock();
    output.write_all(&frame)?;
    output.flush()
}

/// Returns once the build has closed the helper's input, or the server is down.
pub fn run(role: Role, settings: cudagen_base::error::Result<Settings>) -> io::Result<()> {
    let settings = match settings {
        Ok(settings) => Arc::new(settings),
        Err(error) => return write(0, &Reply::Down(error.in_one_line())),
    };
    #[allow(deprecated, reason = "only for its lack of post-quantum key exchange; Cargo.toml says why it is used")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    cudagen_exec::return_large_buffers();
    let (sender, requests) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        while protocol::read_frame(&mut input).is_ok_and(|request| sender.send(request).is_ok()) {}
    });
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(1).max_blocking_threads(8).enable_all().build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, serve(role, settings.clone(), requests));
    let written = outcome.or_else(|fault| write(0, &Reply::Down(settings.fit_to_show(&fault.reason))));
    // A read from a share that hangs would keep the runtime from ending.
    runtime.shutdown_background();
    written
}

async fn serve(
    role: Role,
    settings: Arc<Settings>,
    mut requests: mpsc::UnboundedReceiver<(u64, Request)>,
) -> Result<()> {
    let open = async {
        match (role, &settings.cache, &settings.executor) {
            (Role::Read | Role::Write, Some(store), _) => Ok(Client::Cache(Cache::open(&settings, store, role).await?)),
            (Role::Execute, _, Some(service)) => Ok(Client::Workers(Workers::open(&settings, service).await?.into())),
            _ => Err(Fault::of_server("it has no address")),
        }
    };
    let client = within(PING_LIMIT, open).await?;
    let helper = Arc::new(Helper {
        role,
        client,
        settings,
        waiting: Mutex::new(Waiting { requests: 0, since: Instant::now(), failures: 0 }),
    });
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn_local(helper.clone().watch());
    loop {
        tokio::select! {
            request = requests.recv() => match request {
                Some((number, request)) => drop(tasks.spawn_local(helper.clone().answer(number, request))),
                None => return Ok(()),
            },
            Some(ended) = tasks.join_next() => ended.map_err(|error| Fault::of_server(error.to_string()))??,
        }
    }
}

impl Helper {
    async fn ping(&self) -> Result<()> {
        let ping = match &self.client {
            Client::Cache(cache) => cache.ping().boxed_local(),
            Client::Workers(workers) => workers.ping().boxed_local(),
        };
        within(PING_LIMIT, ping).await.or_else(|fault| if fault.scope == Scope::Request { Ok(()) } else { Err(fault) })
    }

    /// Ends only with the fault that shows the server to be down.
    async fn watch(self: Arc<Self>) -> Result<()> {
        let mut late_pings = 0;
        loop {
            tokio::time::sleep(QUIET / 4).await;
            let Waiting { requests, since, .. } = *locked(&self.waiting);
            if requests == 0 || since.elapsed() < QUIET {
                continue;
            }
            let began = Instant::now();
            let outcome = self.ping().await;
            let mut waiting = locked(&self.waiting);
            match outcome {
                Ok(()) => late_pings = 0,
                Err(_) if waiting.since > began && late_pings < MOST_LATE_PINGS => late_pings += 1,
                Err(fault) => return Err(fault),
            }
            waiting.since = Instant::now();
        }
    }

    /// Whether a fault is the server's, and not only one request's.
    async fn is_down_after(&self, fault: &Fault) -> bool {
        match fault.scope {
            Scope::Request => false,
            Scope::Server => true,
            Scope::Transient(_) => {
                locked(&self.waiting).failures += 1;
                let has_failed_often = locked(&self.waiting).failures >= MOST_FAILURES;
                has_failed_often || self.ping().await.is_err()
            }
        }
    }

    /// This is no `async fn`, because a store must be announced before the next request is read.
    fn answer(self: Arc<Self>, number: u64, request: Request) -> impl Future<Output = Result<()>> {
        let mut waiting = locked(&self.waiting);
        if waiting.requests == 0 {
            waiting.since = Instant::now();
        }
        waiting.requests += 1;
        drop(waiting);
        let work = self.clone().start(request);
        async move {
            let Answer { reply, share } = match work.await {
                Ok(answer) => {
                    locked(&self.waiting).failures = 0;
                    answer
                }
                Err(fault) if self.is_down_after(&fault).await => return Err(fault),
                Err(fault) => Answer { reply: Reply::Failed(self.settings.fit_to_show(&fault.reason)), share: None },
            };
            {
                let mut waiting = locked(&self.waiting);
                waiting.requests -= 1;
                waiting.since = Instant::now();
            }
            blocking(move || write(number, &reply).map_err(|error| Fault::of_server(error.to_string()))).await?;
            drop(share);
            Ok(())
        }
    }

    fn start(self: Arc<Self>, request: Request) -> LocalBoxFuture<'static, Result<Answer>> {
        let announced = match (&self.client, &request) {
            (Client::Cache(cache), Request::Store { key, .. }) => Some(cache.announce(key)),
            _ => None,
        };
        let fetched = |Fetched { entries, traffic, share }| Answer { reply: Reply::Done { entries, traffic }, share };
        let done = move |traffic| fetched(Fetched { traffic, ..Fetched::default() });
        Box::pin(async move {
            let may_write = self.role == Role::Write;
            match (&self.client, request, announced) {
                (Client::Cache(cache), Request::Probe, _) if may_write => {
                    cache.leave_marker().await.map(|()| done(Traffic::default()))
                }
                (Client::Cache(cache), Request::Probe, _) => cache.fetch_marker().await.map(fetched),
                (Client::Cache(cache), Request::Fetch { key }, _) => cache.fetch(&key).await.map(fetched),
                (Client::Cache(cache), Request::Store { path, .. }, Some(announced)) if may_write => {
                    cache.store(announced, path).await.map(done)
                }
                (Client::Cache(cache), Request::Link { key, members }, _) if may_write => {
                    cache.link(&key, members).await.map(done)
                }
                (Client::Workers(workers), Request::Probe, _) => {
                    workers.probe().await.map(|()| done(Traffic::default()))
                }
                (Client::Workers(workers), Request::Execute(command), _) => {
                    let Executed { mut execution, share } = workers.execute(&command).await?;
                    if !execution.has_succeeded {
                        execution.printed = self.settings.fit_to_show(&execution.printed);
                    }
                    Ok(Answer { reply: Reply::Executed(execution), share })
                }
                _ => Err(Fault::of_request("the helper has another role")),
            }
        })
    }
}
