fn main() -> std::process::ExitCode {
    skillpack::main()
}
