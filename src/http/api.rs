//! The console's questions about streams and groups, answered in JSON, a page at a time.
//!
//! The shapes are declared for the console in `console/api.d.ts`.

use std::cmp::Reverse;
use std::collections::HashSet;

use axum::extract::{Query, State};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::Visitor;
use super::health::Health;
use super::survey::{GroupSurvey, StreamSurvey, Totals};
use super::view::{StreamName, View, Viewer};
use super::{Error, text};
use crate::command::{self, Policy, Shown};
use crate::state::EntryId;
use crate::state::stream::Group;

/// The permission to see figures about streams and groups. It shows no message.
pub const FIGURES_COMMAND: &str = "xinfo|groups";
pub const PAGE_LEN: usize = 25;

pub type Answer = Result<Json<Value>, Error>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    /// Keeps the names that contain this, in any letter case.
    search: String,
    only: Option<Only>,
    offset: usize,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Only {
    Trouble,
    Dead,
}

#[derive(Deserialize)]
pub struct GroupName {
    group: String,
}

/// The ID at which a page starts.
#[derive(Deserialize)]
pub struct Cursor {
    from: Option<String>,
}

impl Cursor {
    /// What the request leaves out of the ID is taken from `default`.
    pub fn id_or(&self, default: EntryId) -> Result<EntryId, Error> {
        let from = self.from.as_deref().map(str::trim);
        let Some(from) = from.filter(|from| !from.is_empty()) else {
            return Ok(default);
        };
        command::parse_entry_id(from.as_bytes(), default.seq).ok_or(Error::BadRequest(
            "That is not an entry ID. Write one like 1700000000000-0, or only its milliseconds.",
        ))
    }
}

pub async fn streams(
    State(viewer): State<Viewer>,
    Extension(visitor): Extension<Visitor>,
    Query(listing): Query<Listing>,
) -> Answer {
    visitor.require(FIGURES_COMMAND)?;
    let port = viewer.shared.with(|broker| broker.services.settings.port);
    let read = move |view: &View| {
        let streams = StreamSurvey::all(view);
        let dead_keys: HashSet<_> = streams.iter().flat_map(dead_letter_keys).collect();
        let is_dead = |one: &StreamSurvey| dead_keys.contains(&(one.at.db, one.at.key));
        let search = listing.search.trim().to_lowercase();
        let matches: Vec<_> = (streams.iter())
            .filter(|one| match listing.only {
                None => true,
                Some(Only::Trouble) => one.health() != Health::Ok,
                Some(Only::Dead) => is_dead(one),
            })
            .filter(|one| {
                search.is_empty() || text::name(one.at.key).to_lowercase().contains(&search)
            })
            .collect();
        let row = |one: &&StreamSurvey| {
            json!({
                "db": one.at.db,
                "name": text::name(one.at.key),
                "totals": Totals::of([*one]),
                "worst": one.groups.first().map(group_row),
                "holds_dead_letters": is_dead(one),
            })
        };
        Ok(Json(json!({
            "now_ms": view.now_ms,
            "port": port,
            "server": view.server,
            "totals": Totals::of(&streams),
            "dead_letters": Totals::of(streams.iter().filter(|one| is_dead(one))).length,
            "streams": page(&matches, listing.offset, row),
        })))
    };
    viewer.look(visitor, read).await
}

pub async fn stream(
    State(viewer): State<Viewer>,
    Extension(visitor): Extension<Visitor>,
    Query(name): Query<StreamName>,
    Query(Listing { offset, .. }): Query<Listing>,
) -> Answer {
    visitor.require(FIGURES_COMMAND)?;
    let read = move |view: &View| {
        let survey = StreamSurvey::of(view, view.find(&name)?);
        let stream = survey.at.stream;
        let dead_keys: HashSet<_> = dead_letter_keys(&survey).collect();
        let dead = view.streams();
        let dead = dead.filter(|one| dead_keys.contains(&(one.db, one.key)));
        let dead = dead
            .take(PAGE_LEN.min(dead_keys.len()))
            .map(|one| json!({ "name": text::name(one.key), "length": one.stream.entries.len() }));
        Ok(Json(json!({
            "now_ms": view.now_ms,
            "totals": Totals::of([&survey]),
            "scheduled": stream.schedule.as_ref().map_or(0, |queue| queue.messages.len()),
            "dropped_unread": stream.upkeep.dropped_unread,
            "refused": stream.upkeep.refused,
            "policy": policy(&stream.policy),
            "dead_letters": dead.collect::<Value>(),
            "groups": page(&survey.groups, offset, group_row),
        })))
    };
    viewer.look(visitor, read).await
}

