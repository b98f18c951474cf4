//! Spells paths so that NVIDIA's and Microsoft's tools can take them.
//!
//! On Windows, nvcc reads its command line in the system's code page, and neither it nor cl.exe opens a path of more than
//! 260 characters. Both do take a path's 8.3 form. On other systems, nothing changes.

use cudagen_base::error::Result;
use std::borrow::Cow;
use std::path::{Path, PathBuf};

#[cfg(not(windows))]
pub fn of_path(path: &Path) -> PathBuf {
    path.to_owned()
}

#[cfg(not(windows))]
pub fn of_argument<'a>(argument: &'a str, _: &Path) -> Result<Cow<'a, str>> {
    Ok(argument.into())
}

/// Respells the absolute paths in a generated source's `#include` lines, which must be readable in the compiler's line markers.
pub fn of_includes(source: &str) -> String {
    let respelled = |line: &str| {
        let (path, rest) = line.strip_prefix("#include \"")?.split_once('"')?;
        Path::new(path).is_absolute().then(|| format!("#include \"{}\"{rest}", of_path(path.as_ref()).display()))
    };
    source.split_inclusive('\n').map(|line| respelled(line).unwrap_or_else(|| line.to_owned())).collect()
}

/// From this length on, the names that a tool adds to a path could make it too long.
#[cfg(windows)]
const LONG: usize = 200;

/// A file keeps its own name where it can, because tools go by its ending, and name their outputs after it.
#[cfg(windows)]
pub fn of_path(path: &Path) -> PathBuf {
    use cudagen_base::windows::short_path;
    if path.as_os_str().is_ascii() && path.as_os_str().len() < LONG {
        return path.to_owned();
    }
    let short = match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if name.is_ascii() && !path.is_dir() => short_path(folder).map(|it| it.join(name)),
        _ => short_path(path).map(|short| match path.extension().filter(|_| path.is_file()) {
            Some(ending) if short.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending)) => {
                short.with_extension(ending)
            }
            _ => short,
        }),
    };
    short.unwrap_or_else(|| path.to_owned())
}

/// An argument that may name an existing path, which starts at `root` if it is relative.
#[cfg(windows)]
pub fn of_argument<'a>(argument: &'a str, root: &Path) -> Result<Cow<'a, str>> {
    use cudagen_base::error::{Error, ErrorKind};
    use cudagen_base::shell::Shell;
    const BEFORE_PATH: &[&str] =
        &["", "-I", "/I", "-FI", "/FI", "-external:I", "-L", "--include-path=", "-isystem=", "-ccbin="];
    if argument.is_ascii() && root.as_os_str().len() + argument.len() < LONG {
        return Ok(argument.into());
    }
    if let Some([word]) = argument.strip_prefix("-Xcompiler=").and_then(|value| Shell::Windows.split(value)).as_deref()
    {
        let spelled = of_argument(word, root)?;
        let is_same = spelled == *word;
        return Ok(if is_same {
            argument.into()
        } else {
            format!("-Xcompiler={}", Shell::Windows.in_quotes(&spelled)).into()
        });
    }
    let respelled = |option: &&str| {
        let path = root.join(argument.strip_prefix(option).filter(|rest| !rest.is_empty())?);
        path.exists().then(|| format!("{option}{}", of_path(&path).display()))
    };
    let spelled = BEFORE_PATH.iter().find_map(respelled).map_or(argument.into(), Cow::Owned);
    if cudagen_base::windows::is_in_code_page(&spelled) {
        return Ok(spelled);
    }
    let summary =
        format!("nvcc cannot take `{argument}`, because it has characters that this machine's code page lacks");
    Err(Error::new(ErrorKind::Input, summary)
        .fix("use ASCII there, or turn on \"Use Unicode UTF-8\" in Windows' settings for the system locale"))
}
