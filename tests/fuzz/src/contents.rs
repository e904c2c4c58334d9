//! All that a restart must keep, as lines that can be compared. On the way, the counts that the
//! state keeps are checked against what they count.

use millrace::engine::Engine;
use millrace::log::Damage;
use millrace::state::stream::{Direction, Entries, Group, Owner, Stream};
use millrace::state::{EntryId, Value};

pub fn contents(engine: &Engine) -> Result<Vec<String>, Damage> {
    let snapshot = engine.state().snapshot();
    let mut objects: Vec<_> = snapshot.objects().collect();
    objects.sort_by_key(|&(db, object)| (db, &object.key));
    let mut lines = Vec::new();
    for (db, object) in objects {
        let (key, kind) = (object.key.escape_ascii(), object.value.type_name());
        lines.push(format!("{db} {key} {kind} {:?}", object.expires_at_ms));
        match &object.value {
            Value::Stream(stream) => describe_stream(engine, stream, &mut lines)?,
            Value::String(string) => lines.push(string.escape_ascii().to_string()),
            Value::Hash(hash) => {
                let mut pairs: Vec<_> = hash.iter().map(|(k, v)| (&**k, &**v)).collect();
                pairs.sort_unstable();
                lines.push(format!("{pairs:?}"));
            }
            Value::SortedSet(set) => {
                let members = set.range(0..set.count());
                lines.extend(members.map(|(score, name)| format!("{score} {:?}", &**name)));
            }
            Value::List(list) => {
                let elements = list.range(0..list.count());
                lines.extend(elements.map(|element| element.escape_ascii().to_string()));
            }
        }
    }
    Ok(lines)
}

fn describe_stream(
    engine: &Engine,
    stream: &Stream,
    lines: &mut Vec<String>,
) -> Result<(), Damage> {
    let counters = (stream.last_id, stream.max_deleted_id, stream.entries_added);
    let once = &stream.idempotence;
    let once = (once.limits, once.tracked, once.added, once.duplicates);
    let block = stream.block_of(stream.entries.nth(0), 100);
    lines.push(format!("{:?}", (counters, once, block, stream.policy)));
    describe_entries(engine, &stream.entries, lines)?;
    if let Some(schedule) = &stream.schedule {
        let tokens: Vec<_> = schedule.due(u64::MAX).collect();
        assert_eq!(tokens.len() as u64, schedule.messages.len());
        lines.push(format!("{tokens:?} {}", schedule.next_due_ms()));
        describe_entries(engine, &schedule.messages, lines)?;
    }
    for (name, group) in stream.groups() {
        let held: Vec<_> = group.held(&stream.entries).collect();
        let position = (group.last_delivered, group.entries_read);
        lines.push(format!("{:?}", (name, position, held, &group.policy)));
        describe_pending(group, lines);
    }
    Ok(())
}

fn describe_entries(
    engine: &Engine,
    entries: &Entries,
    lines: &mut Vec<String>,
) -> Result<(), Damage> {
    let (mut count, mut bytes, mut last_id) = (0, 0, None);
    for entry in entries.walk(engine.segments(), entries.all(), Direction::Forward) {
        let entry = entry?;
        let (id, payload) = (entry.id(), engine.payload(entry)?);
        assert!(last_id.replace(id) < Some(id), "{id} is out of order");
        let found = entries.find(engine.segments(), id)?;
        assert_eq!(found.map(|found| found.ordinal()), Some(entry.ordinal()));
        lines.push(format!("{id} {:08x}", crc32fast::hash(payload)));
        (count, bytes) = (count + 1, bytes + payload.len() as u64);
    }
    assert_eq!((count, bytes), (entries.len(), entries.payload_bytes()));
    Ok(())
}

/// Leaves out when consumers were last seen, which an empty poll changes without a record.
fn describe_pending(group: &Group, lines: &mut Vec<String>) {
    let pending: Vec<_> = group.pending.iter_from(EntryId::MIN).collect();
    let count_of = |owner| pending.iter().filter(|p| p.owner == owner).count() as u64;
    assert!(pending.is_sorted_by(|a, b| a.id < b.id));
    assert_eq!(pending.len() as u64, group.pending.len());
    assert_eq!(count_of(Owner::NOBODY), group.released);
    lines.extend(pending.iter().map(|pending| format!("{pending:?}")));
    for (owner, consumer) in group.consumers() {
        assert_eq!(count_of(owner), consumer.pending);
        lines.push(format!("{:?}", (owner, &consumer.name, consumer.active_ms)));
    }
}
