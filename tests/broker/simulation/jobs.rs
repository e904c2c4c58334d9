//! The model of a queue under group policies. Its jobs share one ORDER-BY value, so the first
//! that is unfinished is pending and the others are held.

use std::ops::Range;

use fastrand::Rng;

use super::model::{id, next_id};
use crate::support::Reply;

const READ: &str = "XREADGROUP GROUP g c STREAMS jobs >";
const SET_UP: [&str; 3] = [
    "XGROUP CREATE jobs g 0 MKSTREAM",
    "XPOLICY SET jobs RETAIN UNACKED",
    "XPOLICY SET jobs GROUP g ORDER-BY k ACK-TIMEOUT 1d MAX-DELIVERIES 2 DEAD-LETTER dead",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Jobs {
    unfinished: Range<u64>,
    dead: Vec<u64>,
}

impl Jobs {
    /// Adds a job, and may finish or dead-letter the first. Returns the commands that do the same.
    /// Without room, a dead letter could be put off to a timer, which the model cannot follow.
    pub fn change(&mut self, rng: &mut Rng, has_room: bool) -> Vec<String> {
        let set_up = SET_UP.into_iter().filter(|_| self.unfinished.end == 0);
        let mut commands: Vec<_> = set_up
            .chain(["XADD jobs 1-* k same", READ])
            .map(String::from)
            .collect();
        self.unfinished.end += 1;
        let first = self.unfinished.start;
        match rng.u8(..2 + u8::from(has_room)) {
            0 => return commands,
            1 => commands.push(format!("XACK jobs g 1-{first}")),
            _ => {
                self.dead.push(first);
                commands.extend([
                    format!("XNACK jobs g FAIL IDS 1 1-{first}"),
                    READ.into(),
                    format!("XCLAIM jobs g c 0 1-{first}"),
                ]);
            }
        }
        self.unfinished.start += 1;
        commands.push(READ.into());
        commands
    }

    pub fn observe(ask: &mut impl FnMut(&str) -> Reply) -> Self {
        if ask("EXISTS jobs").integer() == 0 {
            return Self::default();
        }
        let end = next_id(ask("XINFO STREAM jobs").field("last-generated-id"));
        let pending = ask("XPENDING jobs g - + 10");
        let start = pending.items().first().map_or(end, |row| id(&row[0]));
        let held = ask("XINFO GROUPS jobs")[0].field("lag").integer() as usize;
        assert_eq!(pending.items().len() + held, (start..end).count());
        assert_eq!(
            ask(&format!("XRANGE jobs 1-{start} +")).items().len(),
            (start..end).count()
        );
        let dead = ask("XRANGE dead - +");
        Self {
            unfinished: start..end,
            dead: dead
                .items()
                .iter()
                .map(|letter| id(letter[1].field("dead-id")))
                .collect(),
        }
    }
}
