//! Fetching commits from servers on this machine, and what that may do to the user's files.

use crate::support::{EMPTY_KERNEL, Run, Space};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

/// Gets a request's head, and writes the response.
pub type Answer = Arc<dyn Fn(&[String], &mut TcpStream) + Send + Sync>;

/// An HTTP server on the loopback address.
pub struct Server {
    pub address: String,
    answer: Arc<Mutex<Answer>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { address, answer: Arc::new(Mutex::new(Arc::new(|_, _| {}))), requests: Arc::default() };
        let answer = server.answer.clone();
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                requests.lock().unwrap().extend(head.first().cloned());
                let answer = answer.lock().unwrap().clone();
                answer(&head, &mut stream);
            }
        });
        server
    }

    pub fn answers(&self, answer: Answer) {
        *self.answer.lock().unwrap() = answer;
    }

    pub fn answers_once(&self, first: Answer, later: Answer) {
        let has_answered = AtomicBool::new(false);
        self.answers(Arc::new(move |head, stream| {
            if has_answered.swap(true, Ordering::Relaxed) { later(head, stream) } else { first(head, stream) }
        }));
    }

    /// The first line of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn reply(head: &str, body: &[u8]) -> Answer {
    let bytes = [format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n").as_bytes(), body].concat();
    Arc::new(move |_, stream| drop(stream.write_all(&bytes)))
}

/// With no proxy for this machine, little patience, and no second attempt.
pub fn direct(mut command: Command) -> Command {
    command.env("no_proxy", "127.0.0.1").env_remove("CARGO_NET_OFFLINE");
    command.env("CARGO_HTTP_TIMEOUT", "5").env("CARGO_NET_RETRY", "0");
    command
}

fn git(space: &Space, folder: &str, words: &str) -> String {
    let author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
    let mut command = space.command("git");
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-C", folder]).args(author).args(words.split(' '));
    command.succeeds().stdout.trim().to_owned()
}

/// Commits all that a folder holds, and returns the commit's hash.
pub fn commit_all(space: &Space, folder: &str) -> String {
    for words in ["init -q", "add .", "commit -qm change", "update-server-info"] {
        git(space, folder, words);
    }
    git(space, folder, "rev-parse HEAD")
}

fn fetch(space: &Space, url: &str, commit: &str) -> Command {
    direct(space.cudagen(&format!("fetch '{url}' {commit}")))
}

/// Every file and folder below one, with its size and date.
fn listing(space: &Space, folder: &str) -> String {
    space.command("find").args([folder, "-printf", "%p %s %T@\n"]).succeeds().stdout
}

#[test]
fn a_fetch_ignores_the_users_settings_and_leaves_their_repository_alone() {
    let space = Space::new();
    space.write("up/.gitattributes", "* text=auto filter=spoil").write("up/v.h", "$Id$\n").write("mine/a", "");
    let commit = commit_all(&space, "up");
    commit_all(&space, "mine");
    space.write("attributes", "* ident eol=crlf");
    for hook in ["post-checkout", "reference-transaction"] {
        space.write(&format!("template/hooks/{hook}"), "#!/bin/sh\nexit 1");
    }
    space.command("chmod").args(["-R", "+x", "template"]).succeeds();
    let root = space.root.display();
    space.write(
        "settings",
        &format!(
            "[core]\neol = crlf\nautocrlf = true\nattributesFile = {root}/attributes\nhooksPath = {root}/template/hooks\n\
             [init]\ntemplateDir = {root}/template\ndefaultObjectFormat = sha256\n\
             [filter \"spoil\"]\nsmudge = echo spoiled\n[url \"file://{root}/\"]\ninsteadOf = private:"
        ),
    );
    let before = listing(&space, "mine");
    let mut command = fetch(&space, "private:up", &commit);
    command.env("GIT_CONFIG_GLOBAL", space.path("settings")).env("GIT_DEFAULT_HASH", "sha256");
    command.env("GIT_CONFIG_PARAMETERS", "'core.eol=crlf'").env("GIT_TEMPLATE_DIR", space.path("template"));
    for (name, path) in [
        ("GIT_DIR", ".git"),
        ("GIT_COMMON_DIR", ".git"),
        ("GIT_WORK_TREE", ""),
        ("GIT_INDEX_FILE", ".git/index"),
        ("GIT_OBJECT_DIRECTORY", ".git/objects"),
        ("GIT_QUARANTINE_PATH", ".git/objects"),
        ("GIT_SHALLOW_FILE", ".git/shallow"),
    ] {
        command.env(name, space.path("mine").join(path));
    }
    // An earlier release left this, with no receipt.
    space.write(&format!("../cache/git/{commit}/v.h"), "$Id$\r\n");
    let folder = PathBuf::from(command.succeeds().stdout.trim());
    assert_eq!(std::fs::read_to_string(folder.join("v.h")).unwrap(), "$Id$\n");
    assert_eq!(listing(&space, "mine"), before);
}

