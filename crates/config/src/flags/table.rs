//! The compiler options that cudagen knows, with nvcc's spellings of them.

/// How an option takes its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Takes {
    Nothing,
    /// One value, after `=` or as the next argument.
    Value,
    /// As `Value`, but nvcc splits the value at commas.
    List,
}

pub(super) struct Spelling {
    pub option: Opt,
    pub long: &'static str,
    pub short: &'static str,
    pub takes: Takes,
}

macro_rules! options {
    ($($option:ident $long:literal $short:literal $takes:ident;)*) => {
        /// An option, named after its long form in `nvcc --help`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Opt {
            $($option,)*
            /// An argument that starts with `-` and is not in the table.
            Unknown,
            /// An argument that is no option, such as an input file.
            Operand,
        }

        pub(super) const SPELLINGS: &[Spelling] =
            &[$(Spelling { option: Opt::$option, long: $long, short: $short, takes: Takes::$takes },)*];
    };
}

/// The options whose value may follow the short name directly, as in `-Iinclude` or `-O3`.
pub(super) const JOINED: &[Opt] = &[
    Opt::SystemInclude,
    Opt::QuoteInclude,
    Opt::AfterInclude,
    Opt::IncludePath,
    Opt::DefineMacro,
    Opt::UndefineMacro,
    Opt::LibraryPath,
    Opt::Library,
    Opt::Optimize,
    Opt::Warning,
];

