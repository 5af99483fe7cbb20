//! Text from outside: reading it however it was saved, and making it safe to show.

/// Longer text is cut. It leaves room in an Event's message, which should stay under 1 kB.
const MAX_BYTES: usize = 600;

/// The text of a file: UTF-8, or whatever its byte-order mark says.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Whether it shows as nothing, or changes the direction of the text around it. The joiners are part of
/// ordinary words.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
}

fn escaped(text: String, is_raw: fn(char) -> bool) -> String {
    if !text.contains(is_raw) {
        return text;
    }
    let escape = |c: char| if is_raw(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.chars().map(escape).collect()
}

/// JSON or YAML with the control characters that its writer let through, such as U+009B, escaped.
pub fn escape_controls(text: String) -> String {
    escaped(text, |c| c.is_control() && c != '\n' || is_invisible(c))
}

/// All of `text` on one line, with no control characters, and with the invisible ones escaped.
pub fn whole_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    escaped(words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "), is_invisible)
}

/// The same, of a bounded length.
pub fn one_line(text: &str) -> String {
    let mut line = whole_line(text);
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
