//! Turns a seed into a script: valid and damaged commands, transactions, protocols and kills.

use super::dice::{Dice, FUTURE_MS};
use super::lua;
use crate::script::{Command, Line};

const STEPS_PER_SEED: usize = 2000;

/// Words that damage a command in ways that parsers get wrong.
const JUNK: &str = "<x|''|0|1|2|-1|-2|1.5|01|+|-|$|*|~|=|(|{new}|{id}|{id}-1|5-*|{last-id}|\
    9223372036854775807|9223372036854775808|-9223372036854775808|COUNT|LIMIT|IDS|FORCE|ACKED>";

/// Whether a command is of some kind.
type Kind = fn(&Command) -> bool;

/// Kinds of command that together meet a documented difference. A script lacks one of each set.
const CLASHES: [&[Kind]; 2] = [
    &[leaves_holes, |c| c.has("MINID"), |c| c.has("~")],
    &[is_idempotent, exhausts_ids],
];

/// Lines that only make sense together, and that shrinking keeps or drops as one.
pub type Step = Vec<Line>;

/// A family of commands.
pub struct Family {
    /// Templates for `Dice::fill`, each with its weight.
    pub templates: &'static [(u64, &'static str)],
    /// Sees every command, damaged or not. Returns the lines to run before it so that its result
    /// does not depend on the clock or on chance, or `None` if it must not run.
    pub settle: fn(&Command) -> Option<Vec<Line>>,
}

struct Generator<'a> {
    dice: Dice,
    families: &'a [Family],
    /// Each template, as many times as its weight in this script.
    deck: Vec<&'static str>,
    damage_percent: u64,
    /// How many commands a Lua script makes in the client's place.
    forward_percent: u64,
    left_out: [Kind; CLASHES.len()],
}

pub fn steps(seed: u64, families: &[Family]) -> Vec<Step> {
    let mut generator = Generator::new(seed, families);
    let mut steps = vec![
        generator.line("@with stream-node-max-entries <1|2|3|5|10|100>"),
        generator.line("@with stream-idmp-maxsize <2|100>"),
        generator.line("HELLO <2|3>"),
    ];
    while steps.len() < STEPS_PER_SEED {
        generator.extend(&mut steps);
    }
    steps.push(vec![Line::Restart]);
    steps
}

impl<'a> Generator<'a> {
    fn new(seed: u64, families: &'a [Family]) -> Self {
        let mut dice = Dice::new(seed);
        // Each script leaves some commands out and favours others. An even mix would rarely let
        // a stream or a pending list grow.
        let mut deck = Vec::new();
        for &(weight, template) in families.iter().flat_map(|family| family.templates) {
            let least = u64::from(weight >= 30);
            let factor = dice.pick(&[0, 0, 1, 1, 1, 3]).max(least);
            deck.extend((0..weight * factor).map(|_| template));
        }
        Self {
            damage_percent: dice.pick(&[0, 5, 10, 40]),
            forward_percent: dice.pick(&[0, 5, 30]),
            left_out: CLASHES.map(|kinds| dice.pick(kinds)),
            dice,
            families,
            deck,
        }
    }

    fn extend(&mut self, steps: &mut Vec<Step>) {
        match self.dice.number(0..=999) {
            0..2 => {
                // Redis, which keeps running, must forget its Lua scripts too.
                let restart = vec![Line::Restart, Line::parse("SCRIPT FLUSH")];
                steps.extend([restart, self.line("HELLO <2|3>")]);
            }
            2 => steps.push(self.expiry()),
            3..25 => {
                if self.dice.chance(50) {
                    steps.extend([self.line("WATCH {key} [{key}]"), self.command()]);
                }
                steps.push(self.line("MULTI"));
                for _ in 0..self.dice.number(0..=6) {
                    steps.push(self.command());
                }
                steps.push(self.line("<EXEC|EXEC|EXEC|EXEC|EXEC|EXEC|EXEC|DISCARD|RESET>"));
            }
            _ => steps.push(self.command()),
        }
    }

    fn line(&mut self, template: &str) -> Step {
        vec![Line::parse(&self.dice.fill(template))]
    }

    /// Lets a key expire, and touches it so that Redis has dropped it before anything counts keys.
    fn expiry(&mut self) -> Step {
        let key = self.dice.fill("{key}");
        let lines = [
            &format!("PEXPIRE {key} 1"),
            "@sleep 3",
            &format!("TYPE {key}"),
        ];
        lines.map(Line::parse).into()
    }

    fn command(&mut self) -> Step {
        loop {
            let template = self.dice.pick(&self.deck);
            let mut command = Command::parse(&self.dice.fill(template));
            while self.dice.chance(self.damage_percent) {
                self.damage(&mut command.0);
            }
            if self.left_out.iter().any(|is_kind| is_kind(&command)) {
                continue;
            }
            let settled = self.families.iter().map(|family| (family.settle)(&command));
            if let Some(before) = settled.collect::<Option<Vec<_>>>() {
                if self.dice.chance(self.forward_percent) {
                    command = lua::forward(&mut self.dice, command);
                }
                return [before.concat(), vec![Line::Command(command)]].concat();
            }
        }
    }

    fn damage(&mut self, words: &mut Vec<Vec<u8>>) {
        let junk = Command::parse(&self.dice.fill(JUNK)).0.concat();
        if words.len() == 1 {
            return words.push(junk);
        }
        let [at, other] = [(); 2].map(|()| 1 + self.dice.index(words.len() - 1));
        match self.dice.number(0..=8) {
            0 => words.truncate(at),
            1 => drop(words.remove(at)),
            2 => words.insert(at, junk),
            3 => words.push(junk),
            4 => words.swap(at, other),
            5 => words.extend_from_within(at.min(other)..=at.max(other)),
            6 => words
                .iter_mut()
                .for_each(|word| word.make_ascii_lowercase()),
            _ => words[at] = junk,
        }
    }
}

/// Whether the command may delete an entry and keep an older one.
fn leaves_holes(command: &Command) -> bool {
    ["XDEL", "XDELEX", "XACKDEL", "ACKED"]
        .iter()
        .any(|word| command.has(word))
}

fn is_idempotent(command: &Command) -> bool {
    command.has("IDMP") || command.has("IDMPAUTO")
}

fn exhausts_ids(command: &Command) -> bool {
    (command.has("XADD") || command.has("XSETID")) && command.has(&format!("{0}-{0}", u64::MAX))
}

/// The word at `index`, if it is an integer.
pub fn integer_at(command: &Command, index: usize) -> Option<i64> {
    command.keyword(index).parse().ok()
}

/// The integers that follow `keyword`.
pub fn integers_after(command: &Command, keyword: &str) -> Vec<i64> {
    let places = (0..command.0.len()).filter(|&index| command.keyword(index) == keyword);
    (places.filter_map(|index| integer_at(command, index + 1))).collect()
}

/// Whether an entry ID is one that the clock has already passed.
pub fn is_past(id: &str) -> bool {
    let ms = id.split('-').next().and_then(|ms| ms.parse::<u64>().ok());
    ms.is_some_and(|ms| ms < FUTURE_MS / 2)
}
