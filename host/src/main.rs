//! The `moorline` program.

fn main() -> std::process::ExitCode {
    moorline_cli::main(moorline_built_in::EMBEDDED)
}
