//! Text from outside: reading it however it was saved, and making it safe to show.

/// Longer text is cut. It leaves room in an Event's message, which should stay under 1 kB.
const MAX_BYTES: usize = 600;

/// The text of a file: UTF-8, or whatever its byte-order mark says.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// JSON or YAML with the control characters that its writer let through, such as U+009B, escaped.
pub fn escape_controls(text: String) -> String {
    let is_raw = |c: char| c.is_control() && c != '\n';
    if !text.contains(is_raw) {
        return text;
    }
    let escape = |c: char| if is_raw(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.chars().map(escape).collect()
}

/// `text` on one line, with no control characters, and of a bounded length.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.len() > MAX_BYTES {
        line.truncate(line.floor_char_boundary(MAX_BYTES));
        line.push('…');
    }
    line
}

/// Like `1 pod` or `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_breaks_and_escapes_become_spaces() {
        assert_eq!(one_line(" a\r\n\x1b[31mb\u{9b}c\n"), "a [31mb c");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let text = format!("a{}", "é".repeat(400));
        assert_eq!(one_line(&text), format!("a{}…", "é".repeat(299)));
    }
}
