//! The code that launches and registers an object's kernels, which the device half writes and the host half compiles.

use cudagen_base::codec::codec;
use cudagen_nvcc::tools::cicc::{FATBIN_FILE, FrontEnd};

/// Past this many images, the patches are made into one.
pub(super) const MOST_IMAGES: usize = 64;
/// The end of [`UNNAMED`], which each finished object replaces with a name of its own.
pub(super) const UNNAMED_SUFFIX: &str = "cudagen0unnamed0zq7x";
/// The name of the unnamed namespace in cached host code. cudafe++ makes it a named one, with external symbols.
pub(super) const UNNAMED: &str = "_GLOBAL__N__cudagen0unnamed0zq7x";

const REGISTRATION: &str = include_str!("../../include/registration.h");
const AFTER_STUB: &str = "\n#ifdef __CUDAGEN_PUSHED_OPTIONS\n#pragma GCC pop_options\n#endif\n";

#[derive(Clone, Default, PartialEq, Hash)]
pub(super) struct Stub {
    pub code: String,
    /// The name that the device half has in its internal symbols.
    pub module_id: String,
}
codec! { struct Stub { code, module_id } }

impl Stub {
    pub fn of(front_end: &FrontEnd) -> Self {
        Self { code: front_end.intermediates.stub.clone(), module_id: front_end.module_id.clone() }
    }

    /// Whether a device link registers its kernels.
    pub fn is_relocatable(&self) -> bool {
        self.code.contains("__cudaRegisterLinkedBinary(")
    }

    /// Whether it registers nothing but kernels and plain variables, in the way that `registration.h` expects.
    pub fn can_register_apart(&self) -> bool {
        let known = ["Entry(", "Variable(", "Binary(__nv_cudaEntityRegisterCallback)", "All"];
        self.code.split("__cudaRegister").skip(1).all(|rest| known.iter().any(|start| rest.starts_with(start)))
            && self.code.contains("__cudaRegisterBinary(")
    }

    /// The code as the host half includes it. Returns `None` if it has an unknown form.
    pub fn for_host(&self) -> Option<String> {
        if !self.code.contains(&format!("#include \"{FATBIN_FILE}\"\n")) {
            return None;
        }
        // The host's stubs are named after the kernels' symbols, whose module name is the same in other objects.
        let mut pieces = self.code.split("__device_stub_");
        let mut code = pieces.next()?.to_owned();
        for piece in pieces {
            let (symbol, tail) =
                piece.split_at(piece.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(piece.len()));
            code.extend(["__device_stub_", &symbol.replace(&self.module_id, UNNAMED), tail]);
        }
        if self.can_register_apart() {
            code = code
                .replace("__cudaRegisterEntry(", "__cudagenRegisterEntry(")
                .replace("__cudaRegisterBinary(", "__cudagenRegisterBinary(")
                .replace("__cudaRegisterVariable(", "if (!__cudagen_current) __cudaRegisterVariable(");
        }
        Some(code + AFTER_STUB)
    }

    /// The text that takes the place of the file that it includes for its fatbin.
    pub fn registration(&self) -> String {
        let images = self.can_register_apart().then(|| format!("#define __CUDAGEN_IMAGES {MOST_IMAGES}\n"));
        let relocatable = if self.is_relocatable() { "#define __CUDAGEN_RELOCATABLE\n" } else { "" };
        format!(
            "#ifndef _MSC_VER\n#pragma GCC system_header\n#endif\n{}{relocatable}{REGISTRATION}",
            images.unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stub(code: &str) -> Stub {
        Stub { code: code.into(), module_id: "_id".into() }
    }

    #[test]
    fn only_the_hosts_own_symbols_lose_the_device_halfs_name() {
        let code = format!(
            "#include \"{FATBIN_FILE}\"\nvoid __device_stub__ZN_id_k(); __cudaRegisterEntry(h, k, _ZN_id_k, 1); \
             __cudaRegisterBinary(__nv_cudaEntityRegisterCallback);"
        );
        let expected = format!("void __device_stub__ZN{UNNAMED}_k(); __cudagenRegisterEntry(h, k, _ZN_id_k, 1);");
        assert!(stub(&code).for_host().unwrap().contains(&expected) && UNNAMED.ends_with(UNNAMED_SUFFIX));
    }

    #[test]
    fn managed_variables_are_registered_in_another_way() {
        assert!(
            ["unit.stub", "windows/aligned.stub"].iter().all(|name| stub(&crate::captured(name)).can_register_apart())
        );
        let managed = "__cudaRegisterManagedVariable(h); __cudaRegisterBinary(__nv_cudaEntityRegisterCallback)";
        assert!(!stub(managed).can_register_apart());
    }
}
