fn main() -> std::process::ExitCode {
    triggerfish_team::cli::main()
}
