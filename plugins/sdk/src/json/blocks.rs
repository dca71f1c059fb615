//! Finds where an object or an array ends, 64 bytes at a time: each kind of byte becomes a bit in a mask.

use wide::u8x16;

const BLOCK: usize = 64;

/// The length of the object or array that `text` starts with, unless `text` ends inside it.
pub(super) fn container_end(text: &[u8]) -> Option<usize> {
    let (blocks, rest) = text.as_chunks();
    let mut scan = Scan::default();
    for (index, block) in blocks.iter().enumerate() {
        if let Some(end) = scan.end_in(block) {
            return Some(index * BLOCK + end);
        }
    }
    let mut last = [b' '; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    Some(blocks.len() * BLOCK + scan.end_in(&last)?)
}

/// What one block leaves to the next.
#[derive(Default)]
struct Scan {
    depth: isize,
    /// All ones inside a string.
    in_string: u64,
    /// One if the last byte escapes the next.
    escaped: u64,
}

impl Scan {
    #[inline(always)]
    fn end_in(&mut self, block: &[u8; BLOCK]) -> Option<usize> {
        let escaped = self.escaped_by(mask(block, 0, b'\\'));
        let mut strings = mask(block, 0, b'"') & !escaped;
        // Each bit becomes the parity of the quotes up to it.
        for shift in [1, 2, 4, 8, 16, 32] {
            strings ^= strings << shift;
        }
        strings ^= self.in_string;
        self.in_string = (strings >> 63).wrapping_neg();

        // A bracket differs from its brace in one bit.
        let opening = mask(block, 0x20, b'{');
        let closing = mask(block, 0x20, b'}');
        let mut brackets = (opening | closing) & !strings;
        while brackets != 0 {
            let place = brackets.trailing_zeros() as usize;
            // With no branch on the kind, which a processor cannot predict.
            self.depth += (opening >> place & 1) as isize * 2 - 1;
            if self.depth == 0 {
                return Some(place + 1);
            }
            brackets &= brackets - 1;
        }
        None
    }

    /// The bytes that follow a backslash which is not itself escaped.
    #[inline(always)]
    fn escaped_by(&mut self, mut backslashes: u64) -> u64 {
        let mut escaped = std::mem::take(&mut self.escaped);
        backslashes &= !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            (escaped, self.escaped) = (escaped | first << 1, first >> 63);
            backslashes &= !(first | first << 1);
        }
        escaped
    }
}

/// A bit for each byte that is `wanted` once the `ignored` bits are set in it.
#[inline(always)]
fn mask(block: &[u8; BLOCK], ignored: u8, wanted: u8) -> u64 {
    block.as_chunks().0.iter().rev().fold(0, |mask, &part| {
        let equal = (u8x16::from_array(part) | u8x16::splat(ignored)).simd_eq(u8x16::splat(wanted));
        mask << 16 | u64::from(equal.to_bitmask())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_bytewise_scan_wherever_the_edge_of_a_block_falls() {
        let values = [r#""\\""#, r#""\"]""#, r#""\\\"}\\\\""#, r#"{"[":[[],{}]}"#, r#""é;=""#];
        for (value, padding) in values.iter().flat_map(|value| (0..140).map(move |n| (value, n))) {
            let text = format!(r#"["{}",{value},{value}]]"]"#, "}".repeat(padding));
            assert_eq!(container_end(text.as_bytes()), Some(text.len() - 3), "{text}");
            for start in (1..text.len()).map(|end| &text.as_bytes()[..end]) {
                assert_eq!(container_end(start), super::super::container_end(start), "{text}");
            }
        }
    }
}
