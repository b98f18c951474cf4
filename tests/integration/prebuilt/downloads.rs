//! Packs that come from a server on this machine, and all that can go wrong on the way.

use super::{as_user, edit_index, index, with_pack};
use crate::network::{Answer, Server, direct, reply};
use crate::support::{Run, Space};
use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::sync::Arc;

/// A package whose one pack is only at the server. Returns the pack's name and bytes too.
fn served_by(server: &Server) -> (Space, String, Vec<u8>) {
    let space = with_pack(&format!("prebuilt = 'prebuilt'\nprebuilt-url = '{}/v1/{{file}}'", server.address), "90");
    let name = index(&space)["packs"][0]["file"].as_str().unwrap().to_owned();
    let path = space.path("prebuilt").join(&name);
    let bytes = std::fs::read(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    (space, name, bytes)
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
    assert!(!offline() && server.requests().is_empty());

    space.write(".cargo/config.toml", "net.offline = true");
    direct(as_user(&space)).fails().says(&["`net.offline` in ", "config.toml is set"]);
    space.write(".cargo/config.toml", "");

    direct(as_user(&space)).succeeds().says(&[&format!("taken from {name}")]);
    assert!(offline());
    assert_eq!(server.requests(), [format!("GET /v1/{name} HTTP/1.1")]);

    // A damaged copy in the cache counts as none.
    let copy = space.outside("cache/packs").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(copy, "damaged").unwrap();
    assert!(!offline());
    space.cudagen("fetch").env("no_proxy", "127.0.0.1").succeeds().says(&["fetching k-cuda"]);
    assert!(offline());
}

#[test]
fn a_download_follows_cargos_settings_and_none_of_curls() {
    let server = Server::start();
    let (space, name, bytes) = served_by(&server);
    space.replace("Cargo.toml", "http://", "http://me:s3cret@");
    let build = || {
        let _ = std::fs::remove_dir_all(space.outside("cache/packs"));
        direct(as_user(&space))
    };
    server.answers(reply("200 OK", &bytes));
    space.write("../curl/.curlrc", "write-out = spoiled\ninclude");
    build().env("CURL_HOME", space.outside("curl")).succeeds();
    build().env("CUDAGEN_CACHE_DIR", "/dev/null/cache").succeeds();
    std::fs::remove_dir_all(space.outside("out/cudagen-downloads")).unwrap();

    for (failure, attempts) in [("503 Busy", 2), ("429 Slow down", 2), ("404 Not Found", 1)] {
        server.answers(reply(failure, b""));
        let before = server.requests().len();
        build().env("CARGO_NET_RETRY", "1").fails().says(&[&failure[..3], "me:***@"]).never_says("s3cret");
        assert_eq!(server.requests().len() - before, attempts, "{failure}");
    }
    server.answers_once(reply("200 OK\r\nContent-Length: 999999", &bytes[..100]), reply("200 OK", &bytes));
    build().env("CARGO_NET_RETRY", "1").succeeds();

    let proxy = Server::start();
    proxy.answers(reply("200 OK", &bytes));
    server.answers(reply("403 Forbidden", b""));
    space.write(".cargo/config.toml", &format!("http.proxy = '{}'", proxy.address));
    build().env("no_proxy", "").env("NO_PROXY", "").succeeds();
    assert_eq!(proxy.requests(), [format!("GET {}/v1/{name} HTTP/1.1", server.address)]);

    let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test \
                       -addext subjectAltName=IP:127.0.0.1 -keyout own.key -out own.pem";
    space.command("openssl").args(certificate.split(' ')).succeeds();
    std::fs::write(space.path(&name), &bytes).unwrap();
    let mut serve = space.command("openssl");
    serve.args("s_server -accept 127.0.0.1:0 -naccept 2 -WWW -cert own.pem -key own.key".split(' '));
    let mut tls = serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(tls.stdout.take().unwrap()).lines().map_while(Result::ok);
    let mirror = lines.find_map(|line| Some(format!("https://{}", line.strip_prefix("ACCEPT ")?))).unwrap();
    build().env("CUDAGEN_PREBUILT_MIRROR", &mirror).fails().says(&["at the mirror", "certificate", "403"]);
    space.write(".cargo/config.toml", "http.cainfo = 'own.pem'");
    build().env("CUDAGEN_PREBUILT_MIRROR", &mirror).succeeds();
    tls.wait().unwrap();
}

#[test]
fn a_pack_that_the_crate_lacks_comes_from_a_mirror() {
    let space = with_pack("", "90");
    let name = index(&space)["packs"][0]["file"].as_str().unwrap().to_owned();
    let bytes = std::fs::read(space.path("prebuilt").join(&name)).unwrap();
    space.write(&format!("prebuilt/{name}"), "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n");
    as_user(&space).fails().says(&["is only a Git LFS pointer"]);

    let from = |mirror: &str| {
        let mut script = direct(as_user(&space));
        script.env("CUDAGEN_PREBUILT_MIRROR", mirror);
        script
    };
    from("nowhere").fails().says(&["CUDAGEN_PREBUILT_MIRROR is `nowhere`"]);
    space.write(&format!("../mirror/{name}"), "other");
    from("../mirror").fails().says(&["at the mirror", "is cut short"]);
    std::fs::write(space.outside("mirror").join(&name), &bytes).unwrap();
    from("../mirror").env("CUDAGEN_OFFLINE", "1").succeeds().says(&[&format!("taken from {name}")]);

    let server = Server::start();
    server.answers(reply("200 OK", &bytes));
    from(&server.address).env("CUDAGEN_OFFLINE", "1").fails();
    direct(space.cudagen("fetch")).env("CUDAGEN_PREBUILT_MIRROR", format!("{}/all/", server.address)).succeeds();
    assert_eq!(server.requests(), [format!("GET /all/{name} HTTP/1.1")]);
    as_user(&space).succeeds();
    assert_eq!(space.cudagen("cache stats --json").succeeds().json()["downloaded_bytes"], bytes.len());
}

#[test]
fn a_bad_download_ends_in_a_build_from_source_and_leaves_nothing_behind() {
    let server = Server::start();
    let (space, _, bytes) = served_by(&server);
    let mut tampered = bytes.clone();
    tampered[40] ^= 1;
    let endless: Answer = Arc::new(|_, stream| {
        let _ = std::io::copy(&mut b"HTTP/1.1 200 OK\r\n\r\n".chain(std::io::repeat(0)), stream);
    });
    let stalled: Answer = Arc::new(|_, stream| drop(stream.read(&mut [0])));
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
        let mut script = direct(space.script("bad"));
        script.envs(reason.contains("stalled").then_some(("CARGO_HTTP_TIMEOUT", "1")));
        script.env("CUDAGEN_PREBUILT", "require").fails().says(&[reason]);
        assert!(cached(&space) == 0 && !space.outside("bad/cudagen/k").exists(), "{reason}");
    }
    server.answers(reply("404 Not Found", b""));
    direct(space.script("out")).succeeds().says(&["404", "it is built from source"]);
    assert!(server.requests().iter().all(|request| !request.contains("moved")));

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
