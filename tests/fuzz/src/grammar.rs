//! Turns bytes into commands. The grammar is what COMMAND DOCS says, so a new row in the command
//! table is fuzzed with no change here.

use std::sync::LazyLock;

use arbitrary::Unstructured;

use crate::node::{Node, empty_disk, parse};
use crate::reply::Reply;
use crate::vocabulary::{POLICIES, RELAYS, split, words_for};

pub type Words = Vec<Vec<u8>>;

struct Command {
    name: String,
    group: String,
    arguments: Vec<Argument>,
}

struct Argument {
    token: Option<String>,
    is_optional: bool,
    is_multiple: bool,
    shape: Shape,
}

enum Shape {
    Value(Vec<&'static str>),
    /// How many times the next repeated argument comes.
    Count,
    Block(Vec<Argument>),
    OneOf(Vec<Argument>),
}

static COMMANDS: LazyLock<Vec<Command>> = LazyLock::new(|| {
    let mut node = Node::open(&empty_disk()).unwrap();
    let mut connection = node.connect();
    read_commands(&parse(&node.ask(&mut connection, "COMMAND DOCS"))[0])
});

fn optional_field<'a>(map: &'a Reply, name: &str) -> Option<&'a Reply> {
    let mut pairs = map.items().chunks(2);
    pairs
        .find(|pair| pair[0].text() == name)
        .map(|pair| &pair[1])
}

fn read_commands(docs: &Reply) -> Vec<Command> {
    let mut commands = Vec::new();
    for pair in docs.items().chunks(2) {
        let (name, group) = (pair[0].text(), pair[1].field("group").text());
        match optional_field(&pair[1], "subcommands") {
            Some(subcommands) => commands.extend(read_commands(subcommands)),
            None => commands.push(Command {
                name: name.into(),
                group: group.into(),
                arguments: read_arguments(&pair[1], group, name),
            }),
        }
    }
    commands
}

fn read_arguments(parent: &Reply, group: &str, command: &str) -> Vec<Argument> {
    let list = |docs, name| optional_field(docs, name).map_or(&[][..], Reply::items);
    let read = |docs| {
        let has_flag = |flag| list(docs, "flags").iter().any(|it| it.text() == flag);
        Argument {
            token: optional_field(docs, "token").map(|token| token.text().into()),
            is_optional: has_flag("optional"),
            is_multiple: has_flag("multiple"),
            shape: match (docs.field("type").text(), docs.field("name").text()) {
                ("oneof", _) => Shape::OneOf(read_arguments(docs, group, command)),
                ("block" | "pure-token", _) => Shape::Block(read_arguments(docs, group, command)),
                (_, "numids" | "numkeys") => Shape::Count,
                (_, name) => Shape::Value(words_for(group, command, name)),
            },
        }
    };
    list(parent, "arguments").iter().map(read).collect()
}

/// Any bytes make a command. Those that are missing count as zeros, which make the plainest choice.
pub fn command(bytes: &[u8]) -> Words {
    let mut writer = Writer {
        choices: Unstructured::new(bytes),
        words: Words::new(),
        repeats: 1,
    };
    writer.command();
    writer.words
}

struct Writer<'a> {
    choices: Unstructured<'a>,
    words: Words,
    /// The same for all of a command's repeated arguments, so that keys and IDs pair up.
    repeats: usize,
}

impl Writer<'_> {
    fn byte(&mut self) -> usize {
        self.choices.arbitrary::<u8>().unwrap_or(0).into()
    }

    fn pick<'t, T>(&mut self, items: &'t [T]) -> &'t T {
        &items[self.byte() % items.len()]
    }

    fn push(&mut self, word: impl AsRef<[u8]>) {
        self.words.push(word.as_ref().to_vec());
    }

    fn command(&mut self) {
        let (family, style) = (self.byte(), self.byte());
        self.repeats = 1 + style % 4;
        if style >= 240 {
            let relay = self.pick(RELAYS);
            ["EVAL", relay, "0"].iter().for_each(|word| self.push(word));
        }
        let start = self.words.len();
        // Half are stream commands, which have most of the state.
        let streams = COMMANDS.iter().take_while(|it| it.group == "stream");
        let command = match family {
            ..128 => &COMMANDS[family % streams.count()],
            _ => self.pick(&COMMANDS),
        };
        command.name.split('|').for_each(|word| self.push(word));
        if command.name == "xpolicy|set" {
            self.arguments(&command.arguments[..2]);
            for _ in 0..self.repeats {
                let (option, values) = self.pick(POLICIES);
                self.push(option);
                self.value(&split(values));
            }
        } else {
            self.arguments(&command.arguments);
        }
        self.spoil(start);
    }

    fn arguments(&mut self, arguments: &[Argument]) {
        for argument in arguments {
            if !argument.is_optional || self.byte() % 2 == 1 {
                self.argument(argument);
            }
        }
    }

    fn argument(&mut self, argument: &Argument) {
        argument.token.iter().for_each(|token| self.push(token));
        for _ in 0..if argument.is_multiple {
            self.repeats
        } else {
            1
        } {
            match &argument.shape {
                Shape::Value(words) => self.value(words),
                Shape::Count => self.push(self.repeats.to_string()),
                Shape::Block(parts) => self.arguments(parts),
                Shape::OneOf(choices) => {
                    let choice = self.pick(choices);
                    self.argument(choice);
                }
            }
        }
    }

    fn value(&mut self, likely: &[&str]) {
        match self.byte() {
            choice @ ..240 => self.push(likely[choice % likely.len()]),
            240..244 => {
                let number = self.choices.arbitrary::<i64>().unwrap_or(0);
                self.push(number.to_string());
            }
            // Enough to end segments, or to be too long to copy under the lock.
            244..247 => {
                let len = match self.byte() {
                    200 => 300 << 10,
                    byte => byte * 16,
                };
                self.push("x".repeat(len));
            }
            247 => self.push(b"\r\n+\0\xFF"),
            _ => {
                let len = (self.byte() % 32).min(self.choices.len());
                let bytes = self.choices.bytes(len).unwrap_or_default();
                self.push(bytes);
            }
        }
    }

    /// May break the grammar of the words from `start` on.
    fn spoil(&mut self, start: usize) {
        let (how, mut anywhere) = (self.byte(), || 1 + start + self.byte());
        let [a, b] = [anywhere(), anywhere()].map(|at| at % self.words.len());
        match how {
            240..244 => self.words.truncate(a + 1),
            244..248 => self.words.swap(a, b),
            248..252 => self.words.extend_from_within(a.min(b)..=a.max(b)),
            252.. => {
                self.value(&words_for("", "", "count"));
                self.words.swap_remove(a);
            }
            _ => {}
        }
    }
}
