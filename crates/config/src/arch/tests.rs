use super::*;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use std::collections::BTreeSet;

const CUDA_13: &str = "75 80 86 87 88 89 90 90a 100 100f 100a 103 103f 103a 110 110f 110a 120 120f 120a 121 121f 121a";
const CUDA_12: &str = "50 52 53 60 61 62 70 72 75 80 86 87 89 90 90a";

fn choose(request: Result<Request>, nvcc: &str, gpus: &[u32], requires: Option<&str>) -> String {
    let supported: BTreeSet<_> = nvcc.split(' ').filter_map(Arch::parse).collect();
    let gpus = gpus.iter().copied().map(Capability::from_number).collect();
    let available = Available { toolkit: "CUDA X".into(), supported: &supported, gpus, driver_fault: None };
    let chosen = request.and_then(|request| Architectures::select(&request, &available));
    let chosen = chosen.and_then(|chosen| match requires {
        Some(text) => chosen.satisfying(&Requirement::parse(text)?, &available),
        None => Ok(Some(chosen)),
    });
    match chosen {
        Ok(chosen) => chosen.map_or("left out".into(), |chosen| chosen.cmake()),
        Err(error) => error.to_string(),
    }
}

fn list(text: &str) -> Result<Request> {
    Request::parse(text, Dialect::Cudagen, "TEST")
}

#[test]
fn grammar() {
    for (text, expected) in [
        ("86", "86"),
        ("8.6", "86"),
        ("SM_86", "86"),
        ("90a", "90a-real"),
        ("9.0A", "90a-real"),
        ("100f", "100f-real"),
        ("120,89 100;;75", "75-real;89-real;100-real;120"),
        ("86-real", "86-real"),
        ("80;86-real", "80;86-real"),
        ("80;90a", "80;90a-real"),
        ("86-virtual", "86-virtual"),
        ("compute_80 90", "80-virtual;90-real"),
        ("8.0+PTX 9.0", "80;90-real"),
        ("9.0a+ptx", "90a"),
        ("90a-real;121-virtual", "90a-real;121-virtual"),
        ("86 86 8.6", "86"),
        ("Ampere", "80-real;86"),
        ("Ampere+Tegra", "87"),
        ("rtx4090,a100,H100", "80-real;89-real;90"),
        ("rtx3080ti", "86"),
        ("portable", "75-real;80-real;90-real;100-real;120"),
        ("auto", "75-real;80-real;90-real;100-real;120"),
        ("all-major", "75-real;80-real;90-real;100-real;110-real;120"),
        ("all", "75-real;80-real;86-real;87-real;88-real;89-real;90-real;100-real;103-real;110-real;120;121-real"),
    ] {
        assert_eq!(choose(list(text), CUDA_13, &[], None), expected, "{text}");
    }
}

#[test]
fn mistakes_name_the_cause_and_the_fix() {
    for (text, expected) in [
        ("8", "`8` in TEST is not an architecture"),
        ("8.60", "not an architecture"),
        ("86-reel", "not an architecture"),
        ("compute_86-real", "not an architecture"),
        ("rtx4000", "not an architecture"),
        ("99999999999999999999", "not an architecture"),
        ("hoper", "did you mean `hopper`"),
        (" ; ", "names no architecture"),
        ("70,80", "CUDA 12.9 is the last toolkit"),
        ("volta", "CUDA 12.9 is the last toolkit"),
        ("86a", "It supports: 75, 80"),
        ("100;100f", "both 100 and 100f"),
        ("native", "no GPU is visible"),
    ] {
        let message = choose(list(text), CUDA_13, &[], None);
        assert!(message.contains(expected) && message.contains("\nfix: "), "{text}: {message}");
    }
}

#[test]
fn lists_follow_the_toolkit_and_the_gpus() {
    for (text, nvcc, gpus, expected) in [
        ("portable", CUDA_12, &[][..], "50-real;60-real;70-real;80-real;90"),
        ("auto", CUDA_13, &[86, 75, 86], "75-real;86"),
        ("native", CUDA_13, &[120, 100, 89], "89-real;100-real;120"),
        ("native", CUDA_13, &[107], "103"),
        ("native", CUDA_12, &[120], "90-virtual"),
        ("blackwell", "90 100 120", &[], "100-real;120"),
        ("130", "90 130", &[], "130"),
    ] {
        assert_eq!(choose(list(text), nvcc, gpus, None), expected, "{text} {gpus:?}");
    }
    assert!(choose(list("auto"), CUDA_13, &[61], None).contains("CUDA 12.9 is the last toolkit"));
}

#[test]
fn requirements() {
    for (text, requires, expected) in [
        ("75;80;90", ">=80", "80-real;90"),
        ("75;80;90", "80", "80-real;90"),
        ("75;80;90", ">= 8.0, <90", "80"),
        ("75", ">=80", "left out"),
        ("80;90;100", "90a", "90a-real"),
        ("80;100", "90a", "left out"),
        ("90;100;103;120", "100f", "100f-real;103f-real"),
        ("100a", "100f", "100a-real"),
        ("80;90;100", "90a; 100a", "90a-real;100a-real"),
        ("portable", ">=89", "89-real;90-real;100-real;120"),
        ("portable", ">86", "88-real;90-real;100-real;120"),
        ("portable", "121a", "121a-real"),
        ("portable", "130a", "left out"),
    ] {
        assert_eq!(choose(list(text), CUDA_13, &[], Some(requires)), expected, "{text} {requires}");
    }
    for wrong in ["", ">=90a", "hopper", "90a, 100a"] {
        assert!(Requirement::parse(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn the_first_setting_wins() {
    let all = [("CUDAGEN_ARCH", "75"), ("CUDAARCHS", "80;86"), ("CUDA_COMPUTE_CAP", "89")];
    let pick = |variables: &[(&str, &str)], flag: Option<&str>, project| {
        let env = Environment::new(variables.iter().copied(), "/".into());
        let flag = flag.map(|text| list(text).unwrap());
        choose(Request::choose(&env, flag.as_ref(), project), CUDA_13, &[120], None)
    };
    assert_eq!(pick(&all, Some("100"), Some("90")), "100");
    assert_eq!(pick(&all, None, Some("90")), "75");
    assert_eq!(pick(&all[1..], None, Some("90")), "80;86", "a bare number is both to CMake");
    assert_eq!(pick(&all[2..], None, Some("90")), "89");
    assert_eq!(pick(&[("CUDAGEN_ARCH", ""), ("TORCH_CUDA_ARCH_LIST", "8.0")], None, Some("90")), "90");
    assert_eq!(pick(&[], None, None), "120");
}

#[test]
fn the_rtx_2050_is_not_of_its_series() {
    let number = |name| names::lookup(name).unwrap()[0].number();
    assert_eq!(["rtx2050", "rtx-2050", "rtx2060", "rtx3050"].map(number), [86, 86, 75, 86]);
}
