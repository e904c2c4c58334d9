//! The message browser's pages: newest first, and bounded however large the entries are.

use axum::extract::{Query, State};
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::access::Visitor;
use super::api::{Answer, Cursor, PAGE_LEN};
use super::text;
use super::view::{StreamName, View, Viewer};
use crate::log::Damage;
use crate::resp::bulk_strings;
use crate::state::EntryId;
use crate::state::stream::{Direction, Located, Walk};

const MAX_FIELDS: usize = 100;
/// The values of one entry share this many bytes, though each gets its first few.
const ENTRY_BYTES: usize = 32 << 10;
const LEAST_VALUE_BYTES: usize = 256;

pub async fn page(
    State(viewer): State<Viewer>,
    Extension(visitor): Extension<Visitor>,
    Query(name): Query<StreamName>,
    Query(cursor): Query<Cursor>,
) -> Answer {
    visitor.require("xrange")?;
    let from = cursor.id_or(EntryId::MAX)?;
    let read = move |view: &View| {
        let entries = &view.find(&name)?.stream.entries;
        let walk = |ordinals, direction| entries.walk(&view.segments, ordinals, direction);
        let end = entries.seek_after(&view.segments, from)?;
        let mut older = walk(0..end, Direction::Backward);
        let rows = older.by_ref().take(PAGE_LEN).map(|entry| entry.map(row));
        let rows = rows.collect::<Result<Value, _>>()?;
        Ok(Json(json!({
            "rows": rows,
            "older": id_after(older, 1)?,
            "newer": id_after(walk(end..entries.next_ordinal(), Direction::Forward), PAGE_LEN)?,
            "oldest": id_after(walk(entries.all(), Direction::Forward), PAGE_LEN)?,
        })))
    };
    viewer.look(visitor, read).await
}

/// The ID that a walk reaches in this many steps, or its last.
fn id_after(walk: Walk, steps: usize) -> Result<Option<String>, Damage> {
    let entry = walk.take(steps).last().transpose()?;
    Ok(entry.map(|entry| entry.id().to_string()))
}

fn row(entry: Located) -> Value {
    let payload = entry.segment.payload(entry.locator);
    let mut words = bulk_strings(payload.as_deref().unwrap_or_default());
    let mut pairs = std::iter::from_fn(|| words.next().zip(words.next()));
    let mut budget = ENTRY_BYTES;
    let fields = pairs.by_ref().take(MAX_FIELDS).map(|(name, value)| {
        let shown = &value[..value.len().min(budget.max(LEAST_VALUE_BYTES))];
        budget = budget.saturating_sub(shown.len());
        let as_text = as_text(shown, shown.len() < value.len());
        let shown = as_text.map_or(&shown[..shown.len().min(LEAST_VALUE_BYTES)], str::as_bytes);
        json!({
            "name": text::name(name),
            "is_binary": as_text.is_none(),
            "content": as_text.map_or_else(|| hex::encode(shown), str::to_owned),
            "bytes": value.len(),
            "shown_bytes": shown.len(),
        })
    });
    let fields: Value = fields.collect();
    json!({
        "id": entry.id().to_string(),
        "fields": fields,
        "more_fields": pairs.count(),
        "damage": payload.as_ref().err().map(Damage::to_string),
    })
}

/// The bytes as text, unless they are binary. A cut may have split the last character.
fn as_text(bytes: &[u8], is_cut: bool) -> Option<&str> {
    let text = match str::from_utf8(bytes) {
        Err(error) if is_cut && error.error_len().is_none() => bytes.utf8_chunks().next()?.valid(),
        text => text.ok()?,
    };
    let is_binary = text.contains(|c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r'));
    (!is_binary).then_some(text)
}
