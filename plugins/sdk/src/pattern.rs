//! The patterns that operators write for names.

/// Whether `name` fits a pattern in which `*` stands for any text. Case does not matter.
pub fn fits_pattern(pattern: &str, name: &str) -> bool {
    let mut name = name.as_bytes();
    let mut parts = pattern.as_bytes().split(|&byte| byte == b'*');
    let first = parts.next().unwrap_or_default();
    let last = parts.next_back();
    match name.split_at_checked(first.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(first) => name = rest,
        _ => return false,
    }
    let Some(last) = last else { return name.is_empty() };
    for part in parts.filter(|part| !part.is_empty()) {
        let Some(at) =
            name.windows(part.len()).position(|window| window.eq_ignore_ascii_case(part))
        else {
            return false;
        };
        name = &name[at + part.len()..];
    }
    name.len().checked_sub(last.len()).is_some_and(|at| name[at..].eq_ignore_ascii_case(last))
}
