//! Which driver a CUDA release needs. A release that came after this table is named by its CUDA version.

use super::Version;
use crate::arch::Capability;

type Numbers = (u32, u32);

/// Each release with its driver branch and the newest PTX that it reads.
const RELEASES: &[(Numbers, u32, Numbers)] = &[
    ((11, 0), 450, (7, 0)),
    ((11, 1), 455, (7, 1)),
    ((11, 2), 460, (7, 2)),
    ((11, 3), 465, (7, 3)),
    ((11, 4), 470, (7, 4)),
    ((11, 5), 495, (7, 5)),
    ((11, 6), 510, (7, 6)),
    ((11, 7), 515, (7, 7)),
    ((11, 8), 520, (7, 8)),
    ((12, 0), 525, (8, 0)),
    ((12, 1), 530, (8, 1)),
    ((12, 2), 535, (8, 2)),
    ((12, 3), 545, (8, 3)),
    ((12, 4), 550, (8, 4)),
    ((12, 5), 555, (8, 5)),
    ((12, 6), 560, (8, 5)),
    ((12, 7), 565, (8, 6)),
    ((12, 8), 570, (8, 7)),
    ((12, 9), 575, (8, 8)),
    ((13, 0), 580, (9, 0)),
    ((13, 1), 590, (9, 1)),
    ((13, 2), 595, (9, 2)),
    ((13, 3), 610, (9, 3)),
    ((13, 4), 615, (9, 4)),
    ((13, 5), 620, (9, 5)),
];

/// The first driver branch that fully supports a release, such as 580.
pub fn driver_branch(cuda: Version) -> Option<u32> {
    RELEASES.iter().find(|(release, ..)| *release == (cuda.major, cuda.minor)).map(|(_, branch, _)| *branch)
}

/// The name of the driver that came with a CUDA release, as in `580 (CUDA 13.0)`.
pub fn driver_name(cuda: Version) -> String {
    driver_branch(cuda).map_or(format!("one for CUDA {cuda}"), |branch| format!("{branch} (CUDA {cuda})"))
}

/// Machine code loads on any driver of its toolkit's major version.
pub fn for_machine_code(toolkit: Version) -> Version {
    Version::new(toolkit.major, 0)
}

/// The first release whose driver compiles this version of PTX. Both numbers have long moved in step.
pub fn for_ptx(ptx: Version) -> Version {
    let listed = RELEASES.iter().find(|(.., newest)| *newest >= (ptx.major, ptx.minor));
    listed.map_or(Version::new(ptx.major.saturating_add(4), ptx.minor), |((major, minor), ..)| {
        Version::new(*major, *minor)
    })
}

/// The first release whose driver knows such a GPU at all, where that is after 11.0.
pub fn for_gpu(gpu: Capability) -> Option<Version> {
    let (major, minor) = match gpu.number() {
        86 => (11, 1),
        87 => (11, 4),
        89 | 90 => (11, 8),
        100 | 101 | 120 => (12, 8),
        103 | 121 => (12, 9),
        88 | 110 => (13, 0),
        107 => (13, 4),
        _ => return None,
    };
    Some(Version::new(major, minor))
}