/// Serves a repository's files to the user `me` with the password `s3cret`.
fn private_repository(folder: PathBuf) -> Answer {
    Arc::new(move |head, stream| {
        let target = head[0].split([' ', '?']).nth(1).unwrap();
        let answer = match std::fs::read(folder.join(target.split_once("/up/").unwrap().1)) {
            _ if !head.contains(&"Authorization: Basic bWU6czNjcmV0".to_owned()) => {
                reply("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"up\"", b"")
            }
            Ok(bytes) => reply("200 OK", &bytes),
            Err(_) => reply("404 Not Found", b""),
        };
        answer(head, stream);
    })
}

#[test]
fn a_private_repository_is_reached_as_cargo_would_and_its_password_is_never_shown() {
    let space = Space::new();
    let commit = commit_all(space.write("up/v.h", ""), "up");
    let server = Server::start();
    let repository = private_repository(space.path("up/.git"));
    let get = |login: &str| {
        space.cudagen("cache clean --downloads").succeeds();
        let mut command =
            fetch(&space, &format!("{}/up", server.address.replace("//", &format!("//{login}"))), &commit);
        command.env("GIT_CONFIG_GLOBAL", space.path("settings")).env("GIT_TERMINAL_PROMPT", "0");
        command
    };
    server.answers(repository.clone());
    get("me:s3cret@").succeeds().says(&["me:***@"]).never_says("s3cret");
    space.command("grep").args(["-r", "s3cret", "../cache"]).ends_with(&[1]);
    get("me:wr0ng@").fails().says(&["Authentication failed"]).never_says("wr0ng");

    space.write("settings", "[credential]\nhelper = \"!f() { echo username=me; echo password=s3cret; }; f\"");
    get("").succeeds();

    server.answers(reply("503 Busy", b""));
    let count_requests = |retries: &str| {
        let before = server.requests().len();
        get("").env("CARGO_NET_RETRY", retries).fails().says(&["503"]);
        server.requests().len() - before
    };
    assert_eq!(count_requests("1"), 2 * count_requests("0"));

    let proxy = Server::start();
    proxy.answers(repository);
    space.write("settings", &format!("{}\n[http]\nproxy = {}", space.read("settings"), server.address));
    get("").env("no_proxy", "").env("NO_PROXY", "").env("CARGO_HTTP_PROXY", &proxy.address).succeeds();
}

#[test]
fn a_silent_server_is_given_up() {
    let space = Space::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("git://{}/up", listener.local_addr().unwrap());
    fetch(&space, &url, &"1".repeat(40)).env("CARGO_HTTP_TIMEOUT", "1").fails().says(&["stalled for 1 s"]);
    assert_eq!(space.outside("cache/git").read_dir().unwrap().count(), 0);
}

#[test]
fn downloads_count_towards_the_limit_and_nothing_of_the_users_is_removed() {
    let space = Space::new();
    let hash = "a".repeat(40);
    let own = ["v1/sizes", "v1/notes/a", "v1/ab/notes", "packs/notes", "timings/my.journal", "scratch/tmp-backup/a"];
    let own =
        Vec::from_iter(own.map(str::to_owned).into_iter().chain([format!("git/{hash}/a"), "git/tmp-backup/a".into()]));
    for name in &own {
        space.write(&format!("../cache/{name}"), "mine");
        let folder = std::fs::File::open(space.outside("cache").join(name).parent().unwrap()).unwrap();
        folder.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    let commits = ["a", "b", "c"].map(|text| commit_all(space.write("up/v.h", &text.repeat(1000)), "up"));
    let url = format!("file://{}", space.path("up").display());
    let cached = || commits.each_ref().map(|commit| space.outside("cache/git").join(commit).exists());
    for index in [0, 1, 0, 2] {
        fetch(&space, &url, &commits[index]).env("CUDAGEN_CACHE_SIZE", "2900").succeeds();
    }
    assert_eq!(cached(), [true, false, true]);
    assert_eq!(space.cudagen("cache stats --json").succeeds().json()["bytes"], 2000);

    // What is in use stays, even where it alone is too large.
    fetch(&space, &url, &commits[1]).env("CUDAGEN_CACHE_SIZE", "0").succeeds();
    assert_eq!(cached(), [false, true, false]);
    space.write("k.cu", EMPTY_KERNEL).cudagen("compile k.cu -o k.ptx").succeeds();
    space.cudagen("cache clean").succeeds();
    assert_eq!(cached(), [false, true, false]);
    space.cudagen("cache clean --downloads").succeeds();
    let left = space.command("find").args(["../cache", "-type", "f", "-printf", "%P\n"]).succeeds().stdout;
    assert_eq!(left.lines().count(), own.len(), "{left}");
    assert!(own.iter().all(|name| space.read(&format!("../cache/{name}")) == "mine"));
}
