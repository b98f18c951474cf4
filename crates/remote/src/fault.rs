//! What can go wrong with a request, and what is tried again.

use std::time::Duration;

/// The pauses before the further attempts. They are short, because the work can always be done without the server.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
/// The longest pause that a server may ask for.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long a call may take apart from its transfer, and how long that may stall. A server that answers nothing at all is noticed sooner.
pub const PATIENCE: Duration = Duration::from_secs(8);
/// The bytes in a second below which a transfer counts as stalled.
const LEAST_RATE: u64 = 64 << 10;

/// What the libraries say of a user's usual mistakes, and the fix for each.
const HINTS: &[(&str, &str)] = &[
    ("InvalidContentType", "if the server has no TLS, use http:// or grpc://"),
    ("frame with invalid size", "if the server has TLS, use grpcs://, and if it speaks no gRPC, http(s)://"),
    ("unexpected message from connection", "if the server speaks gRPC, use grpc(s)://"),
    ("CaUsedAsEndEntity", "a self-signed certificate needs `basicConstraints=CA:FALSE`"),
    ("UnknownIssuer", "name the issuer's certificate in SSL_CERT_FILE"),
];

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Clone, Debug)]
pub struct Fault {
    pub scope: Scope,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// The same call may succeed after at least this pause.
    Transient(Duration),
    Request,
    Server,
}

impl Fault {
    pub fn transient(reason: impl Into<String>) -> Self {
        Self { scope: Scope::Transient(Duration::ZERO), reason: reason.into() }
    }

    pub fn of_request(reason: impl Into<String>) -> Self {
        Self { scope: Scope::Request, reason: reason.into() }
    }

    pub fn of_server(reason: impl Into<String>) -> Self {
        Self { scope: Scope::Server, reason: reason.into() }
    }
}

/// The network's libraries wrap an error many times, and only the innermost says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string();
    match HINTS.iter().find(|(words, _)| cause.contains(words)) {
        Some((_, hint)) => format!("{cause}; {hint}"),
        None => cause,
    }
}

pub async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| Fault::of_server(format!("it did not answer within {:.1} s", limit.as_secs_f64()));
    tokio::time::timeout(limit, call).await.map_err(silent)?
}

/// Makes a call that moves this many bytes, and that may safely be made twice.
pub async fn retried<T, F: Future<Output = Result<T>>>(bytes: u64, call: impl Fn() -> F) -> Result<T> {
    let mut attempts = Attempts::default();
    loop {
        match within(PATIENCE + Duration::from_secs(bytes / LEAST_RATE), call()).await {
            Ok(value) => return Ok(value),
            Err(fault) => attempts.pause_after(fault).await?,
        }
    }
}

#[derive(Default)]
pub struct Attempts {
    failed: usize,
}

impl Attempts {
    /// Waits until the next attempt may be made. It fails if there is to be none.
    pub async fn pause_after(&mut self, fault: Fault) -> Result<()> {
        let Scope::Transient(asked) = fault.scope else { return Err(fault) };
        let pause = PAUSES.get(self.failed).filter(|_| asked <= LONGEST_PAUSE);
        tokio::time::sleep(asked.max(*pause.ok_or(fault)?)).await;
        self.failed += 1;
        Ok(())
    }
}

/// Runs work that would hold up the other requests, such as hashing.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Fault::of_request(error.to_string()))?
}

impl From<cudagen_base::error::Error> for Fault {
    fn from(error: cudagen_base::error::Error) -> Self {
        Self::of_request(error.summary())
    }
}
