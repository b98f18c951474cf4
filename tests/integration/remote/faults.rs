//! Whatever a server does, the build succeeds with the bytes of a build that has none. `REMOTE_SEED` picks other faults.

use super::proxy::{Mishap, Proxy};
use super::{CACHE, EVERY_STEP, EXECUTOR, KERNELS, TOKEN, WRITE, casd, nginx};
use crate::support::{Output, Random, Run, Space};
use servers::{Casd, SECRET};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const GOES_ON: &str = "the build goes on";

fn number(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap())
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let all = glob::glob(&format!("{}/**/*", folder.display())).unwrap().flatten();
    all.filter(|path| path.is_file()).collect()
}

/// A source, and its fatbin from a machine that has no server.
fn project() -> Space {
    let space = Space::new();
    space.write("k.cu", KERNELS).compile_on("alone").succeeds();
    space
}

#[track_caller]
fn builds_right(space: &Space, variables: &[(&str, &str)]) -> Output {
    let _ = std::fs::remove_dir_all(space.outside("client"));
    let output = space.compile_on("client").envs(variables.iter().copied()).succeeds();
    assert!(space.bytes("client.fatbin") == space.bytes("alone.fatbin"), "{}", output.stderr);
    output.never_says("plain nvcc").never_says(SECRET);
    output
}

/// After the network's four kinds, the server is restarted, loses its blobs, or is killed.
fn of_any_kind(kind: usize, casd: &Arc<Mutex<Casd>>) -> Mishap {
    let server = casd.clone();
    let evict = |blobs: &Path| {
        let is_no_tool = |file: &&PathBuf| file.metadata().is_ok_and(|it| it.len() < 5 << 20);
        files_below(blobs).iter().filter(is_no_tool).for_each(|file| drop(std::fs::remove_file(file)));
    };
    match kind {
        4 => Mishap::Event(Box::new(move || server.lock().unwrap().restart().unwrap())),
        5 => Mishap::Event(Box::new(move || evict(&server.lock().unwrap().blobs()))),
        6 => Mishap::Event(Box::new(move || server.lock().unwrap().kill())),
        _ => [Mishap::Slow, Mishap::Cut, Mishap::Garbled, Mishap::Silent].into_iter().nth(kind).unwrap(),
    }
}

#[test]
fn a_shared_cache_may_be_slow_cut_off_garbled_silent_restarted_emptied_or_killed_at_any_byte() {
    let mut random = Random(number("REMOTE_SEED", 1));
    let casd = Arc::new(Mutex::new(casd()));
    let of_casd = casd.lock().unwrap().port;
    let nginx = nginx(of_casd);
    let space = project();
    let with_login = format!("http://ci:{SECRET}@127.0.0.1:PORT/cache");
    for (port, form, kinds) in [(nginx.http, &*with_login, 4), (of_casd, "grpc://127.0.0.1:PORT", 7)] {
        let through = |proxy: &Proxy| {
            builds_right(&space, &[(CACHE, &form.replace("PORT", &proxy.port.to_string())), (WRITE, "1")])
        };
        through(&Proxy::start(port, u64::MAX, Mishap::Cut));
        let undisturbed = Proxy::start(port, u64::MAX, Mishap::Cut);
        assert_eq!(through(&undisturbed).local_steps(), [""; 0]);
        for round in 0..number("REMOTE_ROUNDS", kinds) {
            let chosen = random.below(undisturbed.passed() as usize / 2) as u64;
            // Builds differ in how many bytes they move, so one may end before the chosen byte.
            let has_happened = [chosen, chosen / 8].into_iter().any(|after| {
                let proxy = Proxy::start(port, after, of_any_kind((round % kinds) as usize, &casd));
                through(&proxy);
                proxy.has_happened()
            });
            assert!(has_happened, "round {round} of {form} ended before byte {}", chosen / 8);
            casd.lock().unwrap().restart().unwrap();
        }
    }
}

#[test]
fn an_executor_may_fail_in_all_those_ways_too() {
    let mut random = Random(number("REMOTE_SEED", 1));
    let casd = Arc::new(Mutex::new(casd()));
    let port = casd.lock().unwrap().port;
    let space = project();
    let through = |proxy: &Proxy| {
        // Without its results, the server must run each action again.
        let results = casd.lock().unwrap().folder.path().join("store/actioncache/objects");
        files_below(&results).iter().for_each(|file| std::fs::remove_file(file).unwrap());
        builds_right(&space, &[(EXECUTOR, &format!("grpc://127.0.0.1:{}", proxy.port)), EVERY_STEP])
    };
    through(&Proxy::start(port, u64::MAX, Mishap::Cut));
    let undisturbed = Proxy::start(port, u64::MAX, Mishap::Cut);
    assert_eq!(through(&undisturbed).local_steps(), [""; 0]);
    for round in 0..number("REMOTE_ROUNDS", 7) as usize {
        let mishap = of_any_kind(round % 7, &casd);
        // Most of the bytes are the outputs', and most of the protocol's steps lie in the first few.
        let most = if random.below(2) == 0 { 1500 } else { undisturbed.passed() as usize * 9 / 10 };
        let proxy = Proxy::start(port, random.below(most) as u64, mishap);
        let output = through(&proxy);
        assert!(proxy.has_happened());
        match round % 7 {
            0 | 1 | 5 => assert_eq!(output.local_steps(), [""; 0], "round {round}: {}", output.stderr),
            3 => assert_eq!(output.count(GOES_ON), 1, "{}", output.stderr),
            _ => {}
        }
        casd.lock().unwrap().restart().unwrap();
    }
}

