//! `cargo bench`: the cases in `storage.toml`, under Criterion.

fn main() -> std::process::ExitCode {
    arraybench::Harness::new().bench(include_str!("storage.toml"))
}
