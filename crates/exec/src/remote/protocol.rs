//! What a build and its helper say to each other, over the helper's standard input and output.
//!
//! The helper is `cargo-cudagen remote-helper ROLE`, and takes its settings from the environment. It first prints
//! [`GREETING`]. Each request and each reply is then a frame: its length in eight bytes, the request's number, and the
//! message. Replies come in any order, and the helper ends when its input does.
//!
//! The helper knows nothing of what the entries or the commands mean, so it may be another version of cudagen.

use cudagen_base::codec::{Bytes, Codec, codec};
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::PathBuf;

pub const SUBCOMMAND: &str = "remote-helper";
/// The number rises with any change to the messages.
pub const GREETING: &str = "cudagen-remote 1\n";
/// In place of a role, this has the helper read its settings and end. If they are wrong, it prints a summary and a fix.
pub const CHECK: &str = "check";
/// The most bytes that one entry, one batch of entries, or the outputs of one action may have.
pub const MOST_BYTES: u64 = 512 << 20;

/// Each role has a process of its own, so that a server which refuses writing can still be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Read,
    Write,
    Execute,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Execute];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Execute => "execute",
        }
    }
}

pub enum Request {
    /// Does the role's work on a trifle. A reader gets the entry that every writer leaves, if it is there.
    Probe,
    /// Gets the entry under a key, or all the members of the batch under it.
    Fetch {
        key: String,
    },
    /// The helper removes the file once it has read it.
    Store {
        key: String,
        path: PathBuf,
    },
    /// Makes a batch of entries that were given to [`Self::Store`] before.
    Link {
        key: String,
        members: Vec<String>,
    },
    Execute(Command),
}
codec! { enum Request { Probe, Fetch { key }, Store { key, path }, Link { key, members }, Execute(command) } }

#[derive(Default)]
pub struct Command {
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// The folder that it runs in, below the root of its files.
    pub folder: String,
    /// The file on this machine for each path below that root. A path may hold `..`.
    pub inputs: BTreeMap<String, PathBuf>,
    /// As `inputs`, for the executable files that many commands have in common.
    pub tools: BTreeMap<String, PathBuf>,
    /// These are relative to `folder`.
    pub outputs: Vec<String>,
}
codec! { struct Command { arguments, variables, folder, inputs, tools, outputs } }

pub enum Reply {
    /// The server had none of what was fetched if `entries` is empty.
    Done {
        entries: BTreeMap<String, Bytes>,
        traffic: Traffic,
    },
    Executed(Execution),
    /// This request failed, but others may succeed.
    Failed(String),
    /// The server cannot be used. This answers every open request, and the helper then ends.
    Down(String),
}
codec! { enum Reply { Done { entries, traffic }, Executed(execution), Failed(reason), Down(reason) } }

pub struct Execution {
    pub has_succeeded: bool,
    pub printed: String,
    pub outputs: BTreeMap<String, Bytes>,
    /// The time that the tool took on the worker.
    pub milliseconds: u64,
    pub traffic: Traffic,
}
codec! { struct Execution { has_succeeded, printed, outputs, milliseconds, traffic } }

/// The bytes of content that crossed the network.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub sent: u64,
    pub received: u64,
}
codec! { struct Traffic { sent, received } }

pub fn frame(number: u64, message: &impl Codec) -> Vec<u8> {
    let mut frame = vec![0; 8];
    number.write(&mut frame);
    message.write(&mut frame);
    let length = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&length.to_le_bytes());
    frame
}

/// Returns the request's number with the message.
pub fn read_frame<T: Codec>(input: &mut dyn Read) -> io::Result<(u64, T)> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > 2 * MOST_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes)?;
    Codec::from_bytes(&bytes).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If this fails, [`GREETING`] needs a new number.
    #[test]
    fn the_encoding_stays_the_same() {
        let files = || BTreeMap::from([("a".to_owned(), PathBuf::from("/a"))]);
        let entries = || BTreeMap::from([("k".to_owned(), Bytes(vec![7]))]);
        let traffic = Traffic { sent: 1, received: 2 };
        let command = Command { folder: "f".into(), inputs: files(), outputs: vec!["o".into()], ..Command::default() };
        let requests = vec![
            Request::Probe,
            Request::Fetch { key: "k".into() },
            Request::Store { key: "k".into(), path: "/p".into() },
            Request::Link { key: "k".into(), members: vec!["m".into()] },
            Request::Execute(command),
        ];
        let execution =
            Execution { has_succeeded: true, printed: "p".into(), outputs: entries(), milliseconds: 3, traffic };
        let replies = vec![
            Reply::Done { entries: entries(), traffic },
            Reply::Executed(execution),
            Reply::Failed("f".into()),
            Reply::Down("d".into()),
        ];
        assert_eq!(&crate::Digest::of(&frame(9, &(requests, replies))).hex()[..16], "9dbbd0ff94a09a3e");
    }

    #[test]
    fn a_frame_that_is_cut_or_too_long_is_an_error() {
        let whole = frame(300, &"text".to_owned());
        assert_eq!(read_frame::<String>(&mut &whole[..]).unwrap(), (300, "text".into()));
        assert!((0..whole.len()).all(|length| read_frame::<String>(&mut &whole[..length]).is_err()));
        assert!(read_frame::<String>(&mut &b"Usage: cargo cudagen"[..]).is_err());
    }
}
