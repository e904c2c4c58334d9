//! The stream commands.

pub(super) mod add;
mod claim;
pub(super) mod delete;
pub(super) mod deliver;
mod group;
mod idempotence;
pub(super) mod ids;
mod info;
mod pending;
mod range;
mod read;
pub(super) mod trim;

pub(super) use ids::parse_id;

use super::table::Keys;
use super::{Command, Flags};
use crate::acl::Access;

const READ: Flags = Flags::READ;
const WRITE: Flags = Flags::WRITE;
const GROW: Flags = Flags::GROW;
const FAST: Flags = Flags::FAST;

pub const COMMANDS: &[Command] = &[
    Command::new("xadd", -5, add::xadd, &[GROW, FAST]).key(1, Access::WRITE).doc(
        "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO pid | IDMP pid iid] [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> field value [field value ...]",
        "Adds an entry to a stream, and may trim it.",
    ),
    Command::new("xlen", 2, range::xlen, &[READ, FAST]).key(1, Access::METADATA).doc("key", "Counts a stream's entries."),
    Command::new("xrange", -4, range::xrange, &[READ]).key(1, Access::READ).doc("key start end [COUNT count]", "Returns the entries between two IDs."),
    Command::new("xrevrange", -4, range::xrevrange, &[READ]).key(1, Access::READ).doc("key end start [COUNT count]", "Returns the entries between two IDs, the newest first."),
    Command::new("xread", -4, read::xread, &[READ, Flags::BLOCKING]).keys(Keys::Movable(read::key_positions), Access::READ).doc(
        "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]",
        "Returns the entries after the given IDs, and may wait for them.",
    ),
    Command::new("xreadgroup", -7, read::xreadgroup, &[WRITE, Flags::BLOCKING]).keys(Keys::Movable(read::key_positions), Access::READ).doc(
        "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] [NOACK] STREAMS key [key ...] id [id ...]",
        "Delivers new entries to a consumer, or returns its pending ones.",
    ),
    Command::new("xdel", -3, delete::xdel, &[WRITE, FAST]).key(1, Access::WRITE).doc("key id [id ...]", "Deletes entries."),
    Command::new("xdelex", -5, delete::xdelex, &[WRITE, FAST]).key(1, Access::WRITE)
        .doc("key [KEEPREF | DELREF | ACKED] IDS numids id [id ...]", "Deletes entries, minding the groups that refer to them."),
    Command::new("xackdel", -6, delete::xackdel, &[WRITE, FAST]).key(1, Access::WRITE)
        .doc("key group [KEEPREF | DELREF | ACKED] IDS numids id [id ...]", "Acknowledges entries and deletes them."),
    Command::new("xtrim", -4, trim::xtrim, &[Flags::FREE]).key(1, Access::WRITE)
        .doc("key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]", "Removes a stream's oldest entries."),
    Command::new("xsetid", -3, add::xsetid, &[GROW, FAST]).key(1, Access::WRITE)
        .doc("key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]", "Sets a stream's last ID and counters."),
    Command::new("xcfgset", -2, idempotence::xcfgset, &[WRITE, FAST]).key(1, Access::WRITE)
        .doc("key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]", "Sets how much a stream remembers for idempotent XADD."),
    Command::new("xidmprecord", 5, idempotence::xidmprecord, &[GROW, FAST]).key(1, Access::WRITE)
        .doc("key pid iid id", "Records an idempotent ID for an existing entry."),
    Command::new("xack", -4, pending::xack, &[Flags::FREE, FAST]).key(1, Access::WRITE).doc("key group id [id ...]", "Acknowledges entries."),
    Command::new("xnack", -7, pending::xnack, &[WRITE, FAST]).key(1, Access::WRITE)
        .doc("key group <SILENT | FAIL | FATAL> IDS numids id [id ...] [RETRYCOUNT count] [FORCE]", "Gives pending entries back to the group."),
    Command::new("xpending", -3, pending::xpending, &[READ]).key(1, Access::READ)
        .doc("key group [[IDLE min-idle-time] start end count [consumer]]", "Sums up or lists a group's pending entries."),
    Command::new("xclaim", -6, claim::xclaim, &[WRITE, FAST]).key(1, Access::WRITE).doc(
        "key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-time-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]",
        "Gives pending entries to another consumer.",
    ),
    Command::new("xautoclaim", -6, claim::xautoclaim, &[WRITE, FAST]).key(1, Access::WRITE)
        .doc("key group consumer min-idle-time start [COUNT count] [JUSTID]", "Finds idle pending entries and gives them to a consumer."),
    Command::container("xgroup", XGROUP).doc("", "Manages groups and consumers."),
    Command::container("xinfo", XINFO).doc("", "Describes streams, groups and consumers."),
];

const XGROUP: &[Command] = &[
    Command::new("xgroup|create", -5, group::create, &[GROW])
        .key(2, Access::WRITE)
        .doc(
            "key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]",
            "Creates a group.",
        ),
    Command::new("xgroup|setid", -5, group::setid, &[WRITE])
        .key(2, Access::WRITE)
        .doc(
            "key group <id | $> [ENTRIESREAD entries-read]",
            "Moves a group's position.",
        ),
    Command::new("xgroup|destroy", 4, group::destroy, &[Flags::FREE])
        .key(2, Access::WRITE)
        .doc("key group", "Deletes a group."),
    Command::new("xgroup|createconsumer", 5, group::create_consumer, &[GROW])
        .key(2, Access::WRITE)
        .doc("key group consumer", "Creates a consumer."),
    Command::new("xgroup|delconsumer", 5, group::delete_consumer, &[WRITE])
        .key(2, Access::WRITE)
        .doc(
            "key group consumer",
            "Deletes a consumer and its pending entries.",
        ),
    Command::help("xgroup|help"),
];

const XINFO: &[Command] = &[
    Command::new("xinfo|stream", -3, info::stream, &[READ])
        .key(2, Access::READ)
        .doc("key [FULL [COUNT count]]", "Describes a stream."),
    Command::new("xinfo|groups", 3, info::groups, &[READ])
        .key(2, Access::READ)
        .doc("key", "Describes a stream's groups."),
    Command::new("xinfo|consumers", 4, info::consumers, &[READ])
        .key(2, Access::READ)
        .doc("key group", "Describes a group's consumers."),
    Command::help("xinfo|help"),
];
