fn main() -> std::process::ExitCode {
    podloom::run()
}
