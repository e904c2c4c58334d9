//! Random words for commands, drawn from few enough names and IDs that commands meet.

use std::ops::RangeInclusive;

/// IDs lie in the year 2255, so that `*` takes the next sequence number and never the clock.
pub const FUTURE_MS: u64 = 9_000_000_000_000;
pub const HOUR_MS: u64 = 3_600_000;

const KEYS: [&str; 3] = ["s", "t", r#""u\x00\r\n\xff""#];
const MAX: u64 = u64::MAX;

pub struct Dice {
    rng: fastrand::Rng,
    /// The key that `key` gave last. IDs are chosen to suit it.
    key: usize,
    /// For each key, the time part of the newest ID offered to it.
    newest_ms: [u64; KEYS.len()],
    /// How far behind the newest ID the others are drawn.
    reach_ms: u64,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self {
            reach_ms: 4 << rng.u32(0..4),
            rng,
            key: 0,
            newest_ms: [FUTURE_MS; KEYS.len()],
        }
    }

    pub fn number(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.rng.u64(range)
    }

    pub fn index(&mut self, length: usize) -> usize {
        self.number(0..=length as u64 - 1) as usize
    }

    pub fn chance(&mut self, percent: u64) -> bool {
        self.number(0..=99) < percent
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len())]
    }

    /// Expands a template. `{name}` is a word from `word`, `<a|b>` is one of its choices, and
    /// `[a]` is there one time in three. Brackets of different kinds may nest.
    pub fn fill(&mut self, template: &str) -> String {
        let Some(open) = template.find(['{', '<', '[']) else {
            return template.into();
        };
        let (before, bracket) = (&template[..open], &template[open..=open]);
        let closing = match bracket {
            "{" => '}',
            "<" => '>',
            _ => ']',
        };
        let (inside, after) = template[open + 1..].split_once(closing).expect(template);
        let filled = match bracket {
            "{" => self.word(inside),
            "<" => {
                let choice = self.pick(&inside.split('|').collect::<Vec<_>>());
                self.fill(choice)
            }
            _ if self.chance(33) => self.fill(inside),
            _ => String::new(),
        };
        format!("{before}{filled}{}", self.fill(after))
    }

    fn word(&mut self, name: &str) -> String {
        match name {
            "key" => {
                self.key = self.pick(&[0, 0, 0, 0, 1, 1, 2]);
                KEYS[self.key].into()
            }
            "group" => self.fill("<g|g|g|g|h|h|G>"),
            "consumer" => self.fill("<ana|ana|ana|ben|ben|cy|''>"),
            "new" => ">".into(),
            "count" => self.fill("<0|1|1|2|2|3|5|8|20>"),
            "value" if self.chance(3) => "v".repeat(self.index(3000) + 1),
            "value" => self.fill(r#"<a|b|7|-0|''|"\r\n\x00\xfe">"#),
            "next-id" => {
                self.newest_ms[self.key] += 1;
                self.fill(&format!("{}<|-0|-0|-*>", self.newest_ms[self.key]))
            }
            "id" if self.chance(3) => self.fill(&format!("<0|0-1|7|{MAX}|{FUTURE_MS}-{MAX}>")),
            "id" => {
                let behind = self.number(0..=self.reach_ms);
                let ms = self.newest_ms[self.key] + 1 - self.number(0..=behind);
                format!("{ms}{}", self.fill("<|-0|-0|-0|-0|-0|-1|-2>"))
            }
            "last-id" => format!("{MAX}-{MAX}"),
            "ids" => self.fill("{id} [{id} {id}] [{id}] [{id} {id} {id}]"),
            "counted-ids" => {
                let ids = self.word("ids");
                format!("IDS {} {ids}", ids.split_whitespace().count())
            }
            "start" => self.fill("<-|-|0|{id}|{id}|({id}>"),
            "end" => self.fill("<+|+|+|{id}|({id}>"),
            "hours-ms" => (self.number(1..=4) * HOUR_MS).to_string(),
            _ => super::lua::word(self, name)
                .unwrap_or_else(|| self.fill(&super::data::word_template(name).expect(name))),
        }
    }
}
