//! Stands between a client and a real server, and does something to the traffic once so many bytes have passed.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub enum Mishap {
    /// Every later piece of traffic is held up for a moment.
    Slow,
    /// Nothing more gets through, but no connection closes.
    Silent,
    /// One connection breaks off.
    Cut,
    /// One piece of traffic has other bytes.
    Garbled,
    /// The traffic waits while this runs once.
    Event(Box<dyn Fn() + Send + Sync>),
}

pub struct Proxy {
    pub port: u16,
    state: Arc<State>,
}

struct State {
    mishap: Mishap,
    /// The number of the server's bytes after which the mishap comes.
    after: u64,
    passed: AtomicU64,
    has_happened: AtomicBool,
    connections: AtomicU64,
    /// The connections that have fallen silent, and must stay open.
    kept: Mutex<Vec<TcpStream>>,
}

impl Proxy {
    pub fn start(server: u16, after: u64, mishap: Mishap) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let has_happened = AtomicBool::new(false);
        let state =
            State { mishap, after, passed: 0.into(), has_happened, connections: 0.into(), kept: Mutex::default() };
        let state = Arc::new(state);
        let weak = Arc::downgrade(&state);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(state) = weak.upgrade() else { return };
                state.connections.fetch_add(1, SeqCst);
                let Ok(server) = TcpStream::connect(("127.0.0.1", server)) else { continue };
                for (from, to, is_reply) in [(&client, &server, false), (&server, &client, true)] {
                    let [from, to] = [from, to].map(|stream| stream.try_clone().unwrap());
                    let state = state.clone();
                    std::thread::spawn(move || state.forward(from, to, is_reply));
                }
            }
        });
        Self { port, state }
    }

    pub fn has_happened(&self) -> bool {
        self.state.has_happened.load(SeqCst)
    }

    /// The bytes that the server has sent.
    pub fn passed(&self) -> u64 {
        self.state.passed.load(SeqCst)
    }

    pub fn connections(&self) -> u64 {
        self.state.connections.load(SeqCst)
    }
}

impl State {
    fn forward(&self, mut from: TcpStream, mut to: TcpStream, is_reply: bool) {
        let _ = to.set_nodelay(true);
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let counted = if is_reply { count as u64 } else { 0 };
            let before = self.passed.fetch_add(counted, SeqCst);
            let is_due = before + counted > self.after;
            let is_first = is_due && is_reply && !self.has_happened.swap(true, SeqCst);
            match &self.mishap {
                Mishap::Slow if is_due => std::thread::sleep(Duration::from_millis(30)),
                Mishap::Silent if is_due => return self.kept.lock().unwrap().push(to),
                Mishap::Cut if is_first => break,
                Mishap::Garbled if is_first => buffer[self.after.saturating_sub(before) as usize] ^= 0x55,
                Mishap::Event(event) if is_first => event(),
                _ => {}
            }
            if to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}
