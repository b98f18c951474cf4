//! Packs that come from a server on this machine, and all that can go wrong on the way.

use super::{as_user, edit_index, index, with_pack};
use crate::support::{Run, Space};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

type Answer = Arc<dyn Fn(&mut TcpStream) + Send + Sync>;

/// An HTTP server that gives the same answer to every request.
struct Server {
    address: String,
    answer: Arc<Mutex<Answer>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { address, answer: Arc::new(Mutex::new(Arc::new(|_| {}))), requests: Arc::default() };
        let (answer, requests) = (server.answer.clone(), server.requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                requests.lock().unwrap().push(Vec::from_iter(lines.take_while(|line| !line.is_empty())).remove(0));
                let answer = answer.lock().unwrap().clone();
                answer(&mut stream);
            }
        });
        server
    }

    fn answers(&self, answer: Answer) {
        *self.answer.lock().unwrap() = answer;
    }
}

fn reply(head: &str, body: &[u8]) -> Answer {
    let bytes = [format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n").as_bytes(), body].concat();
    Arc::new(move |stream| drop(stream.write_all(&bytes)))
}

/// A package whose one pack is only at the server. Returns the pack's name and bytes too.
fn served_by(server: &Server) -> (Space, String, Vec<u8>) {
    let space = with_pack(&format!("prebuilt = 'prebuilt'\nprebuilt-url = '{}/v1/{{file}}'", server.address), "90");
    let name = index(&space)["packs"][0]["file"].as_str().unwrap().to_owned();
    let path = space.path("prebuilt").join(&name);
    let bytes = std::fs::read(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    (space, name, bytes)
}

fn direct(mut command: Command) -> Command {
    command.env("no_proxy", "127.0.0.1").env("CARGO_HTTP_TIMEOUT", "1").env_remove("CARGO_NET_OFFLINE");
    command
}

fn cached(space: &Space) -> usize {
    space.outside("cache/packs").read_dir().map_or(0, Iterator::count)
}

#[test]
fn a_pack_is_downloaded_once_and_never_offline() {
    let server = Server::start();
    let (space, name, bytes) = served_by(&server);
    server.answers(reply("200 OK", &bytes));
    space.cudagen("prebuild --check").succeeds();
    let offline = || direct(as_user(&space)).env("CUDAGEN_OFFLINE", "1").output().unwrap().status.success();
    direct(as_user(&space))
        .env("CARGO_NET_OFFLINE", "true")
        .fails()
        .says(&["CARGO_NET_OFFLINE is set", "cargo cudagen fetch"]);
    assert!(!offline() && server.requests.lock().unwrap().is_empty());

    direct(as_user(&space)).succeeds().says(&[&format!("taken from {name}")]);
    assert!(offline());
    assert_eq!(*server.requests.lock().unwrap(), [format!("GET /v1/{name} HTTP/1.1")]);

    // A damaged copy in the cache counts as none.
    let copy = space.outside("cache/packs").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(copy, "damaged").unwrap();
    assert!(!offline());
    space.cudagen("fetch").env("no_proxy", "127.0.0.1").succeeds().says(&["fetching k-cuda"]);
    assert!(offline());
}

#[test]
fn a_bad_download_ends_in_a_build_from_source_and_leaves_nothing_behind() {
    let server = Server::start();
    let (space, _, bytes) = served_by(&server);
    let mut tampered = bytes.clone();
    tampered[40] ^= 1;
    let endless: Answer = Arc::new(|stream| {
        let _ = std::io::copy(&mut b"HTTP/1.1 200 OK\r\n\r\n".chain(std::io::repeat(0)), stream);
    });
    let stalled: Answer = Arc::new(|stream| drop(stream.read(&mut [0])));
    for (answer, reason) in [
        (reply("200 OK", &bytes[..100]), "is cut short: it has 100 of"),
        (reply("200 OK\r\nContent-Length: 999999", &bytes[..100]), "could not download"),
        (reply("200 OK", &tampered), "does not have the hash that is pinned"),
        (endless, "has more than the"),
        (reply("404 Not Found", b""), "404"),
        (
            reply(&format!("302 Found\r\nLocation: {}/moved", server.address), b""),
            "redirects to an address that is not HTTPS",
        ),
        (stalled, "the server stalled for 1 s"),
    ] {
        server.answers(answer);
        direct(space.script("bad")).env("CUDAGEN_PREBUILT", "require").fails().says(&[reason]);
        assert!(cached(&space) == 0 && !space.outside("bad/cudagen").exists(), "{reason}");
    }
    server.answers(reply("404 Not Found", b""));
    direct(space.script("out")).succeeds().says(&["404", "it is built from source"]);
    assert!(server.requests.lock().unwrap().iter().all(|request| !request.contains("moved")));

    // A limit on the size of files fails a write as a full disk does.
    server.answers(reply("200 OK", &bytes));
    let limited = |blocks: &str| {
        let script = direct(space.script("bad"));
        let mut shell = space.command("sh");
        shell.args(["-c", &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\"")]).arg(script.get_program());
        shell
            .envs(script.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .env("CUDAGEN_PREBUILT", "require")
            .fails()
    };
    limited("0").says(&["could not write"]);
    assert_eq!(cached(&space), 0);
    direct(as_user(&space)).succeeds();
    limited("1").says(&["could not unpack"]);
    assert_eq!(space.outside("bad/cudagen").read_dir().unwrap().count(), 0);
}

#[test]
fn a_pack_in_the_crate_is_checked_even_where_the_index_agrees_with_it() {
    let space = with_pack("", "90");
    let path = space.path("prebuilt").join(index(&space)["packs"][0]["file"].as_str().unwrap());
    let whole = std::fs::read(&path).unwrap();
    let escaping = {
        let header =
            r#"{"rust":"../../escaped","files":["../../escaped"],"link":[],"relocatable":[],"sources":[],"sizes":[1]}"#;
        // LZMA2 has chunks that are not compressed.
        let length = (header.len() as u16 + 1).to_be_bytes();
        [b"cudagen pack 1\n\x01", &length[..], header.as_bytes(), b"\nx\0"].concat()
    };
    std::fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    as_user(&space).fails().says(&["is cut short"]);
    space.cudagen("prebuild --check").fails().says(&["is cut short"]);
    for (bytes, reason) in [
        (&whole[..whole.len() / 2], "it is damaged"),
        (&escaping[..], "not a file in its own folder"),
        (b"cudagen pack 2\n", "it has format 2"),
        (b"<html>", "it is not a pack"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        edit_index(&space, |index| {
            (index["packs"][0]["size"], index["packs"][0]["blake3"]) =
                (bytes.len().into(), blake3::hash(bytes).to_string().into());
        });
        as_user(&space).fails().says(&[reason]);
        assert_eq!(space.outside("out/cudagen").read_dir().unwrap().count(), 0, "{reason}");
    }
    edit_index(&space, |index| index["packs"][0]["size"] = (3u64 << 30).into());
    space.script("out").succeeds().says(&["has over 2 GiB", "it is built from source"]);
}
