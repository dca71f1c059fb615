//! Says where a plugin was when it trapped, if it was built with its functions' names.

use wasmtime::WasmBacktrace;

const MAX_FRAMES: usize = 6;
/// Rust's way from a panic to a trap, which is the same each time.
const PANICKING: [&str; 7] = [
    "abort",
    "__rust",
    "rust_panic",
    "std::panicking",
    "std::process",
    "std::sys",
    "core::panicking",
];

/// It continues the trap's message, and is empty if no function has a name.
pub fn describe(error: &wasmtime::Error) -> String {
    let frames = error.downcast_ref::<WasmBacktrace>().into_iter().flat_map(WasmBacktrace::frames);
    let names = frames
        .filter_map(|frame| Some(format!("{:#}", rustc_demangle::demangle(frame.func_name()?))));
    let own = names
        .filter(|name| !PANICKING.iter().any(|it| name.trim_start_matches('<').starts_with(it)));
    match Vec::from_iter(own.take(MAX_FRAMES)).join(", called by ") {
        names if names.is_empty() => names,
        names => format!(" (in {names})"),
    }
}
