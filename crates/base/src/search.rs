//! Searches megabytes of text. A build script is compiled without optimisation, and with it the searches of `str`.

/// The start of the first match.
#[cfg(target_os = "linux")]
pub fn find(text: &[u8], wanted: &str) -> Option<usize> {
    // SAFETY: each pointer is valid for the length beside it.
    let found = unsafe { libc::memmem(text.as_ptr().cast(), text.len(), wanted.as_ptr().cast(), wanted.len()) };
    (!found.is_null()).then(|| found.addr() - text.as_ptr().addr())
}

#[cfg(not(target_os = "linux"))]
pub fn find(text: &[u8], wanted: &str) -> Option<usize> {
    (0..=text.len()).find(|at| text[*at..].starts_with(wanted.as_bytes()))
}

pub fn contains(text: &str, wanted: &str) -> bool {
    find(text.as_bytes(), wanted).is_some()
}

/// The start of each match. `wanted` must not be empty.
pub fn matches(text: &str, wanted: &str) -> impl Iterator<Item = usize> {
    let next = move |from: usize| Some(from + find(&text.as_bytes()[from..], wanted)?);
    std::iter::successors(next(0), move |last| next(last + wanted.len()))
}

pub fn replace(text: &str, old: &str, new: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    for at in matches(text, old) {
        result.extend([&text[copied..at], new]);
        copied = at + old.len();
    }
    result + &text[copied..]
}

/// Replaces each match in place. `new` must be as long as `old`, which must not be empty.
pub fn overwrite(bytes: &mut [u8], old: &str, new: &str) {
    let mut from = 0;
    while let Some(offset) = find(&bytes[from..], old) {
        from += offset + old.len();
        bytes[from - old.len()..from].copy_from_slice(new.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_results_are_those_of_str() {
        for (text, old) in [("aaa", "aa"), ("é-é-", "é"), ("", "x"), ("abc", "c"), ("abc", "abcd")] {
            assert_eq!(super::replace(text, old, "#"), text.replace(old, "#"));
        }
    }
}
