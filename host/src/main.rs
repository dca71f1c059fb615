//! The `moorline` program.

fn main() -> std::process::ExitCode {
    moorline::cli::main(moorline_built_in::EMBEDDED)
}
