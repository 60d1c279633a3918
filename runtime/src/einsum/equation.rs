//! NumPy's notation for a contraction.

use indicial_ir::limits;

use crate::Error;
use crate::error::Result;

/// What an axis is called.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    /// One of those in `...`, which is so many from its last. They sort first, and in order.
    Broadcast(std::cmp::Reverse<usize>),
    Letter(char),
}

/// An equation for operands of known ranks. Each axis has the number of its label.
pub(super) struct Equation {
    pub labels: Vec<Label>,
    pub inputs: Vec<Vec<usize>>,
    pub output: Vec<usize>,
}

/// The subscripts of one operand, or of the result. A place counts the characters before it.
#[derive(Default)]
struct Term {
    place: usize,
    letters: Vec<(char, usize)>,
    /// How many letters come before its `...`.
    ellipsis: Option<usize>,
}

impl Term {
    fn labels(&self, broadcast: usize) -> Vec<Label> {
        let mut all: Vec<_> = self.letters.iter().map(|own| Label::Letter(own.0)).collect();
        if let Some(before) = self.ellipsis {
            all.splice(
                before..before,
                (0..broadcast).rev().map(|n| Label::Broadcast(std::cmp::Reverse(n))),
            );
        }
        all
    }
}

impl Equation {
    pub fn new(text: &str, ranks: &[usize]) -> Result<Self> {
        let (terms, result) = parse(text)?;
        if terms.len() != ranks.len() || ranks.len() > limits::DEPTH {
            let (named, given) = (terms.len(), ranks.len());
            let place = terms
                .get(given)
                .or(result.as_ref())
                .map_or(text.chars().count(), |term| term.place);
            return Err(match named == given {
                true => at(
                    text,
                    terms[limits::DEPTH].place,
                    &format!("there can be at most {} operands", limits::DEPTH),
                ),
                false => at(
                    text,
                    place,
                    &format!(
                        "the equation has subscripts for {}, but is given {given}",
                        counted(named, "operand")
                    ),
                ),
            });
        }
        let (mut inputs, mut broadcast) = (Vec::new(), 0);
        for (n, (term, &rank)) in terms.iter().zip(ranks).enumerate() {
            let spare = rank
                .checked_sub(term.letters.len())
                .filter(|&spare| spare == 0 || term.ellipsis.is_some());
            let complaint = match spare {
                _ if rank > limits::RANK => format!("the most is {}", limits::RANK),
                None => format!("is given {}", counted(term.letters.len(), "label")),
                Some(spare) => {
                    broadcast = broadcast.max(spare);
                    inputs.push(term.labels(spare));
                    continue;
                }
            };
            return Err(at(
                text,
                term.place,
                &format!("operand {n} has rank {rank}, but {complaint}"),
            ));
        }

        let all = inputs.concat();
        let mut labels = all.clone();
        labels.sort_unstable();
        labels.dedup();
        let is_kept = |label: &Label| {
            matches!(label, Label::Broadcast(_))
                || all.iter().filter(|own| *own == label).count() == 1
        };
        let output = match &result {
            Some(result) => {
                check_result(text, result, &labels, broadcast).map(|()| result.labels(broadcast))?
            }
            None => labels.iter().copied().filter(is_kept).collect(),
        };
        let place = result.map_or(0, |result| result.place);
        if output.len() > limits::RANK {
            return Err(at(
                text,
                place,
                &format!("the result has rank {}, but the most is {}", output.len(), limits::RANK),
            ));
        } else if labels.len() > limits::INDICES {
            return Err(at(text, 0, &format!("there can be at most {} labels", limits::INDICES)));
        }
        let numbers = |own: &Vec<Label>| {
            own.iter().map(|label| labels.partition_point(|other| other < label)).collect()
        };
        Ok(Self { inputs: inputs.iter().map(numbers).collect(), output: numbers(&output), labels })
    }
}

fn check_result(text: &str, result: &Term, labels: &[Label], broadcast: usize) -> Result<()> {
    for (n, &(letter, place)) in result.letters.iter().enumerate() {
        if !labels.contains(&Label::Letter(letter)) {
            return Err(at(text, place, &format!("no operand has the label `{letter}`")));
        } else if result.letters[..n].iter().any(|own| own.0 == letter) {
            return Err(at(text, place, &format!("the result has the label `{letter}` twice")));
        }
    }
    match result.ellipsis {
        None if broadcast > 0 => {
            Err(at(text, result.place, "the result needs a `...`, since an operand has axes there"))
        }
        _ => Ok(()),
    }
}

/// The terms before any `->`, and the one after it.
fn parse(text: &str) -> Result<(Vec<Term>, Option<Term>)> {
    let (mut terms, mut has_arrow) = (vec![Term::default()], false);
    let mut characters = text.chars().enumerate();
    while let Some((place, character)) = characters.next() {
        let term = terms.last_mut().expect("there is a first");
        let mut continues =
            |rest: &str| characters.by_ref().take(rest.len()).map(|own| own.1).eq(rest.chars());
        let complaint = match character {
            _ if character.is_whitespace() => continue,
            _ if character.is_alphabetic() => {
                term.letters.push((character, place));
                continue;
            }
            '.' if !continues("..") => "a dot must be one of three, `...`",
            '.' if term.ellipsis.replace(term.letters.len()).is_some() => {
                "subscripts can have only one `...`"
            }
            '.' => continue,
            '-' if !continues(">") => "expected `->`",
            ',' | '-' if has_arrow => "there can be only one result",
            ',' | '-' => {
                has_arrow = character == '-';
                terms.push(Term { place: place + 1 + usize::from(has_arrow), ..Term::default() });
                continue;
            }
            _ => &format!("{character:?} is not a letter"),
        };
        return Err(at(text, place, complaint));
    }
    let result = terms.pop_if(|_| has_arrow);
    Ok((terms, result))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The message, over the equation with a mark under one character.
fn at(text: &str, place: usize, message: &str) -> Error {
    let line: String = text.chars().map(|own| if own.is_control() { ' ' } else { own }).collect();
    Error::new(format_args!(
        "einsum: {message}, at character {}\n  {line}\n  {}^",
        place + 1,
        " ".repeat(place)
    ))
}
