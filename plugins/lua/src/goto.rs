//! Rewrites `goto continue`, which the Lua of Karmada and Argo CD has and Lua 5.1 lacks.
//!
//! A label may only end a block. The block becomes `repeat … until true`, and each `goto` a `break`. Lines keep their
//! numbers.

use std::borrow::Cow;
use std::ops::Range;

const UNSUPPORTED: &str =
    "`goto` works only to a label that ends its block, with no loop or `break` between; use `if`";

/// A block that has not ended yet.
#[derive(Default)]
struct Block<'a> {
    /// Where its first statement may begin.
    start: usize,
    is_loop: bool,
    is_function: bool,
    /// Whether it has a `break` for a loop around it.
    breaks: bool,
    /// Each with its label.
    gotos: Vec<(Range<usize>, &'a str)>,
}

pub fn rewrite(source: &str) -> Result<Cow<'_, str>, &'static str> {
    if !source.contains("::") {
        return Ok(source.into());
    }
    let tokens = tokens(source);
    let text = |index: usize| tokens.get(index).map_or("", |it| &source[it.clone()]);
    let mut blocks = vec![Block::default()];
    let mut edits = Vec::new();
    let mut is_loop_head = false;
    for (index, token) in tokens.iter().enumerate() {
        let word = text(index);
        if ["end", "until", "else", "elseif"].contains(&word) && blocks.len() > 1 {
            let ended = blocks.pop().unwrap_or_default();
            if (ended.is_loop || ended.is_function) && !ended.gotos.is_empty() {
                return Err(UNSUPPORTED);
            }
            blocks
                .last_mut()
                .into_iter()
                .for_each(|outer| outer.breaks |= ended.breaks && !ended.is_loop);
            blocks.last_mut().into_iter().for_each(|outer| outer.gotos.extend(ended.gotos.clone()));
        }
        let Some(block) = blocks.last_mut() else { break };
        match word {
            "for" | "while" => is_loop_head = true,
            "do" | "repeat" | "then" | "else" | "function" => {
                let is_loop =
                    word == "repeat" || (word == "do" && std::mem::take(&mut is_loop_head));
                blocks.push(Block {
                    start: token.end,
                    is_loop,
                    is_function: word == "function",
                    ..Block::default()
                });
            }
            "break" => block.breaks = true,
            "goto" if text(index + 1).starts_with(is_in_name) => {
                block.gotos.push((token.start..tokens[index + 1].end, text(index + 1)))
            }
            "::" if text(index + 2) == "::" => {
                if text(index + 3) != "end" || block.is_function {
                    return Err(UNSUPPORTED);
                }
                let label = token.start..tokens[index + 2].end;
                let own = block.gotos.extract_if(.., |(_, name)| *name == text(index + 1));
                edits.extend(own.map(|(range, _)| (range, "do __went_on = true break end")));
                if !block.gotos.is_empty() || (block.breaks && !block.is_loop) {
                    return Err(UNSUPPORTED);
                }
                edits.push((block.start..block.start, " local __went_on = false repeat do "));
                let check = if block.is_loop { " if not __went_on then break end " } else { " " };
                edits.push((label.start..label.start, " end __went_on = true until true"));
                edits.push((label, check));
            }
            _ => {}
        }
    }
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let mut rewritten = source.to_owned();
    edits.into_iter().rev().for_each(|(range, text)| rewritten.replace_range(range, text));
    Ok(rewritten.into())
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Names, `::`, strings and single signs, without comments.
fn tokens(source: &str) -> Vec<Range<usize>> {
    let mut tokens = Vec::new();
    let mut start = 0;
    while let Some(first) = source[start..].chars().next() {
        let rest = &source[start..];
        let comment = rest.strip_prefix("--");
        let length = match (comment, first) {
            (Some(text), _) => 2 + long_bracket(text).or(text.find('\n')).unwrap_or(text.len()),
            (_, '"' | '\'') => quoted(rest, first),
            _ if is_in_name(first) => rest.find(|it| !is_in_name(it)).unwrap_or(rest.len()),
            _ if rest.starts_with("::") => 2,
            _ => long_bracket(rest).unwrap_or(first.len_utf8()),
        };
        tokens
            .extend((comment.is_none() && !first.is_whitespace()).then_some(start..start + length));
        start += length;
    }
    tokens
}

/// The length of the `[==[ … ]==]` that the text starts with.
fn long_bracket(text: &str) -> Option<usize> {
    let inner = text.strip_prefix('[')?;
    let level = inner.len() - inner.trim_start_matches('=').len();
    inner[level..].strip_prefix('[')?;
    let end = format!("]{}]", "=".repeat(level));
    Some(text.find(&end).map_or(text.len(), |at| at + end.len()))
}

fn quoted(text: &str, quote: char) -> usize {
    let mut letters = text.char_indices().skip(1);
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' => _ = letters.next(),
            _ if letter == quote => return at + 1,
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use crate::vm::{Script, evaluate};

    #[test]
    fn a_goto_skips_the_rest_of_its_block_or_is_refused() {
        for (body, want) in [
            ("if i == 2 then goto continue end s = s .. i ::continue::", Some("134")),
            (
                "if i == 1 then goto next elseif i == 3 then break end s = s .. i ::next::",
                Some("2"),
            ),
            (
                "if i > 1 then if i == 3 then goto c end for j = 1, 2 do s = s .. i break end ::c:: end",
                Some("24"),
            ),
            ("s = '::goto x::' --[[ end ::y:: ]] .. [=[end]=] -- goto z\n", Some("::goto x::end")),
            ("for j = 1, 2 do goto out end s = s .. i ::out::", None),
            ("goto half s = 'a' ::half:: s = 'b'", None),
            ("if i > 1 then if i == 3 then break end goto c ::c:: end", None),
        ] {
            let script = Script {
                name: "a".into(),
                source: format!("s = '' for i = 1, 4 do {body} end return s"),
            };
            match (evaluate(&script, &().into()), want) {
                (Ok(found), Some(want)) => assert_eq!(found, want, "{body}"),
                (Err(error), None) => {
                    assert!(error.to_string().contains("`goto` works only"), "{error}")
                }
                (other, _) => panic!("{body}: {other:?}"),
            }
        }
    }
}
