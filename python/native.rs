//! The program under its name in the wheel, where `arraybench` is the script that starts it.

fn main() -> std::process::ExitCode {
    arraybench::Harness::new().main()
}