/// A group's consumers, those that hold the most first.
pub async fn consumers(
    State(viewer): State<Viewer>,
    Extension(visitor): Extension<Visitor>,
    Query(name): Query<StreamName>,
    Query(group): Query<GroupName>,
    Query(Listing { offset, .. }): Query<Listing>,
) -> Answer {
    visitor.require("xinfo|consumers")?;
    let read = move |view: &View| {
        let group = find_group(view, &name, &group)?;
        let mut consumers: Vec<_> = group.consumers().map(|(_, one)| one).collect();
        consumers.sort_by_key(|one| Reverse(one.pending));
        Ok(Json(page(&consumers, offset, |one| {
            json!({
                "name": text::name(&one.name),
                "pending": one.pending,
                "idle_ms": view.since(one.seen_ms),
                "inactive_ms": one.active_ms.map(|active_ms| view.since(active_ms)),
            })
        })))
    };
    viewer.look(visitor, read).await
}

/// A group's pending entries, the oldest first.
pub async fn pending(
    State(viewer): State<Viewer>,
    Extension(visitor): Extension<Visitor>,
    Query(name): Query<StreamName>,
    Query(group): Query<GroupName>,
    Query(cursor): Query<Cursor>,
) -> Answer {
    visitor.require("xpending")?;
    let from = cursor.id_or(EntryId::MIN)?;
    let read = move |view: &View| {
        let group = find_group(view, &name, &group)?;
        let mut entries = group.pending.iter_from(from);
        let rows = entries.by_ref().take(PAGE_LEN).map(|entry| {
            let consumer = group.consumer(entry.owner);
            json!({
                "id": entry.id.to_string(),
                "consumer": consumer.map(|one| text::name(&one.name)),
                "idle_ms": consumer.map(|_| view.since(entry.delivered_ms)),
                "deliveries": entry.deliveries,
            })
        });
        let rows: Value = rows.collect();
        let next = entries.next().map(|entry| entry.id.to_string());
        Ok(Json(json!({ "rows": rows, "next": next })))
    };
    viewer.look(visitor, read).await
}

fn find_group<'a>(
    view: &'a View,
    stream: &StreamName,
    name: &GroupName,
) -> Result<&'a Group, Error> {
    let mut groups = view.find(stream)?.stream.groups();
    let found = groups.find(|(found, _)| text::name(found) == name.group);
    Ok(found.ok_or(Error::NotFound("group"))?.1)
}

fn dead_letter_keys<'a>(survey: &StreamSurvey<'a>) -> impl Iterator<Item = (u8, &'a [u8])> {
    let groups = survey.groups.iter();
    groups.filter_map(|one| Some((survey.at.db, one.group.policy.dead_letter.as_deref()?)))
}

fn group_row(one: &GroupSurvey) -> Value {
    json!({
        "name": text::name(one.name),
        "figures": one.figures,
        "last_delivered": one.group.last_delivered.to_string(),
        "policy": policy(&one.group.policy),
    })
}

/// The options as XPOLICY GET shows them.
fn policy(policy: &impl Policy) -> Value {
    let pair = |(option, value)| match value {
        Shown::Number(number) => json!([option, number]),
        Shown::Text(name) => json!([option, text::name(&name)]),
    };
    policy.shown().into_iter().map(pair).collect()
}

/// An offset past the end gives the last page, since a list can shrink while it is on show.
fn page<T>(items: &[T], offset: usize, row: impl Fn(&T) -> Value) -> Value {
    let offset = offset.min(items.len().saturating_sub(1) / PAGE_LEN * PAGE_LEN);
    let rows: Value = items.iter().skip(offset).take(PAGE_LEN).map(row).collect();
    json!({ "rows": rows, "offset": offset, "total": items.len(), "page_len": PAGE_LEN })
}
