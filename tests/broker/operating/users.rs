//! Logging in, and what each user may do.

use super::Scratch;
use crate::support::{Client, Server};

const NO_KEY: &str = "-NOPERM No permissions to access a key";

fn as_app(rules: &str) -> (Server, Client) {
    let server = Server::start_with(&["--user", &format!("app on >secret {rules}")]);
    let mut client = server.client();
    client.run("AUTH app secret");
    (server, client)
}

#[test]
fn a_producer_can_be_limited_to_xadd_on_its_keys() {
    let (server, mut app) = as_app("%W~orders:* +xadd");
    app.run("XADD orders:1 * f v");
    assert_eq!(app.call("XADD payments * f v"), NO_KEY);
    let refusal = "-NOPERM User app has no permissions to run the 'xlen' command";
    assert_eq!(app.call("XLEN orders:1"), refusal);
    assert_eq!(server.client().call("EXISTS payments"), "0");
}

#[test]
fn every_key_of_a_command_needs_the_access_that_the_command_uses() {
    let (_server, mut app) = as_app("%R~in %W~out ~own +@all");
    app.run("XADD own * f v");
    app.run("XREAD STREAMS in own 0 0");
    app.run("EXISTS out");
    for line in [
        "XADD in * f v",
        "XREAD STREAMS in out 0 0",
        "DEL own in",
        "RENAME out own",
    ] {
        assert_eq!(app.call(line), NO_KEY, "{line}");
    }
}

#[test]
fn a_refused_command_aborts_its_transaction() {
    let (_server, mut app) = as_app("~own +@all");
    app.run("MULTI");
    app.run("XADD own * f v");
    assert_eq!(app.call("XADD other * f v"), NO_KEY);
    assert!(app.call("EXEC").error().starts_with("EXECABORT"));
    assert_eq!(app.call("XLEN own"), "0");
}

#[test]
fn only_users_that_are_on_log_in_and_only_with_their_password() {
    let scratch = Scratch::new();
    let lines = "user default off\nuser gone off >a +@all\nuser app on +@all \
                 #ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb";
    let server = Server::start_with(&["--aclfile", &scratch.write("users.acl", lines)]);
    let mut client = server.client();
    for line in [
        "AUTH a",
        "AUTH gone a",
        "AUTH nobody a",
        "HELLO 3 AUTH app b",
    ] {
        assert!(client.call(line).error().starts_with("WRONGPASS"), "{line}");
        assert!(client.call("PING").error().starts_with("NOAUTH"), "{line}");
    }
    client.run("HELLO 3 AUTH app a");
    assert_eq!(client.run("ACL WHOAMI").text(), "app");
    assert_eq!(client.call("ACL USERS"), r#"["app", "default", "gone"]"#);
}

#[test]
fn acl_cat_lists_the_commands_that_a_category_grants() {
    let (_server, mut app) = as_app("~* +@read +acl|cat");
    let listed = app.run("ACL CAT read").to_string();
    assert!(listed.contains("\"xrange\"") && !listed.contains("\"xadd\""));
    app.run("XRANGE s - +");
    assert!(app.call("XADD s * f v").error().starts_with("NOPERM"));
    assert_eq!(app.call("ACL CAT nope"), "-ERR Unknown category 'nope'");
}

#[test]
#[ignore = "needs Redis"]
fn key_patterns_and_categories_admit_the_commands_that_they_do_in_redis() {
    const LINES: &str = "XADD k * f v, XLEN k, XRANGE k - +, XREVRANGE k + -, XREAD STREAMS k 0, \
        XREADGROUP GROUP g c STREAMS k >, XREADGROUP GROUP streams streams STREAMS k >, \
        XDEL k 1, XDELEX k IDS 1 1, XACKDEL k g IDS 1 1, XTRIM k MAXLEN 0, XSETID k 1, XACK k g 1, \
        XNACK k g FAIL IDS 1 1, XPENDING k g, XCLAIM k g c 0 1, XAUTOCLAIM k g c 0 0, \
        XGROUP CREATE k g 0, XGROUP DESTROY k g, XINFO STREAM k, XINFO GROUPS k, XCFGSET k, \
        SET k v, SET k v GET, SETNX k v, GET k, GETDEL k, MGET k, INCR k, STRLEN k, HSET k f v, \
        HGET k f, HGETALL k, HINCRBY k f 1, HDEL k f, HLEN k, HEXISTS k f, LPUSH k v, RPOP k, \
        BLPOP k 0.001, LLEN k, LRANGE k 0 1, ZADD k 1 m, ZREM k m, ZPOPMIN k, ZCARD k, \
        ZCOUNT k 0 1, ZRANGE k 0 1, EXPIRE k 9, TTL k, PERSIST k, UNLINK k, SCAN 0, KEYS *, \
        EVAL return 1 k, PUBLISH c m, CLIENT ID, CLIENT LIST, CONFIG GET port, INFO, SLOWLOG LEN, \
        DEL k, EXISTS k, TYPE k, WATCH k, FLUSHDB, PING, SELECT 0, ACL WHOAMI, ACL LIST";
    let grants = millrace::acl::CATEGORIES.iter();
    let mut rules: Vec<_> = grants.map(|name| format!("~k +@{name}")).collect();
    rules.extend(["%R~k +@all", "%W~k +@all", "~other &c +@all"].map(String::from));
    let redis = Server::redis(&[]);
    let mut differences = Vec::new();
    for rules in rules {
        let (_server, mut ours) = as_app(&rules);
        let mut theirs = redis.client();
        theirs.run(&format!("ACL SETUSER app reset on >secret {rules}"));
        theirs.run("AUTH app secret");
        for line in LINES.split(", ") {
            let [ours, theirs] = [&mut ours, &mut theirs].map(|client| {
                Some(client.call(line).to_string()).filter(|reply| reply.starts_with("-NOPERM"))
            });
            if ours != theirs {
                differences.push(format!("{rules}: {line}: {ours:?}, but Redis {theirs:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
