//! The program that is edited: a header and a source, with blanks that a list of choices fills.
//!
//! `@n` is a number, and `«a|b»` is one of several texts. The edits leave out `printf` and `__noinline__`, through
//! which neighbours rightly change a kernel's code.
//!
//! Two conventions serve the comparison. The kernels that use the variable `NAME_data` have `NAME_user` in their
//! names. Every kernel that the host launches takes a pointer first, which the stand-in runtime prints.

use crate::support::{Random, toolkit};

/// The first blank of all is in the body of one kernel, which [`Choices::edit_one_kernel`] relies on.
const HEADER: &str = r#"#pragma once
extern "C" __global__ void in_header(float* p) { *p = *p * @n; }
#define STEP @n
struct Weights { «|int padding; »float a, b; __device__ float sum() const { return a * @n + b; } };
__device__ inline Weights operator+(Weights x, Weights y) { return {«0|@n» }; }
template <class T> __device__ T scaled(T x) { return x * @n; }
«|template <> __device__ inline int scaled<int>(int x) { return x + @n; }»
template <class T> struct Traits { static constexpr int factor = @n; };
«|template <> struct Traits<double> { static constexpr int factor = @n + 1; };»
__host__ __device__ inline int both_sides(int n) { return n * @n; }
«|inline int host_helper(int n) { return n + @n; }»
«|__device__ inline int device_helper(int n) { return n + @n; }»

// Each of these reaches a kernel only through an attribute or a pragma.
constexpr int REGISTERS = «32|40|64»;
constexpr int CLUSTER = «2|4|1»;
constexpr int THREADS = «64|128|256»;
constexpr int DECLARED_THREADS = «64|128|256»;
constexpr int DECLARED_REGISTERS = «32|40|64»;
constexpr int DECLARED_CLUSTER = «2|4|1»;
constexpr int ALIGNMENT = «4|8|16»;
constexpr int SHARED_ALIGNMENT = «4|8|16»;
constexpr int UNROLL = «1|2|4»;
constexpr int HELPER_UNROLL = «1|2|4»;
template <class T> struct Bounds { static constexpr int threads = «64|128|256», registers = «32|40|64»; };
struct alignas(ALIGNMENT) Quad { float v[4]; };
__global__ void __launch_bounds__(DECLARED_THREADS) bounded_by_prototype(float* p);
__global__ void __maxnreg__(DECLARED_REGISTERS) limited_by_prototype(float* p);
__global__ void __cluster_dims__(DECLARED_CLUSTER, 1, 1) clustered_by_prototype(float* p);
«|// a comment»
"#;

const SOURCE: &str = r#"#include "common.cuh"
constexpr int COUNT = «3|4|5»;
constexpr __device__ int twice(int n) { return n * «2|3»; }
__device__ float leaf(float x) { return x * @n; }
«|__device__ float leaf(int x) { return x + @n; }»
«|__forceinline__» __device__ float middle(float x) { return leaf(x) + @n; }
__device__ float for_member(float x) { return x - @n; }
struct Functor { __device__ float operator()(float x) const { return for_member(x) * @n; } };
template <float (*F)(float)> __device__ float through(float x) { return F(x) * @n; }
__device__ float unreached(float x) { return x * @n; }
extern "C" __global__ void direct(float* p) { *p = *p * @n + STEP; }
extern "C" __global__ void nested(float* p) { *p = «middle|leaf»(*p) + @n; }
extern "C" __global__ void overloaded_call(float* p, int i) { *p = leaf(i) * both_sides(@n); }
extern "C" __global__ void member(Weights* w, float* p) { *p = (w[0] + w[1]).sum() + w->sum() + Functor()(*p) + @n; }
extern "C" __global__ void by_template(float* p) { *p = through<middle>(*p) + scaled(*p) * @n; }
«|
»extern "C" __global__ void line(int* p) { *p = __LINE__ * twice(@n); }
__global__ void same_name(int* p) { *p = @n; }
__global__ void same_name(float* p) { *p = leaf(*p) * @n; }
#define STAMP(name, k) extern "C" __global__ void name(float* p) { *p += k * @n; }
STAMP(first, @n)
STAMP(«second|renamed», @n)
«|STAMP(added, 7)»

__device__ const float table_data[4] = {1, @n, 3, 4};
__global__ void «|__launch_bounds__(64)» table_user(float* p, int n) {
#pragma unroll «1|2|4»
  for (int i = 0; i < n * COUNT; i++) p[i] += table_data[i & 3] * @n;
}

__device__ const float exposed_data[2] = {1, 2};
__global__ void exposed_user_storing(const float** p) { p[@n] = exposed_data; }
__global__ void exposed_user_comparing(const float** p) { if (*p == exposed_data) p[@n] = 0; }

