//! Cuts Markdown between its blocks.

use crate::tools::outcome::start_of;

pub(super) struct Piece<'a> {
    pub(super) text: &'a str,
    /// The index of the first character after the piece.
    pub(super) end: usize,
}

impl<'a> Piece<'a> {
    /// At most `max_chars` characters from the one at `start`. `None` if there is no such character.
    pub(super) fn of(page: &'a str, start: usize, max_chars: usize) -> Option<Self> {
        let (from, _) = page.char_indices().nth(start)?;
        let (mut text, is_cut) = start_of(&page[from..], max_chars);
        if is_cut {
            // A block that is longer than a piece is cut between its lines, or its words.
            let between_blocks =
                last_block_end(&page[..from + text.len()], from).map(|end| end - from);
            let after = |mark| text.rfind(mark).map(|at| at + 1);
            text = &text[..between_blocks.or(after('\n')).or(after(' ')).unwrap_or(text.len())];
        }
        Some(Self { text, end: start + text.chars().count() })
    }
}

/// The end of the last empty line after `from` that is outside code. An empty line right after a
/// heading is used only if there is no other.
fn last_block_end(text: &str, from: usize) -> Option<usize> {
    let (mut end, mut open_fence, mut follows_heading) = (0, None, false);
    let (mut best, mut any) = (None, None);
    for line in text.split_inclusive('\n') {
        end += line.len();
        match (open_fence, fence_in(line)) {
            (None, None) if line == "\n" && end > from + 1 => {
                any = Some(end);
                best = if follows_heading { best } else { any };
            }
            (None, fence) => open_fence = fence,
            (Some(open), fence) => open_fence = open_fence.filter(|_| fence < Some(open)),
        }
        follows_heading = line.starts_with('#');
    }
    best.or(any)
}

/// The length of the fence that this line is, after any marks of a list or a quote.
fn fence_in(line: &str) -> Option<usize> {
    let line = line.trim_start_matches(|char: char| char.is_ascii_digit() || " >-.".contains(char));
    let rest = line.trim_start_matches('`');
    Some(line.len() - rest.len()).filter(|ticks| *ticks >= 3 && !rest.contains('`'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(page: &str, max_chars: usize) -> Vec<&str> {
        let next = |last: &Piece<'_>| Piece::of(page, last.end, max_chars);
        std::iter::successors(Piece::of(page, 0, max_chars), next).map(|it| it.text).collect()
    }

    #[test]
    fn code_stays_whole_and_a_heading_stays_with_its_text() {
        assert_eq!(
            pieces("één\n\n```\na\n\nb\n```\n\nend\n", 16),
            ["één\n\n", "```\na\n\nb\n```\n\n", "end\n"]
        );
        assert_eq!(pieces("one\n\n# T\n\ntwo two\n", 14), ["one\n\n", "# T\n\ntwo two\n"]);
    }

    #[test]
    fn a_long_block_is_cut_at_a_line_then_at_a_word_and_then_anywhere() {
        assert_eq!(pieces("a b\nc d 文文文文文文", 5), ["a b\n", "c d ", "文文文文文", "文"]);
    }
}
