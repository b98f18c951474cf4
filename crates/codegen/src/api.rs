//! The part of a module's Rust that users write code against, and that committed bindings keep.

#[derive(Default)]
pub struct Api {
    /// The names of the sources' images.
    pub images: Vec<String>,
    /// The methods refer to kernels and variables by their index here.
    pub kernels: Vec<Member>,
    pub variables: Vec<Member>,
    /// The Rust of the types. For host code, this holds the functions too.
    pub types: String,
    pub methods: String,
    /// The modules of the templates' generic fronts.
    pub fronts: String,
    pub constants: String,
    /// The doc comment that lists the kernels.
    pub summary: String,
    pub not_bound: Vec<cudagen_cpp::interface::NotBound>,
}

/// A kernel or a variable.
pub struct Member {
    pub symbol: String,
    pub method: String,
    /// The name of its source.
    pub source: String,
    /// The architectures that have it, for messages.
    pub architectures: String,
}

impl Api {
    pub fn of_host_code(declarations: String) -> Self {
        Self { types: declarations, ..Self::default() }
    }
}
