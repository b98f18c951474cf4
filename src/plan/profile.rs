//! The settings that come from Cargo's profile and from the environment.

use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::toolchain::Target;

#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    /// The flag that `CUDAGEN_DEBUG` stands for.
    pub device_debug: Option<&'static str>,
    pub host_optimisation: String,
    pub host_debug: bool,
    pub is_dev: bool,
    static_c_runtime: bool,
    pub c_flags: Vec<String>,
    pub cxx_flags: Vec<String>,
}

impl Profile {
    pub fn read(env: &Environment, target: &Target) -> Result<Self> {
        let device_debug = match env.get("CUDAGEN_DEBUG").as_deref() {
            None | Some("off" | "0") => None,
            Some("lineinfo") => Some("-lineinfo"),
            Some("full") => Some("-G"),
            Some(other) => {
                return Err(Error::new(ErrorKind::Config, format!("CUDAGEN_DEBUG cannot be `{other}`"))
                    .fix("use `lineinfo`, `full` or `off`"));
            }
        };
        let flags = |name| {
            let set = target.variable_names(name).into_iter().find(|name| env.get(name).is_some());
            set.map_or(Ok(Vec::new()), |name| env.arguments(&name))
        };
        let level = env.unwatched("OPT_LEVEL").unwrap_or_else(|| "3".into());
        Ok(Self {
            device_debug,
            host_optimisation: if level.parse::<u8>().is_ok() { level } else { "2".into() },
            is_dev: env.unwatched("PROFILE").as_deref() == Some("debug"),
            host_debug: env.unwatched("DEBUG").as_deref() == Some("true"),
            static_c_runtime: env.unwatched("CARGO_CFG_TARGET_FEATURE").is_some_and(|list| list.contains("crt-static")),
            c_flags: flags("CFLAGS")?,
            cxx_flags: flags("CXXFLAGS")?,
        })
    }

    /// The host compiler's flag that any object needs to link with Rust's.
    pub fn object_flag(&self, target: &Target) -> &'static str {
        match (target.is_msvc(), self.static_c_runtime) {
            (true, true) => "/MT",
            (true, false) => "/MD",
            (false, _) => "-fPIC",
        }
    }
}
