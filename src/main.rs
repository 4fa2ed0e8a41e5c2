//! The `arraybench` command.

fn main() -> std::process::ExitCode {
    arraybench::Harness::new().main()
}
