//! The `moorline` program.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// jemalloc's settings, which `MALLOC_CONF` overrides. With one arena, what one thread frees is of use to all, and what stays
/// free for a second goes back to the system.
#[expect(unsafe_code, reason = "jemalloc looks for a pointer to a C string under this name")]
#[unsafe(export_name = "malloc_conf")]
static ALLOCATOR_SETTINGS: &u8 = &b"narenas:1,dirty_decay_ms:1000,tcache_max:8192\0"[0];

fn main() -> std::process::ExitCode {
    moorline_cli::main(moorline_built_in::EMBEDDED, moorline_console::FILES)
}
