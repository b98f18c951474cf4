//! Gives each source of a module a Rust name that no other has.

use cudagen_base::identifier::identifier;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Each file's base name; where several share one, with as much of the path as tells them apart.
pub fn unique_names(files: &[PathBuf]) -> Vec<String> {
    let name = |path: &PathBuf, folders: usize, with_extension: bool| {
        let whole = if with_extension { path.clone() } else { path.with_extension("") };
        let parts: Vec<_> = whole.iter().map(|part| part.to_string_lossy()).collect();
        identifier(&parts[parts.len().saturating_sub(folders + 1)..].join("_"))
    };
    let mut names: Vec<_> = files.iter().map(|path| name(path, 0, false)).collect();
    let deepest = files.iter().map(|path| path.iter().count()).max().unwrap_or(0);
    for round in 1..=deepest + 1 {
        // Case is ignored, because constants are upper case and some file systems ignore it too.
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for (index, name) in names.iter().enumerate() {
            users.entry(name.to_uppercase()).or_default().push(index);
        }
        for clashing in users.values().filter(|indices| indices.len() > 1) {
            for (number, &index) in clashing.iter().enumerate() {
                names[index] = match round.cmp(&deepest) {
                    std::cmp::Ordering::Less => name(&files[index], round, false),
                    std::cmp::Ordering::Equal => name(&files[index], round, true),
                    std::cmp::Ordering::Greater => format!("{}_{}", names[index], number + 1),
                };
            }
        }
    }
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn sources_with_one_base_name_get_different_names() {
        let files = ["k/a/x.cu", "k/b/x.cu", "k/y.cu", "z.cu", "z.cpp", "2d-blur.cu", "m-n.cu", "M_N.cu"];
        let names = super::unique_names(&files.map(Into::into));
        assert_eq!(names, ["a_x", "b_x", "y", "z_cu", "z_cpp", "_2d_blur", "m_n_cu_1", "M_N_cu_2"]);
    }
}
