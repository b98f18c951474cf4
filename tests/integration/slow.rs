//! Real outside projects and toolkits. Run them with `cargo xtask test --slow`.

use crate::support::{ROOT, Run, Space, cmakes, images, provided};

#[test]
#[ignore = "slow: compiles all of ggml's CUDA back end"]
fn ggml_links_with_no_hand_written_link_line() {
    let ggml = format!("{}/whisper.cpp", provided("WHISPER_DIR"));
    let module = "[@.module.ggml]\nkind = 'cmake'\ndir = 'whisper.cpp'\ntargets = ['ggml']\nheaders = ['whisper.cpp/ggml/include/ggml-cuda.h']\n\
                  cmake-defines = { GGML_CUDA = true, GGML_CUDA_NO_VMM = true, GGML_CUDA_FA = false, BUILD_SHARED_LIBS = false, \
                  WHISPER_BUILD_TESTS = false, WHISPER_BUILD_EXAMPLES = false }";
    let main = r#"module!(ggml);
        fn main() { unsafe {
            let name = std::ffi::CStr::from_ptr(ggml::ggml_backend_reg_name(ggml::ggml_backend_reg_get(0)));
            print!("{name:?} {}", ggml::ggml_backend_cuda_get_device_count());
        } }"#;
    let space = Space::new().package(module, main);
    space.command("cp").args(["-r", &ggml, "."]).succeeds();
    // In a target folder of its own, whose lock no other test has to wait for.
    let run =
        space.cargo("run").env("CUDAGEN_ARCH", "90-real").env("CARGO_TARGET_DIR", space.path("target")).succeeds();
    assert_eq!(run.stdout, "\"CUDA\" 0");
    assert_eq!(images(&space.path("target/debug").join(space.program().file_name().unwrap())), "sm_90");
}

#[test]
#[ignore = "slow: needs a toolkit from conda-forge"]
fn a_conda_toolkit_serves_both_directions() {
    let toolkit = provided("CONDA_TOOLKIT");
    let space = crate::cmake_driven::engine();
    space.cudagen("new app --name conda-app --template cmake-app").succeeds();
    std::fs::copy(format!("{ROOT}/Cargo.lock"), space.path("app/rust/Cargo.lock")).unwrap();
    for (index, (cmake, generator)) in cmakes().iter().enumerate() {
        let variables =
            [("CUDAGEN_TOOLKIT", toolkit.as_str()), ("CUDAGEN_ARCH", "70;90a"), ("CMAKE_GENERATOR", generator)];
        assert_eq!(
            space.cargo("run").envs(variables).env("CMAKE", cmake).succeeds().never_says("warning").stdout,
            "123 4 7 0"
        );
        // CUDA 12 does not mark the `a` of linked code in a listing.
        assert_eq!(images(&space.program()).replace(" sm_90a", ""), "sm_70 sm_90 compute_70");
        space.cmake(cmake, &format!("-S app -B build{index} -DCMAKE_BUILD_TYPE=Debug")).envs(variables).succeeds();
        space.cmake(cmake, &format!("--build build{index}")).succeeds();
        assert_eq!(
            images(&space.path(&format!("build{index}/conda-app"))).replace("90a", "90"),
            "sm_70 sm_90 compute_70"
        );
    }
}

#[test]
#[ignore = "slow: needs sccache and Redis from conda-forge"]
fn sccache_gives_a_second_cache_folder_hits() {
    struct Server(std::process::Child);
    impl Drop for Server {
        fn drop(&mut self) {
            let _ = (self.0.kill(), self.0.wait());
        }
    }
    let tools = provided("SCCACHE_TOOLS") + "/bin";
    let space = Space::new();
    let free_port = || std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let store = free_port();
    let own = free_port();
    let mut redis = space.command(format!("{tools}/redis-server"));
    let _redis = Server(
        redis.args(["--bind", "127.0.0.1", "--port", &store, "--save", "", "--logfile", "redis.log"]).spawn().unwrap(),
    );
    while std::net::TcpStream::connect(format!("127.0.0.1:{store}")).is_err() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let settings = [
        ("SCCACHE_REDIS_ENDPOINT", format!("redis://127.0.0.1:{store}")),
        ("SCCACHE_SERVER_PORT", own),
        ("SCCACHE_IDLE_TIMEOUT", "60".into()),
    ];
    let sccache = |words: &str| {
        space.command(format!("{tools}/sccache")).args(words.split(' ')).envs(settings.clone()).succeeds()
    };

    space.write(
        "k.cu",
        "struct P { int a; }; __global__ void k(P p, int* out) { *out = p.a; } extern \"C\" int host() { return 1; }",
    );
    for (output, declared) in [("k.fatbin", "fn k("), ("libk.a", "fn host(")] {
        for cache in ["first", "second"] {
            sccache("--zero-stats");
            let mut compile = space.cudagen(&format!("compile k.cu -o {output} --bindings k.rs"));
            compile
                .envs(settings.clone())
                .env("CUDAGEN_WRAPPER", format!("{tools}/sccache"))
                .env("CUDAGEN_CACHE_DIR", space.outside(cache));
            compile.succeeds().never_says("warning");
            assert!(space.read("k.rs").contains(declared) && images(&space.path(output)) == "sm_90 compute_90");
            let stats = sccache("--show-stats --stats-format json").json();
            let count = |what: &str| stats["stats"][what]["counts"].as_object().unwrap().len();
            assert_eq!(
                count("cache_hits") > 0 && count("cache_misses") == 0,
                cache == "second",
                "{output} {cache}: {stats}"
            );
        }
    }
    sccache("--stop-server");
}

#[test]
#[ignore = "slow: compiles the corpus with plain nvcc for three architectures"]
fn shared_front_ends_give_plain_nvccs_machine_code_for_the_corpus() {
    let corpus = provided("CORPUS_DIR");
    let space = Space::new();
    let flags = "--expt-relaxed-constexpr -std=c++17 -O3 -w";
    for name in "affine binary cast conv fill indexing quantized reduce sort ternary unary".split(' ') {
        space
            .cudagen(&format!("compile {corpus}/{name}.cu -o ours --arch 80-real,86-real,89-real -- {flags}"))
            .succeeds();
        let mut plain = space.command(crate::support::toolkit().nvcc());
        plain.args(flags.split(' ')).args(["-fatbin", "-t2", "-o", "plain", &format!("{corpus}/{name}.cu")]);
        plain.args([80, 86, 89].map(|arch| format!("-gencode=arch=compute_{arch},code=sm_{arch}"))).succeeds();
        let [ours, plain] = ["ours", "plain"].map(|file| crate::support::machine_code(&space.path(file)));
        assert!(!plain.is_empty() && ours == plain, "{name}");
    }
}
