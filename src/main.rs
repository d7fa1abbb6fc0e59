fn main() -> std::process::ExitCode {
    infertap::main()
}
