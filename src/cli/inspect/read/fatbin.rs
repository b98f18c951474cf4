//! NVIDIA's container: a header of 16 bytes, then each image behind a header of its own.
//!
//! The layout is not documented. The tests compare what is read here with cuobjdump.

use super::{Form, Image, Input, LARGEST_IMAGE, UnknownKinds, damaged, number, too_large};
use cudagen_base::error::Result;
use cudagen_config::arch::{Arch, Capability, Features};
use cudagen_config::toolchain::compatibility::FIRST_WITH_ZSTD;
use std::io::{Read, Seek};

/// The magic number, version 1, and the header's size. The size of the rest follows.
pub(super) const START: &[u8] = &[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
const HEADER: u64 = 16;
const IMAGE_HEADER: u64 = 64;

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SPECIFIC: u64 = 0x10_0000;
const FAMILY: u64 = 0x20_0000;

/// Programs that handle fatbins hold the magic number too, but no image after it.
pub(super) fn has_an_image(start: &[u8]) -> bool {
    number(start, 8, 8) >= IMAGE_HEADER
        && number(start, 18, 2) == 0x0101
        && (IMAGE_HEADER..1 << 20).contains(&number(start, 20, 4))
}

/// Gives each image of the fatbin at `start` to `visit`, and returns where the fatbin ends.
pub(super) fn read<R: Read + Seek>(
    input: &mut Input<R>,
    start: u64,
    fatbin: usize,
    unknown: &mut UnknownKinds,
    visit: &mut dyn FnMut(Image) -> Result<()>,
) -> Result<u64> {
    let end = (start + HEADER).saturating_add(number(&input.at(start, HEADER)?, 8, 8));
    if end > input.length {
        return Err(damaged(format_args!("a fatbin ends at byte {end}, and the file at {}", input.length)));
    }
    let mut at = start + HEADER;
    while at < end {
        let header = input.at(at, IMAGE_HEADER)?;
        let field = |offset, length| number(&header, offset, length);
        let own = field(4, 4);
        let stored_bytes = field(8, 8);
        let flags = field(40, 8);
        let capability = field(28, 4);
        let next = (at + own).saturating_add(stored_bytes);
        let wrong_header = move || damaged(format_args!("the image at byte {at} has a wrong header"));
        if own < IMAGE_HEADER || next > end {
            return Err(wrong_header());
        }
        let form = match field(0, 2) {
            1 => Form::Ptx,
            2 | 16 => Form::MachineCode,
            8 => Form::Lto,
            other => {
                unknown.insert(other);
                at = next;
                continue;
            }
        };
        if !(10..1000).contains(&capability) {
            return Err(wrong_header());
        }
        let features = match flags & (SPECIFIC | FAMILY) {
            0 => Features::Plain,
            FAMILY => Features::Family,
            _ => Features::Specific,
        };
        let packed = field(16, 4);
        let unpacked = field(56, 8);
        let content = match flags & (LZ4 | ZSTD) {
            _ if form == Form::Lto => Vec::new(),
            _ if stored_bytes.max(unpacked) > LARGEST_IMAGE => return Err(too_large(stored_bytes.max(unpacked))),
            0 => input.at(at + own, stored_bytes)?,
            method => unpack(&input.at(at + own, packed.min(stored_bytes))?, method, unpacked)
                .ok_or_else(|| damaged(format_args!("the image at byte {at} does not unpack")))?,
        };
        let arch = Arch { capability: Capability::from_number(capability as u32), features };
        visit(Image {
            fatbin,
            form,
            arch,
            stored_bytes,
            packed_for: (flags & ZSTD != 0).then_some(FIRST_WITH_ZSTD),
            is_in_program: false,
            content,
        })?;
        at = next;
    }
    Ok(end)
}

fn unpack(packed: &[u8], method: u64, size: u64) -> Option<Vec<u8>> {
    if method == LZ4 {
        // LZ4 cannot shrink anything further, so a larger claim need not be allocated.
        return lz4_flex::decompress(packed, size.min(256 * packed.len() as u64) as usize).ok();
    }
    let mut content = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(packed).ok()?.take(size).read_to_end(&mut content).ok()?;
    (content.len() as u64 == size).then_some(content)
}
