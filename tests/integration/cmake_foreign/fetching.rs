//! What a project downloads follows Cargo's settings.

use super::project;
use crate::support::{Run, Space, cmakes, run_linked};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

/// Serves the project's folder `served` on this machine, also as a proxy. Returns the address and each request's line.
fn serve(space: &Space) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let folder = space.path("served");
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).remove(0);
            let name = head.split([' ', '?']).nth(1).unwrap().rsplit("/files/").next().unwrap();
            let answer = match std::fs::read(folder.join(name)) {
                Ok(body) => [b"HTTP/1.0 200 OK\r\n\r\n", &body[..]].concat(),
                Err(_) => b"HTTP/1.0 404 Not Found\r\n\r\n".to_vec(),
            };
            let _ = (sender.send(head), stream.write_all(&answer));
        }
    });
    (address, requests)
}

/// An archive and a repository that define `A` and `B`, and an archive for ExternalProject that defines `C`.
fn publish(space: &Space) {
    space
        .write("served/a/a.h", "#define A 1")
        .write("served/b/b.h", "#define B 10")
        .write("served/c/c.h", "#define C 100");
    let line = "cd served && tar cf a.tar a && tar cf c.tar c && cd b && git init -q -b main && git add . && \
                git -c user.name=n -c user.email=e commit -qm one && git update-server-info";
    space.command("sh").args(["-c", line]).succeeds();
}

#[test]
fn offline_nothing_is_requested_and_what_was_fetched_still_builds() {
    // The oldest CMake pauses for over a minute before it gives a download up.
    let (cmake, _) = cmakes().pop().unwrap();
    let space = project("bind = false", "");
    space.replace("Cargo.toml", "headers = ['native/ops.h']", "");
    publish(&space);
    let (address, requests) = serve(&space);
    let hash = space.command("sha256sum").arg("served/c.tar").succeeds().stdout[..64].to_owned();
    let code = format!(
        "cmake_minimum_required(VERSION 3.18...4.0)\nproject(p C)\ninclude(FetchContent)\ninclude(ExternalProject)\n\
         FetchContent_Declare(a URL {address}/files/a.tar)\n\
         FetchContent_Declare(b GIT_REPOSITORY {address}/files/b/.git GIT_TAG main)\n\
         FetchContent_Declare(local URL ${{CMAKE_SOURCE_DIR}}/../served/a.tar)\nFetchContent_MakeAvailable(a b local)\n\
         ExternalProject_Add(c URL {address}/files/c.tar URL_HASH SHA256={hash}\n\
           CONFIGURE_COMMAND \"\" BUILD_COMMAND \"\" INSTALL_COMMAND cp <SOURCE_DIR>/c.h ${{CMAKE_BINARY_DIR}})\n\
         add_library(ops ops.c)\nadd_dependencies(ops c)\n\
         target_include_directories(ops PRIVATE ${{a_SOURCE_DIR}} ${{b_SOURCE_DIR}} ${{CMAKE_BINARY_DIR}})\n"
    );
    space.write("native/CMakeLists.txt", &code);
    space.write(
        "native/ops.c",
        "#include <a.h>\n#include <b.h>\n#include <c.h>\nint start(void) { return A + B + C + 0; }",
    );
    let script = |offline: &str| {
        let mut command = space.script("out");
        command.env("CMAKE", &cmake).env("no_proxy", "127.0.0.1").env("CARGO_NET_OFFLINE", offline);
        // A git hook that runs Cargo has this set.
        command.env("GIT_DIR", space.outside("not a repository"));
        command
    };
    let value = |offline| {
        let call = "{ unsafe extern \"C\" { fn start() -> i32; } start() }";
        run_linked(&space, &script(offline).succeeds(), &[], call)
    };
    script("true").fails().says(&["because CARGO_NET_OFFLINE is set", "FETCHCONTENT_SOURCE_DIR_"]);
    assert_eq!(requests.try_iter().count(), 0);
    assert_eq!(value("false"), "111");
    assert_ne!(requests.try_iter().count(), 0);

    space.write("native/CMakeLists.txt", &format!("{code}# configured again"));
    assert_eq!(value("true"), "111");
    space.replace("native/ops.c", "+ 0", "+ D").replace("Cargo.toml", "kind", "defines.D = 1000\nkind");
    assert_eq!(value("true"), "1111", "a build from scratch keeps the downloads");
    space.replace("native/CMakeLists.txt", "GIT_TAG main", "GIT_TAG v2");
    script("true").fails().says(&["because CARGO_NET_OFFLINE is set"]);
    assert_eq!(Vec::from_iter(requests.try_iter()), [""; 0]);
}

#[test]
fn downloads_take_cargos_proxy_and_certificates() {
    let space = project("", "");
    publish(&space);
    let (address, requests) = serve(&space);
    let proxy = address.replace("//", "//user:secret@");
    space
        .write(".cargo/config.toml", &format!("http.proxy = '{proxy}'\nhttp.cainfo = 'site.pem'"))
        .write("site.pem", "");
    space.write(
        "native/CMakeLists.txt",
        &format!(
            "cmake_minimum_required(VERSION 3.18)\nfile(DOWNLOAD {address}/files/a.tar ${{CMAKE_BINARY_DIR}}/a.tar)\n\
             message(FATAL_ERROR \" ${{CMAKE_TLS_VERIFY}} ${{CMAKE_TLS_CAINFO}} $ENV{{GIT_SSL_CAINFO}}\")"
        ),
    );
    let certificates = space.path("site.pem").display().to_string();
    let mut script = space.script("out");
    script.env_remove("no_proxy").env_remove("NO_PROXY").env_remove("CARGO_HTTP_PROXY").env_remove("CARGO_HTTP_CAINFO");
    script
        .env("CARGO_NET_OFFLINE", "false")
        .fails()
        .says(&[&format!("ON {certificates} {certificates}")])
        .never_says("secret");
    // Only a proxy is sent the whole address.
    assert_eq!(Vec::from_iter(requests.try_iter()), [format!("GET {address}/files/a.tar HTTP/1.1")]);
}