options! {
    // What to produce, and where.
    Compile "--compile" "-c" Nothing;
    DeviceC "--device-c" "-dc" Nothing;
    Preprocess "--preprocess" "-E" Nothing;
    Ptx "--ptx" "-ptx" Nothing;
    Cubin "--cubin" "-cubin" Nothing;
    Fatbin "--fatbin" "-fatbin" Nothing;
    Lib "--lib" "-lib" Nothing;
    Link "--link" "-link" Nothing;
    Ltoir "--ltoir" "-ltoir" Nothing;
    OutputFile "--output-file" "-o" Value;
    KeepDir "--keep-dir" "-keep-dir" Value;
    Dependencies "--generate-dependencies-with-compile" "-MD" Nothing;
    NonsystemDependencies "--generate-nonsystem-dependencies-with-compile" "-MMD" Nothing;
    DependencyOutput "--dependency-output" "-MF" Value;
    DependencyTargetName "--dependency-target-name" "-MT" Value;

    // Architectures and device linking.
    GpuArchitecture "--gpu-architecture" "-arch" Value;
    GpuCode "--gpu-code" "-code" List;
    GenerateCode "--generate-code" "-gencode" Value;
    RelocatableDeviceCode "--relocatable-device-code" "-rdc" Value;
    DeviceLto "--dlink-time-opt" "-dlto" Nothing;
    Lto "--lto" "-lto" Nothing;

    // The preprocessor. Only the host compiler has `-iquote` and `-idirafter`.
    IncludePath "--include-path" "-I" List;
    SystemInclude "--system-include" "-isystem" List;
    QuoteInclude "-iquote" "-iquote" Value;
    AfterInclude "-idirafter" "-idirafter" Value;
    PreInclude "--pre-include" "-include" List;
    DefineMacro "--define-macro" "-D" List;
    UndefineMacro "--undefine-macro" "-U" List;

    // The language.
    Language "--x" "-x" Value;
    Std "--std" "-std" Value;
    RelaxedConstexpr "--expt-relaxed-constexpr" "-expt-relaxed-constexpr" Nothing;
    ExtendedLambda "--extended-lambda" "-extended-lambda" Nothing;
    ExptExtendedLambda "--expt-extended-lambda" "-expt-extended-lambda" Nothing;
    TemplateDepth "--ftemplate-depth" "-ftemplate-depth" Value;
    TemplateBacktraceLimit "--ftemplate-backtrace-limit" "-ftemplate-backtrace-limit" Value;
    DefaultStream "--default-stream" "-default-stream" Value;
    Restrict "--restrict" "-restrict" Nothing;
    M64 "--m64" "-m64" Nothing;
    Machine "--machine" "-m" Value;
    NoExceptions "--no-exceptions" "-noeh" Nothing;
    NoInitializerList "--no-host-device-initializer-list" "-nohdinitlist" Nothing;
    NoMoveForward "--no-host-device-move-forward" "-nohdmoveforward" Nothing;
    StaticTemplateStub "--static-global-template-stub" "-static-global-template-stub" Value;
    HiddenVisibility "--device-entity-has-hidden-visibility" "-device-entity-has-hidden-visibility" Value;

    // Optimisation and debugging.
    Optimize "--optimize" "-O" Value;
    FastCompile "--Ofast-compile" "-Ofc" Value;
    UseFastMath "--use_fast_math" "-use_fast_math" Nothing;
    Ftz "--ftz" "-ftz" Value;
    PrecDiv "--prec-div" "-prec-div" Value;
    PrecSqrt "--prec-sqrt" "-prec-sqrt" Value;
    Fmad "--fmad" "-fmad" Value;
    MaxRegisterCount "--maxrregcount" "-maxrregcount" Value;
    ExtraDeviceVectorization "--extra-device-vectorization" "-extra-device-vectorization" Nothing;
    Debug "--debug" "-g" Nothing;
    DeviceDebug "--device-debug" "-G" Nothing;
    LineInfo "--generate-line-info" "-lineinfo" Nothing;
    CompressMode "--compress-mode" "-compress-mode" Value;
    NoCompress "--no-compress" "-no-compress" Nothing;
    Concat "--concat" "-concat" Nothing;
    JumpTableDensity "--jump-table-density" "-jtd" Value;
    RandomSeed "--frandom-seed" "-frandom-seed" Value;

    // nvcc's own threads.
    Threads "--threads" "-t" Value;
    Jobserver "--jobserver" "-jobserver" Nothing;
    SplitCompile "--split-compile" "-split-compile" Value;

    // Diagnostics. `Warning` stands for every other option that starts with `-W`.
    DisableWarnings "--disable-warnings" "-w" Nothing;
    Werror "--Werror" "-Werror" List;
    Warning "--W" "-W" Nothing;
    DiagError "--diag-error" "-diag-error" List;
    DiagSuppress "--diag-suppress" "-diag-suppress" List;
    DiagWarn "--diag-warn" "-diag-warn" List;
    ErrorNumbers "--display-error-number" "-err-no" Nothing;
    NoErrorNumbers "--no-display-error-number" "-no-err-no" Nothing;
    BriefDiagnostics "--brief-diagnostics" "-brief-diag" Value;
    Verbose "--verbose" "-v" Nothing;
    ResourceUsage "--resource-usage" "-res-usage" Nothing;

    // Other tools.
    CompilerBindir "--compiler-bindir" "-ccbin" Value;
    UseLocalEnv "--use-local-env" "-use-local-env" Nothing;
    AllowUnsupportedCompiler "--allow-unsupported-compiler" "-allow-unsupported-compiler" Nothing;
    ForwardUnknownToHostCompiler "--forward-unknown-to-host-compiler" "-forward-unknown-to-host-compiler" Nothing;
    ForwardUnknownToHostLinker "--forward-unknown-to-host-linker" "-forward-unknown-to-host-linker" Nothing;
    ForwardUnknown "--forward-unknown-opts" "-forward-unknown-opts" Nothing;
    TargetDirectory "--target-directory" "-target-dir" Value;
    Cudart "--cudart" "-cudart" Value;
    Cudadevrt "--cudadevrt" "-cudadevrt" Value;
    CompilerOptions "--compiler-options" "-Xcompiler" List;
    CudafeOptions "--cudafe-options" "-Xcudafe" List;
    CiccOptions "--cicc-options" "-Xcicc" List;
    PtxasOptions "--ptxas-options" "-Xptxas" List;
    FatbinOptions "--fatbin-options" "-Xfatbin" List;
    NvlinkOptions "--nvlink-options" "-Xnvlink" List;
    LinkerOptions "--linker-options" "-Xlinker" List;
    ArchiveOptions "--archive-options" "-Xarchive" List;
    OptionsFile "--options-file" "-optf" List;
    Library "--library" "-l" List;
    LibraryPath "--library-path" "-L" List;
}
