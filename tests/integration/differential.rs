//! Random edits, after each of which every kernel must have the machine code that plain nvcc gives it.
//!
//! `DIFFERENTIAL_SEED` and `DIFFERENTIAL_STEPS` make a longer or another run. The edits leave out
//! `printf` and `__noinline__`, through which neighbours rightly change a kernel's code.

use crate::support::{CUDARC, Random, Run, Space, machine_code, toolkit};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

/// `@n` is a number, and `[a|b]` one of several texts.
const HEADER: &str = "
#define STEP @n
struct Weights { [|int padding; ]float a, b; __device__ float sum() const { return a * @n + b; } };
__device__ inline Weights operator+(Weights x, Weights y) { return {[0|@n] }; }
template <class T> __device__ T scaled(T x) { return x * @n; }
[|template <> __device__ inline int scaled<int>(int x) { return x + @n; }]
[|// a comment]
";
const SOURCE: &str = r#"#include "common.cuh"
constexpr int COUNT = [3|4|5];
constexpr __device__ int twice(int n) { return n * [2|3]; }
__device__ const float table[4] = {1, @n, 3, 4};
[||||__device__ float shared_state;]
__device__ float leaf(float x) { return x * @n; }
[|__device__ float leaf(int x) { return x + @n; }]
[|__forceinline__] __device__ float middle(float x) { return leaf(x) + @n; }
__device__ float for_member(float x) { return x - @n; }
struct Functor { __device__ float operator()(float x) const { return for_member(x) * @n; } };
template <float (*F)(float)> __device__ float through(float x) { return F(x) * @n; }
__device__ float unreached(float x) { return x * @n; }
extern "C" __global__ void direct(float* p) { *p = *p * @n + STEP; }
extern "C" __global__ void nested(float* p) { *p = [middle|leaf](*p) + @n; }
extern "C" __global__ void overloaded_call(float* p, int i) { *p = leaf(i) * @n; }
extern "C" __global__ void member(Weights* w, float* p) { *p = (w[0] + w[1]).sum() + w->sum() + Functor()(*p) + @n; }
extern "C" __global__ void by_template(float* p) { *p = through<middle>(*p) + scaled(*p) * @n; }
extern "C" __global__ void [|__launch_bounds__(64)] looped(float* p, int n) {
#pragma unroll [1|2|4]
  for (int i = 0; i < n * COUNT; i++) p[i] += table[i & 3] * @n;
}
[|
]extern "C" __global__ void line(int* p) { *p = __LINE__ * twice(@n); }
template <class T> __global__ void generic(T* p) { *p = scaled(*p) + @n; }
template __global__ void generic(int*);
[|template __global__ void generic(float*);]
__global__ void same_name(int* p) { *p = @n; }
__global__ void same_name(float* p) { *p = leaf(*p) * @n; }
#define STAMP(name, k) extern "C" __global__ void name(float* p) { *p += k * @n; }
STAMP(first, @n)
STAMP([second|renamed], @n)
[|STAMP(added, 7)]
"#;

/// Fills the blanks from `choices`, which grows to hold one for each.
fn render(mut rest: &str, choices: &mut Vec<usize>, next: &mut usize) -> String {
    let mut text = String::new();
    while let Some(first) = rest.chars().next() {
        let options =
            rest.strip_prefix('[').and_then(|inner| inner.split_once(']')).filter(|(inner, _)| inner.contains('|'));
        if options.is_none() && !rest.starts_with("@n") {
            text.push(first);
            rest = &rest[first.len_utf8()..];
            continue;
        }
        choices.resize(choices.len().max(*next + 1), 0);
        let choice = choices[*next];
        *next += 1;
        if let Some((inner, after)) = options {
            let options: Vec<_> = inner.split('|').collect();
            text += &options[choice % options.len()].replace("@n", &(choice + 2).to_string());
            rest = after;
        } else {
            text += &(choice + 2).to_string();
            rest = &rest[2..];
        }
    }
    text
}

fn assert_equals_plain_nvcc(space: &Space, out: &str, context: &str) {
    let arguments =
        ["-fatbin", "-w", "-std=c++17", "-gencode=arch=compute_90,code=sm_90", "cuda/k.cu", "-o", "../plain"];
    space.command(toolkit().nvcc()).args(arguments).succeeds();
    let (expected, served) = (machine_code(&space.outside("plain")), space.served(out));
    assert!(served.keys().eq(expected.keys()), "{context}: {:?} are not {:?}", served.keys(), expected.keys());
    let mut images = BTreeMap::new();
    for (symbol, file) in served {
        let image = images.entry(file.clone()).or_insert_with(|| machine_code(&file));
        assert!(image[&symbol] == expected[&symbol], "{context}: `{symbol}` is stale in\n{}", space.read("cuda/k.cu"));
    }
}

#[test]
fn no_sequence_of_edits_kills_and_damage_leaves_a_stale_kernel() {
    let setting = |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
    let (seed, steps) = (setting("DIFFERENTIAL_SEED", 1), setting("DIFFERENTIAL_STEPS", 12));
    let space = Space::new().package(&format!("[dependencies]\n{CUDARC}\n[@.module.k]\nsources = ['cuda']"), "");
    let (mut random, mut choices, mut earlier, mut slices) = (Random(seed), Vec::new(), Vec::new(), 0);

    for step in 0..steps {
        let restored = step > 0 && random.below(8) == 0;
        if restored {
            choices = Vec::clone(&earlier[random.below(earlier.len())]);
        } else if step > 0 {
            for _ in 0..=random.below(5) / 4 {
                let index = random.below(choices.len());
                choices[index] += 1 + random.below(3);
            }
        }
        let mut next = 0;
        for (name, template) in [("cuda/common.cuh", HEADER), ("cuda/k.cu", SOURCE)] {
            space.write(name, &render(template, &mut choices, &mut next));
            if restored {
                std::fs::File::options()
                    .write(true)
                    .open(space.path(name))
                    .unwrap()
                    .set_modified(SystemTime::UNIX_EPOCH)
                    .unwrap();
            }
        }
        earlier.push(choices.clone());

        let start = |out: &str| space.script(out).stdout(std::process::Stdio::null()).spawn().unwrap();
        let mut beside = None;
        match random.below(8) {
            0 => {
                let mut killed = start("out");
                std::thread::sleep(Duration::from_millis(random.below(1500) as u64));
                let _ = (killed.kill(), killed.wait());
            }
            1 => beside = Some(start("beside")),
            2 => {
                for entry in glob::glob(&format!("{}/v1/*/*", space.outside("cache").display())).unwrap().flatten() {
                    let mut bytes = std::fs::read(&entry).unwrap();
                    if !bytes.is_empty() && random.below(6) == 0 {
                        let index = random.below(bytes.len());
                        if random.below(2) == 0 {
                            bytes[index] ^= 1
                        } else {
                            bytes.truncate(index)
                        }
                        std::fs::write(entry, bytes).unwrap();
                    }
                }
            }
            _ => {}
        }
        let output = space.script("out").succeeds();
        slices += output.steps().iter().filter(|step| step.contains(": compile only")).count();
        assert_equals_plain_nvcc(&space, "out", &format!("seed {seed}, step {step}"));
        if let Some(mut beside) = beside {
            assert!(beside.wait().unwrap().success());
            assert_equals_plain_nvcc(&space, "beside", &format!("seed {seed}, step {step}, beside"));
        }
    }
    println!("{slices} of {steps} steps compiled only some kernels");
    assert!(slices as u64 >= steps / 8, "too few edits were compiled apart for this run to show anything");
}