__global__ void __maxnreg__(REGISTERS) limited(float* p) { *p += @n; }
__global__ void __cluster_dims__(CLUSTER, 1, 1) clustered(float* p) { *p += 2; }
__global__ void __launch_bounds__(THREADS) bounded(float* p) { *p += 3; }
__global__ void bounded_by_prototype(float* p) { *p += @n; }
__global__ void limited_by_prototype(float* p) { *p += 5; }
__global__ void clustered_by_prototype(float* p) { *p += 6; }
__global__ void aligned(Quad* p, char before, Quad by_value) { p[0] = p[before]; p[1] = by_value; }
__global__ void aligned_shared(float* p) {
  alignas(SHARED_ALIGNMENT) __shared__ float tile[8];
  tile[threadIdx.x] = *p;
  __syncthreads();
  *p = tile[0] + tile[1] + tile[2] + tile[3];
}
__global__ void unrolled(float* p, int n) {
#pragma unroll UNROLL
  for (int i = 0; i < n; i++) p[i] += i;
}
__device__ void fill(float* p, int n) {
#pragma unroll HELPER_UNROLL
  for (int i = 0; i < n; i++) p[i] = i;
}
__global__ void unrolled_in_helper(float* p, int n) { fill(p, n); }
__global__ void weighted(float* p, int n) {
  if (p[n] > 0) «[[likely]]|[[unlikely]]|» { p[1] = p[2] * 3; } else { p[4] = p[7] + 1; }
  p[5] = 2;
}
struct Row { float v[8]; };
__device__ float pick(const Row* row, int i) { return *(const volatile float*)(row->v + i); }
__global__ void by_grid(float* p, «|__grid_constant__» const Row row, int i) { *p = pick(&row, i); }
__global__ void unaliased(float* «|__restrict__» p, const float* «|__restrict__» q) { p[0] = *q; p[1] = *q + 1; }

static __global__ void internal(float* p) { *p = leaf(*p) - @n; }
namespace {
struct Hidden { float value; };
__device__ float hidden_helper(float x) { return x * @n; }
__global__ void anonymous(Hidden* p) { p->value = hidden_helper(p->value) + @n; }
}
template <class T> __global__ void generic(T* p) { *p = scaled(*p) * Traits<T>::factor + @n; }
template __global__ void generic(int*);
«|template __global__ void generic(float*);»
template <class T> __global__ void __launch_bounds__(Bounds<T>::threads) bounded_generic(T* p) { *p += 1; }
template <class T> __global__ void __maxnreg__(Bounds<T>::registers) limited_generic(T* p) { *p += 2; }
template <int N> static __global__ void sized(float* p) {
  if constexpr (N == 1) *p = @n; else *p = *p * N + @n;
}

static long at_start = both_sides(@n);
template <int N> static void launch_sized(float* p) { sized<N><<<N, @n>>>(p); }
extern "C" long run(void) {
  float* p = (float*)(16L * @n);
  direct<<<@n, 32, @n>>>(p);
  internal<<<1, COUNT>>>(p);
  anonymous<<<1, 1>>>((Hidden*)p);
  bounded_generic<<<1, 1>>>(p);
  limited_generic<<<1, 1>>>(p);
  aligned<<<1, 1>>>((Quad*)p, 1, Quad{});
  launch_sized<1>(p);
  launch_sized<«2|3|4»>(p);
  «|launch_sized<8>(p);»
  «|generic<<<2, 2>>>((short*)p);»
  «generic<<<3, 3>>>((double*)p);|»
  same_name<<<1, 1>>>(«p|(int*)p»);
  return at_start + 100L * sizeof(Weights) + 10000L * alignof(Quad) + 1000000L * (__LINE__ + STEP * @n);
}
"#;

/// The source ends with these. They are mostly left out, because variables may keep a file from being compiled in parts.
const VARIABLES: &str = r#"
#if «0|0|0|1»
__device__ float state_data = @n;
__global__ void state_user_writing(float* p) { state_data += *p * @n; }
__global__ void state_user_reading(float* p) { *p = state_data + @n; }
#endif
#if «0|0|0|1»
__constant__ float gain_data[2] = {@n, 1};
__global__ void gain_user(float* p, int i) { *p *= gain_data[i] + @n; }
#endif
"#;

/// One number for each blank.
#[derive(Clone)]
pub struct Choices(Vec<usize>);

impl Choices {
    pub fn new() -> Self {
        Self(vec![0; [HEADER, SOURCE, VARIABLES].map(count_blanks).iter().sum()])
    }

    pub fn edit_one_kernel(&mut self) {
        self.0[0] += 1;
    }

    /// Changes one blank, and sometimes two.
    pub fn edit(&mut self, random: &mut Random) {
        for _ in 0..=random.below(5) / 4 {
            // The variables get more than their share, since most edits to them fall on text that is left out.
            let last = if random.below(6) == 0 { count_blanks(VARIABLES) } else { self.0.len() };
            let index = self.0.len() - 1 - random.below(last);
            self.0[index] += 1 + random.below(3);
        }
    }

    /// Each file's path and text.
    pub fn files(&self) -> [(&'static str, String); 2] {
        let mut blanks = self.0.iter();
        let [header, source, variables] = [HEADER, SOURCE, VARIABLES].map(|template| render(template, &mut blanks));
        let header = if has_maxnreg() { header } else { format!("#define __maxnreg__(count)\n{header}") };
        [("cuda/common.cuh", header), ("cuda/k.cu", source + &variables)]
    }
}

pub fn has_maxnreg() -> bool {
    toolkit().version() >= cudagen::Version::new(12, 4)
}

/// A number inside an alternative shares that alternative's choice, and is no blank of its own.
fn count_blanks(template: &str) -> usize {
    let outside = template.split(['«', '»']).step_by(2);
    template.matches('«').count() + outside.map(|text| text.matches("@n").count()).sum::<usize>()
}

fn render(mut rest: &str, choices: &mut std::slice::Iter<usize>) -> String {
    let mut text = String::new();
    while let Some(start) = rest.find(['@', '«']) {
        let (before, blank) = rest.split_at(start);
        let (options, after) = match blank.strip_prefix('«') {
            Some(inner) => inner.split_once('»').unwrap(),
            None => blank.split_at("@n".len()),
        };
        let choice = choices.next().unwrap();
        let options = Vec::from_iter(options.split('|'));
        text += before;
        text += &options[choice % options.len()].replace("@n", &(choice + 2).to_string());
        rest = after;
    }
    text + rest
}
