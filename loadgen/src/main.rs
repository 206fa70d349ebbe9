fn main() -> std::process::ExitCode {
    ackbench::main()
}
