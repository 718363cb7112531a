fn main() -> std::process::ExitCode {
    sre_daemon::cli::main()
}
