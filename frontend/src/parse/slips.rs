//! Common slips whose first symptom is some other error. Each is looked for only after one.

use proc_macro2::{Delimiter, Group, Spacing, TokenStream, TokenTree};
use syn::Error;

use super::cursor::Cursor;
use super::rust;
use crate::syntax::Statement;

fn is_punct(token: &TokenTree, symbol: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == symbol)
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn group_of(token: &TokenTree, delimiter: Delimiter) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group),
        _ => None,
    }
}

/// Why a statement failed, if it is one of these slips. `rest` is the block from its start on.
pub fn in_statement(rest: &[TokenTree], earlier: &[Statement]) -> Option<Error> {
    let tokens = rest.split(|token| is_punct(token, ';')).next()?;
    let first = tokens.first()?;
    if is_word(first, "if") {
        let message = "`if` chooses a value, and is not a statement; \
            write `y[i] = if c { .. } else { y[i] };`, or put Rust's `if` round the block";
        return Some(Error::new(first.span(), message));
    } else if ["while", "loop", "break", "continue"].iter().any(|word| is_word(first, word)) {
        let message = "a block's loops count their steps, as in `for t in 0..{n} { .. }`; \
            to stop on a condition, put Rust's loop round the block";
        return Some(Error::new(first.span(), message));
    } else if tokens.iter().any(|token| is_word(token, "for")) {
        return None;
    }
    second_assignment(tokens).or_else(|| {
        let tuple = result_run_on(tokens, earlier).filter(|_| tokens.len() == rest.len())?;
        Some(Error::new(tuple.span(), "expected `;` before this result"))
    })
}

fn second_assignment(tokens: &[TokenTree]) -> Option<Error> {
    let is_joined = |at: usize, symbols: &str| {
        matches!(&tokens[at], TokenTree::Punct(punct)
            if punct.spacing() == Spacing::Joint && symbols.contains(punct.as_char()))
    };
    let assigns = |&at: &usize| {
        let doubled = is_joined(at, "=") && tokens.get(at + 1).is_some_and(|t| is_punct(t, '='));
        is_punct(&tokens[at], '=') && !doubled && !is_joined(at - 1, "=<>!")
    };
    let second = (1..tokens.len()).filter(assigns).nth(1)?;
    let before = &tokens[..second];
    let last_if = before.iter().rposition(|token| is_word(token, "if"));
    if last_if > before.iter().rposition(|token| group_of(token, Delimiter::Brace).is_some()) {
        return Some(Error::new(tokens[second].span(), "to compare, write `==`"));
    }
    Some(match before.iter().rposition(|token| is_word(token, "let")).filter(|&at| at > 0) {
        Some(at) => Error::new(tokens[at].span(), "expected `;` before this statement"),
        None => Error::new(
            tokens[second].span(),
            "this `=` belongs to another statement; end the one before it with `;`",
        ),
    })
}

/// The `(a, b)` that ends `let b[i] = x[i] (a, b)`, which reads as the arguments of a call.
fn result_run_on<'t>(tokens: &'t [TokenTree], earlier: &[Statement]) -> Option<&'t Group> {
    let tuple = group_of(tokens.last()?, Delimiter::Parenthesis)?;
    let own = tokens[1..].iter().find(|token| !is_word(token, "mut"));
    let own = own.filter(|_| is_word(&tokens[0], "let")).map(TokenTree::to_string);
    let is_local = |name: String| {
        Some(&name) == own.as_ref()
            || earlier
                .iter()
                .any(|it| matches!(it, Statement::Let { name: own, .. } if *own == name))
    };
    let mut gradients = 0;
    let is_result = tuple.stream().into_iter().all(|token| match &token {
        TokenTree::Ident(name) if name == "grad" => {
            gradients += 1;
            true
        }
        TokenTree::Ident(name) => is_local(name.to_string()),
        TokenTree::Group(group) => gradients > 0 && group.delimiter() == Delimiter::Parenthesis,
        _ => is_punct(&token, ','),
    });
    // After a write, `hypot(a, b)` is more likely a call.
    let may_be_call = own.is_none() && matches!(tokens, [.., TokenTree::Ident(_), _]);
    (is_result && !may_be_call && !tuple.stream().is_empty()).then_some(tuple)
}

