//! Breaks long lines at their loosest joints.

pub const WIDTH: usize = 100;

/// Spaces at which a line may break: gladly, and only if a product must.
pub const LOOSE: char = '\u{1}';
pub const TIGHT: char = '\u{2}';

/// `text` as indented lines, each with its newline.
pub fn wrapped(text: &str, indent: usize) -> String {
    let (mut depth, mut pieces) = (0, vec![(0, String::new())]);
    for letter in text.chars() {
        depth += i32::from("([{".contains(letter)) - i32::from(")]}".contains(letter));
        match letter {
            LOOSE | TIGHT => pieces.push((2 * depth + i32::from(letter == TIGHT), String::new())),
            _ => pieces.last_mut().expect("there is a piece").1.push(letter),
        }
    }
    let mut lines = vec![" ".repeat(indent)];
    lay_out(&pieces, indent + 4, &mut lines);
    lines.join("\n") + "\n"
}

/// Continues the last line with pieces, each of which has the tightness of the joint before it.
fn lay_out(pieces: &[(i32, String)], indent: usize, lines: &mut Vec<String>) {
    let length =
        |pieces: &[(i32, String)]| pieces.iter().map(|piece| piece.1.len() + 1).sum::<usize>();
    let Some(loosest) = pieces[1..].iter().map(|piece| piece.0).min() else {
        return lines.last_mut().expect("there is a line").push_str(&pieces[0].1);
    };
    let mut hanging = indent;
    for (n, run) in pieces.chunk_by(|_, next| next.0 > loosest).enumerate() {
        let line = lines.last_mut().expect("there is a line");
        if n > 0 && line.len() + length(run) <= WIDTH {
            line.push(' ');
        } else if n > 0 {
            lines.push(" ".repeat(indent));
            hanging = indent + 4;
        }
        lay_out(run, hanging, lines);
    }
}

/// `open`, the items and `close`, on one line if they fit and else on a line each.
pub fn listed(open: &str, items: &[String], close: &str, indent: usize) -> String {
    let (margin, flat) = (" ".repeat(indent), format!("{open}{}{close}", items.join(", ")));
    if indent + flat.len() <= WIDTH {
        return wrapped(&flat, indent);
    }
    let lines: String = items.iter().map(|item| wrapped(&format!("{item},"), indent + 4)).collect();
    format!("{margin}{}\n{lines}{}", open.trim_end(), wrapped(close.trim_start(), indent))
}

/// One item as it is, and several as a tuple.
pub fn tuple(before: &str, items: &[String], after: &str, indent: usize) -> String {
    match items {
        [only] => wrapped(&format!("{before}{only}{after}"), indent),
        _ => listed(&format!("{before}("), items, &format!("){after}"), indent),
    }
}
