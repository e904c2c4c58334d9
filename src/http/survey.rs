//! Every stream and group of a view, measured, and ranked worst first.

use std::cmp::Reverse;

use serde::Serialize;

use super::health::{GroupFigures, Health};
use super::view::{Keyed, View};
use crate::state::stream::Group;

pub struct StreamSurvey<'a> {
    pub at: Keyed<'a>,
    /// Worst first, and then by name.
    pub groups: Vec<GroupSurvey<'a>>,
}

pub struct GroupSurvey<'a> {
    pub name: &'a [u8],
    pub group: &'a Group,
    pub figures: GroupFigures,
}

/// Sums over streams.
#[derive(Default, Serialize)]
pub struct Totals {
    pub streams: u64,
    pub groups: u64,
    pub stuck_groups: u64,
    pub behind_groups: u64,
    pub length: u64,
    pub bytes: u64,
    pub added: u64,
    pub lag: u64,
    pub pending: u64,
}

impl<'a> StreamSurvey<'a> {
    pub fn of(view: &View, at: Keyed<'a>) -> Self {
        let groups = at.stream.groups().map(|(name, group)| GroupSurvey {
            name,
            group,
            figures: GroupFigures::of(view, at.stream, group),
        });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by_key(|group| Reverse(group.figures.badness()));
        Self { at, groups }
    }

    pub fn all(view: &'a View) -> Vec<Self> {
        let mut streams: Vec<_> = view.streams().map(|at| Self::of(view, at)).collect();
        streams.sort_unstable_by_key(|one| (Reverse(one.badness()), one.at.db, one.at.key));
        streams
    }

    pub fn health(&self) -> Health {
        self.badness().0
    }

    fn badness(&self) -> (Health, u64) {
        let worst = self.groups.first();
        worst.map_or((Health::Ok, 0), |group| group.figures.badness())
    }
}

impl Totals {
    pub fn of<'a>(streams: impl IntoIterator<Item = &'a StreamSurvey<'a>>) -> Self {
        let mut totals = Self::default();
        for StreamSurvey { at, groups } in streams {
            totals.streams += 1;
            totals.length += at.stream.entries.len();
            totals.bytes += at.stream.entries.payload_bytes();
            // XSETID can set this count to anything.
            totals.added = totals.added.saturating_add(at.stream.entries_added);
            for GroupSurvey { figures, .. } in groups {
                totals.groups += 1;
                totals.stuck_groups += u64::from(figures.health == Health::Stuck);
                totals.behind_groups += u64::from(figures.health == Health::Behind);
                totals.lag += figures.lag;
                totals.pending += figures.pending;
            }
        }
        totals
    }
}