/// Why the positions of `tensor` failed, if they are NumPy's or Rust's slices.
pub fn in_positions(tensor: &str, brackets: &Group) -> Option<Error> {
    let tokens: Vec<_> = brackets.stream().into_iter().collect();
    let positions: Vec<_> = tokens.split(|token| is_punct(token, ',')).collect();
    let is_all = |position: &[TokenTree]| matches!(position, [colon] if is_punct(colon, ':'));
    if let Some(all) = positions.iter().find(|position| is_all(position)) {
        let text = brackets.stream().to_string();
        let mut unused = ('i'..='z').filter(|&letter| !text.contains(letter));
        let named = positions.iter().map(|position| match is_all(position) {
            true => unused.next().unwrap_or('i').to_string(),
            false => rust::plain(position.iter().cloned().collect()).spelling,
        });
        let named = named.collect::<Vec<_>>().join(", ");
        let message = format!("to take a whole axis, give it an index: `{tensor}[{named}]`");
        return Some(Error::new(all[0].span(), message));
    }
    let is_ellipsis =
        |dots: &&&[TokenTree]| dots.len() == 3 && dots.iter().all(|t| is_punct(t, '.'));
    if let Some(dots) = positions.iter().find(is_ellipsis) {
        return Some(Error::new(dots[0].span(), "a run of axes is `..`, with two dots"));
    }
    let colon = tokens.iter().find(|token| is_punct(token, ':'));
    let is_path =
        |pair: &[TokenTree]| matches!(pair, [_, TokenTree::Ident(_)] if is_punct(&pair[0], ':'));
    let has_path = tokens.windows(3).any(|three| is_punct(&three[0], ':') && is_path(&three[1..]));
    let message = "there are no slices: use an offset and a header size, `<i = 3> [i] = x[i + 2]`";
    colon.filter(|_| !has_path).map(|colon| Error::new(colon.span(), message))
}

/// The error for `tensor[..].field`, if that is what comes next.
pub fn field_of_element(tensor: &str, brackets: &Group, cursor: &Cursor) -> Option<Error> {
    let is_field =
        cursor.at(".") && !cursor.at("..") && cursor.group_at(2, Delimiter::Parenthesis).is_none();
    let field = cursor.peek(1).filter(|_| is_field)?;
    // Inside the braces that we suggest, a Rust value needs none of its own.
    let bare = brackets.stream().into_iter().flat_map(|token| {
        group_of(&token, Delimiter::Brace).map_or_else(|| token.clone().into(), Group::stream)
    });
    let element = format!("{tensor}[{}]", rust::plain(bare.collect()).spelling);
    let mut path = TokenStream::new();
    let mut ahead = 0;
    while cursor.peek(ahead).is_some_and(|dot| is_punct(dot, '.'))
        && cursor.group_at(ahead + 2, Delimiter::Parenthesis).is_none()
    {
        path.extend([ahead, ahead + 1].into_iter().filter_map(|at| cursor.peek(at).cloned()));
        ahead += 2;
    }
    let path = format!("{element}{}", rust::plain(path).spelling);
    let positions = cursor.group_at(ahead, Delimiter::Bracket).cloned();
    let positions = rust::plain(positions.map(TokenTree::from).into_iter().collect()).spelling;
    let name = brackets.stream().into_iter().find(|token| matches!(token, TokenTree::Ident(_)));
    let message = match name {
        _ if positions.is_empty() && ["re", "im"].iter().any(|part| is_word(field, part)) => {
            format!("an element has no fields; write `{field}({tensor}[..])`")
        }
        Some(name) => format!(
            "an element has no fields; if `{name}` is a Rust variable, write \
             `{{{path}}}{positions}`; an index cannot run over structs"
        ),
        None => format!("`{path}` is Rust, so it goes in braces: `{{{path}}}{positions}`"),
    };
    Some(Error::new(field.span(), message))
}
