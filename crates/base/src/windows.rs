//! Windows' second spellings of paths and of text, on which the programs rely that predate Unicode and long paths.

use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use windows_sys::Win32::Globalization::{
    CP_ACP, CP_UTF8, GetACP, MultiByteToWideChar, WC_NO_BEST_FIT_CHARS, WideCharToMultiByte,
};
use windows_sys::Win32::Storage::FileSystem::{GetLongPathNameW, GetShortPathNameW};

/// The start of a path that may be longer than 260 characters.
const VERBATIM: &str = r"\\?\";
const LONGEST_PATH: usize = 32_768;

/// Text as Windows' functions take it.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// An existing path made of its 8.3 names. On a volume that keeps none, it stays as it is.
pub fn short_path(path: &Path) -> Option<PathBuf> {
    converted(path, VERBATIM, GetShortPathNameW)
}

/// The reverse of [`short_path`].
pub fn long_path(path: &Path) -> Option<PathBuf> {
    // Windows needs the verbatim prefix for a long result, but Wine expands a path only without that prefix.
    let long = converted(path, VERBATIM, GetLongPathNameW)?;
    if long.to_string_lossy().contains('~') {
        converted(&long, "", GetLongPathNameW).or(Some(long))
    } else {
        Some(long)
    }
}

/// A path on a drive without the mark that `canonicalize` puts in front of it, and that few tools understand.
pub fn without_verbatim(path: &Path) -> &Path {
    let rest = path.to_str().and_then(|text| text.strip_prefix(VERBATIM));
    rest.filter(|rest| rest.get(1..2) == Some(":")).map_or(path, Path::new)
}

fn converted(
    path: &Path,
    mark: &str,
    convert: unsafe extern "system" fn(*const u16, *mut u16, u32) -> u32,
) -> Option<PathBuf> {
    let whole = std::path::absolute(without_verbatim(path)).ok()?;
    let mut given = OsString::from(if whole.to_string_lossy().starts_with('\\') { "" } else { mark });
    given.push(whole);
    let mut buffer = vec![0; LONGEST_PATH];
    // SAFETY: the path ends in a zero, and the buffer has the stated size.
    let length = unsafe { convert(wide(given).as_ptr(), buffer.as_mut_ptr(), buffer.len() as u32) };
    let found = OsString::from_wide(buffer.get(..length as usize).filter(|found| !found.is_empty())?);
    Some(without_verbatim(found.as_ref()).to_owned())
}

/// Reads text in this machine's code page.
pub fn decoded(bytes: &[u8]) -> String {
    let length = i32::try_from(bytes.len()).unwrap_or(0);
    let mut buffer = vec![0; bytes.len()];
    // SAFETY: both buffers have the stated size.
    let written = unsafe { MultiByteToWideChar(CP_ACP, 0, bytes.as_ptr(), length, buffer.as_mut_ptr(), length) };
    String::from_utf16_lossy(&buffer[..written as usize])
}

/// Whether this machine's code page has every character of a text.
pub fn is_in_code_page(text: &str) -> bool {
    let mut lacks_one = 0;
    let text = wide(text);
    // SAFETY: the text ends in a zero, and without a buffer nothing is written but the flag.
    unsafe {
        if GetACP() != CP_UTF8 {
            WideCharToMultiByte(CP_ACP, WC_NO_BEST_FIT_CHARS, text.as_ptr(), -1, null_mut(), 0, null(), &mut lacks_one);
        }
    }
    lacks_one == 0
}
