//! Reads a row's syntax, as a manual page gives it, into the tree that COMMAND DOCS returns.
//!
//! `[a]` is optional, `<a | b>` is a choice, `a [a ...]` repeats, and a word with no lower-case
//! letter stands for itself. Only the table's own text is read here.

#[derive(Default, PartialEq)]
pub struct Argument {
    pub shape: Shape,
    /// The word that comes before it, or that is all of it.
    pub token: Option<&'static str>,
    pub is_optional: bool,
    pub is_multiple: bool,
}

#[derive(Default, PartialEq)]
pub enum Shape {
    #[default]
    Token,
    Value(&'static str),
    Block(Vec<Argument>),
    OneOf(Vec<Argument>),
}

impl From<Shape> for Argument {
    fn from(shape: Shape) -> Self {
        Self {
            shape,
            ..Self::default()
        }
    }
}

pub fn parse(mut syntax: &'static str) -> Vec<Argument> {
    with_tokens_attached(sequence(&mut syntax).0)
}

/// Takes a bracket, a bar or a word off the front.
fn next_symbol(text: &mut &'static str) -> &'static str {
    let rest = text.trim_start();
    let len = (rest.find([' ', '[', ']', '<', '>', '|'])).map_or(rest.len(), |end| end.max(1));
    let symbol;
    (symbol, *text) = rest.split_at(len);
    symbol
}

/// Arguments up to a bar, an ellipsis, a closing bracket or the end, and which of those it was.
fn sequence(text: &mut &'static str) -> (Vec<Argument>, &'static str) {
    let mut arguments = Vec::new();
    loop {
        match next_symbol(text) {
            end @ ("" | "|" | "..." | "]" | ">") => return (arguments, end),
            open @ ("[" | "<") => group(text, open == "[", &mut arguments),
            name if name.contains(char::is_lowercase) => arguments.push(Shape::Value(name).into()),
            token => arguments.push(Argument {
                token: Some(token),
                ..Argument::default()
            }),
        }
    }
}

/// Adds what is between a pair of brackets to the arguments before it.
fn group(text: &mut &'static str, mut is_optional: bool, before: &mut Vec<Argument>) {
    let (mut choices, mut is_multiple) = (Vec::new(), false);
    loop {
        let (arguments, end) = sequence(text);
        if end == "..." {
            is_multiple = true;
            next_symbol(text);
            if before.ends_with(&arguments) {
                before.truncate(before.len() - arguments.len());
                is_optional = false;
            }
        }
        choices.push(joined(with_tokens_attached(arguments), Shape::Block));
        if end != "|" {
            break;
        }
    }
    let mut argument = joined(choices, Shape::OneOf);
    argument.is_optional |= is_optional;
    argument.is_multiple |= is_multiple;
    before.push(argument);
}

fn joined(arguments: Vec<Argument>, shape: fn(Vec<Argument>) -> Shape) -> Argument {
    <[_; 1]>::try_from(arguments).map_or_else(|several| shape(several).into(), |[only]| only)
}

/// Makes `COUNT count` one argument.
fn with_tokens_attached(arguments: Vec<Argument>) -> Vec<Argument> {
    let mut attached: Vec<Argument> = Vec::new();
    for mut argument in arguments {
        let is_bare = |last: &mut Argument| last.shape == Shape::Token && !last.is_optional;
        if argument.token.is_none() && !argument.is_optional {
            argument.token = attached.pop_if(is_bare).and_then(|bare| bare.token);
        }
        attached.push(argument);
    }
    attached
}
