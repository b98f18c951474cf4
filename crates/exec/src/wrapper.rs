//! The launcher that `CUDAGEN_WRAPPER` names.

use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use std::sync::Mutex;

pub(crate) struct Wrapper {
    /// The program and its arguments. This is empty where there is no wrapper.
    pub command: Vec<String>,
    pub failures: Mutex<Vec<String>>,
}

impl Wrapper {
    pub fn read(env: &Environment) -> Result<Self> {
        Ok(Self { command: env.arguments("CUDAGEN_WRAPPER")?, failures: Mutex::default() })
    }
}
