//! How large a query may be. Past these a request is refused.

/// Bytes in the value of one option, such as a whole selector.
pub const OPTION_BYTES: usize = 32 * 1024;
/// Requirements in one selector.
pub const REQUIREMENTS: usize = 100;
/// Values in one set or list.
pub const VALUES: usize = 1000;
/// Segments in one path.
pub const PATH_SEGMENTS: usize = 32;
/// Levels in one sort.
pub const SORT_LEVELS: usize = 8;
/// Generations between an owner and the objects searched for.
pub const SENIORITY: u8 = 10;
/// Bytes in one pattern.
pub const PATTERN_BYTES: usize = 1024;
/// Keys that one count groups by, and paths that it sums.
pub const GROUP_KEYS: usize = 8;
/// Groups in one count.
pub const GROUPS: usize = 10_000;
