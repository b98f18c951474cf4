fn main() -> std::process::ExitCode {
    cudagen::cli::main()
}