#[test]
fn damaged_swapped_and_evicted_entries_are_misses_and_a_writer_mends_them() {
    let mut random = Random(number("REMOTE_SEED", 1));
    let space = project();
    let shared = space.outside("shared");
    let address = shared.to_str().unwrap();
    builds_right(&space, &[(CACHE, address), (WRITE, "1")]);
    for round in 0..number("REMOTE_ROUNDS", 6) {
        let files = files_below(&shared.join(if round % 2 == 0 { "cas" } else { "ac" }));
        let contents = Vec::from_iter(files.iter().map(|file| std::fs::read(file).unwrap()));
        for (index, file) in files.iter().enumerate() {
            let mut flipped = contents[index].clone();
            flipped[random.below(contents[index].len())] ^= 1 << random.below(8);
            match round / 2 % 3 {
                0 => std::fs::write(file, flipped),
                1 => std::fs::write(file, &contents[(index + 1 + random.below(files.len() - 1)) % files.len()]),
                _ => std::fs::remove_file(file),
            }
            .unwrap();
        }
        assert!(builds_right(&space, &[(CACHE, address), (WRITE, "1")]).count("could not be read") <= 1);
        assert_eq!(
            builds_right(&space, &[(CACHE, address)]).never_says(GOES_ON).local_steps(),
            [""; 0],
            "round {round}"
        );
    }
}

#[test]
fn a_writer_whose_uploads_failed_makes_up_for_them_in_its_next_build() {
    let nginx = nginx(servers::free_port().unwrap());
    let space = project();
    let address = |password: &str| format!("http://ci:{password}@127.0.0.1:{}/cache", nginx.http);
    let write = |password| space.compile_on("writer").env(CACHE, address(password)).env(WRITE, "1").succeeds();
    write("wrong").says(&["401"]);
    space.on("writer", space.cudagen("doctor")).env(CACHE, address(SECRET)).env(WRITE, "1").succeeds();
    assert_eq!(write(SECRET).never_says(GOES_ON).local_steps(), [""; 0]);
    assert_eq!(builds_right(&space, &[(CACHE, &address(SECRET))]).local_steps(), [""; 0]);
}

#[test]
fn a_server_that_is_full_refuses_or_talks_rubbish_is_reported_once_everywhere() {
    let casd = casd();
    let nginx = nginx(casd.port);
    let space = project();
    let certificate = nginx.certificate();
    let http = |path: &str| format!("http://127.0.0.1:{}/{path}", nginx.http);
    let grpcs = format!("grpcs://127.0.0.1:{}", nginx.grpcs);
    for (name, address, token, expected) in [
        (CACHE, http("full"), SECRET, "could not be written: it answered 507"),
        (CACHE, http("cache"), SECRET, "could not be written: it answered 401"),
        (CACHE, http("rubbish"), SECRET, "could not be read: its answer is no result"),
        (CACHE, format!("https://127.0.0.1:{}", nginx.https), "wrong", "could not be read: it answered 401"),
        (CACHE, grpcs.clone(), SECRET, "could not be written: PermissionDenied"),
        (EXECUTOR, grpcs, "wrong", "could not be used: Unauthenticated"),
        (EXECUTOR, format!("grpc://127.0.0.1:{}", nginx.http), SECRET, "could not be used"),
    ] {
        let variables = [
            (name, &*address),
            (TOKEN, token),
            (WRITE, "1"),
            ("SSL_CERT_FILE", certificate.to_str().unwrap()),
            EVERY_STEP,
        ];
        assert_eq!(builds_right(&space, &variables).says(&[expected]).count(GOES_ON), 1, "{address}");
        space.on("client", space.cudagen("cache stats")).succeeds().says(&[expected]).never_says(" 0 failed");
        let timings = space.on("client", space.cudagen("timings --json")).succeeds();
        timings.says(&[expected]).never_says(SECRET);
    }
}

#[test]
fn of_many_commands_only_the_first_waits_for_a_silent_server_and_a_later_one_finds_it_back() {
    let casd = casd();
    let silent = Proxy::start(casd.port, 0, Mishap::Silent);
    let space = Space::new();
    let compile = |number: usize, address: &str| {
        space.write("a.c", &format!("int a = {number};"));
        let mut wrap = space.on("client", space.cudagen("wrap cc -c a.c"));
        wrap.env(CACHE, address).env(WRITE, "1").env_remove("CUDAGEN_EXPLAIN").succeeds()
    };
    let address = format!("grpc://127.0.0.1:{}", silent.port);
    compile(0, &address).says(&["did not answer within"]);
    let began = std::time::Instant::now();
    for number in 1..20 {
        assert_eq!(compile(number, &address).stderr, "");
    }
    // Only probes in the background reach the server, with at least two seconds between them.
    assert!(silent.connections() <= 2 + began.elapsed().as_secs() / 2);

    let mut casd = casd;
    casd.kill();
    compile(20, &casd.address()).says(&["could not be read"]);
    casd.restart().unwrap();
    let is_back = |number: &usize| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        compile(*number, &casd.address());
        space.remote_counts("client")["stored"] != 0
    };
    assert!((21..200).find(is_back).is_some());
}
