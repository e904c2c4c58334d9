//! EVAL and its relatives.

use crate::support::{Client, Reply, Server};

#[track_caller]
fn eval(client: &mut Client, source: &str) -> Reply {
    client.call_args(&["EVAL", source, "0"])
}

#[track_caller]
fn assert_fails(client: &mut Client, source: &str, cause: &str) {
    let reply = eval(client, source);
    assert!(
        reply.is_error() && reply.error().contains(cause),
        "{source:.200} gave {reply}"
    );
}

#[test]
fn a_script_gets_its_keys_and_arguments_and_returns_values() {
    let server = Server::start();
    let reply = server.client().call(
        r#"EVAL "return {KEYS, ARGV, 1.9, true, false, redis.status_reply('x'), nil, 2}" 1 k a b"#,
    );
    assert_eq!(reply, r#"[["k"], ["a", "b"], 1, 1, $-1, +x]"#);
}

#[test]
fn a_script_reads_entries_that_it_has_just_added_and_they_survive_a_kill() {
    let mut server = Server::start();
    let check = "local entries, bytes = redis.call('xrange', 's', '-', '+'), 0
        for _, entry in ipairs(entries) do bytes = bytes + #entry[2][2] end
        return {#entries, bytes, redis.call('xrevrange', 's', '+', '-', 'count', 900)[900][2][1]}";
    let add = "for i = 1, 2000 do redis.call('xadd', 's', '*', i, string.rep('x', 300)) end ";
    let expected = r#"[2000, 600000, "1101"]"#;
    assert_eq!(eval(&mut server.client(), &[add, check].concat()), expected);
    server.restart();
    assert_eq!(eval(&mut server.client(), check), expected);
}

#[test]
fn every_run_sees_its_own_arguments() {
    let server = Server::start();
    let mut client = server.client();
    for round in 0..2 {
        for script in 0..2 {
            let word = format!("w{round}{script}");
            let source = format!("return {{KEYS[1], ARGV[1], #ARGV, ARGV.x}} --{script}");
            let reply = client.call_args(&["EVAL", &source, "1", &word, &word]);
            assert_eq!(reply.to_string(), format!(r#"["{word}", "{word}", 1]"#));
        }
    }
}

#[test]
fn a_line_end_in_an_error_does_not_end_the_reply() {
    let server = Server::start();
    let source = r"error({err = 'MY a\r\n+b'})";
    assert_fails(&mut server.client(), source, "MY a  +b script: ");
}

#[test]
fn a_script_neither_blocks_nor_changes_its_connection() {
    let server = Server::start();
    let mut client = server.client();
    let source = "redis.call('select', 1) redis.call('xadd', 's', '*', 'f', 'v')
        return redis.call('xread', 'block', 0, 'streams', 's', '$')";
    assert_eq!(eval(&mut client, source), "$-1");
    assert_eq!(client.call("XLEN s"), "0");
    for command in ["'multi'", "'hello', 3", "'subscribe', 'a'", "'eval', '', 0"] {
        assert_fails(
            &mut client,
            &format!("redis.call({command})"),
            "not allowed from script",
        );
    }
}

#[test]
fn a_script_runs_by_its_digest_in_a_transaction_until_the_cache_is_flushed() {
    let server = Server::start();
    let mut client = server.client();
    let digest = client.run(r#"SCRIPT LOAD "return redis.call('echo', ARGV[1] + 1)""#);
    let call = format!("EVALSHA {} 0 6599767", digest.text());
    let replies = client.pipeline(["MULTI", "PING", &call, "PING", "EXEC"]);
    assert_eq!(replies[4], r#"[+PONG, "6599768", +PONG]"#);
    client.run("SCRIPT FLUSH");
    assert!(client.call(&call).error().starts_with("NOSCRIPT"));
}

#[test]
fn the_cache_is_bounded_and_keeps_loaded_scripts_longest() {
    let server = Server::start();
    let mut client = server.client();
    let loaded = client.run("SCRIPT LOAD 'return 1'");
    client.pipeline((0..10_000).map(|n| format!("EVAL 'return -{n}' 0")));
    let [oldest, next] = [0, 1].map(|n| sha1_smol::Sha1::from(format!("return -{n}")).digest());
    let exists = format!("SCRIPT EXISTS {} {oldest} {next}", loaded.text());
    assert_eq!(client.call(&exists), "[1, 0, 1]");
}

#[test]
fn a_script_cannot_leave_its_sandbox_or_leave_anything_in_it() {
    let server = Server::start();
    let mut client = server.client();
    for name in
        "io os require load loadstring dofile debug getfenv setfenv newproxy print".split(' ')
    {
        assert_fails(&mut client, &format!("return {name}"), "nonexistent global");
    }
    for source in ["return os.time()", "return debug.info", "return _G.os"] {
        assert_fails(&mut client, source, "nonexistent global");
    }
    // Luau can run these without looking them up.
    for call in ["typeof(1)", "rawlen({})", "vector.create(1, 2, 3)"] {
        assert_fails(&mut client, &format!("return {call}"), "nonexistent global");
    }
    for source in [
        "x = 1",
        "rawset(_G, 'x', 1)",
        "redis.call = 1",
        "cjson.x = 1",
        "string.x = 1",
        "table.insert(math, 1)",
        "getmetatable('').__index = {}",
        "getmetatable(_G).__index = nil",
        "setmetatable(_G, nil)",
    ] {
        assert_fails(&mut client, source, "readonly");
    }
    let bytecode = mlua::chunk::Compiler::new().compile("return 1").unwrap();
    let reply = client.call_args(&[b"EVAL", &bytecode[..], b"0"]);
    assert!(reply.error().starts_with("ERR Error compiling"), "{reply}");
}

#[test]
fn a_script_is_stopped_at_the_time_limit_whatever_it_catches() {
    let server = Server::start_with(&["--script-time-limit", "50"]);
    let mut client = server.client();
    for source in [
        "while true do end",
        "local function spin() while true do end end while true do pcall(spin) end",
        "local function spin() while true do end end xpcall(spin, spin) return 1",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "table.sort({1, 2}, function() while true do end end)",
        "return string.rep('a', 200):find(string.rep('.-', 20) .. 'b')",
        "local t = {} for i = 1, 60 do t = {t, t} end return t",
    ] {
        assert_fails(&mut client, source, "script-time-limit");
    }
    client.run("CONFIG SET script-time-limit 1000000");
    let count = "local n = 0 for i = 1, 1000 do n = n + 1 end return n";
    assert_eq!(eval(&mut client, count), "1000");
    client.run("CONFIG SET script-time-limit 50");
    assert_fails(&mut client, "while true do end", "script-time-limit");
}

#[test]
fn a_script_is_stopped_at_the_memory_limit() {
    let server = Server::start_with(&["--script-memory-limit", "2mb"]);
    let mut client = server.client();
    client.run("XGROUP CREATE s g $ MKSTREAM");
    client.call_args(&["XADD", "s", "*", "f", &"x".repeat(3 << 20)]);
    let copies = "local t, s = {}, string.rep('x', 1e5) for i = 1, 100 do t[i] = s end";
    for source in [
        "local t = {} while true do t[#t + 1] = {} end",
        "return string.rep('x', 1e8)",
        "return redis.call('xrange', 's', '-', '+')",
        "local t = {} while true do t[#t + 1] = redis.call('xinfo', 'groups', 's') end",
        "return cjson.decode('[' .. string.rep('{},', 1e5) .. '0]')",
        &format!("{copies} return t"),
        &format!("{copies} return cjson.encode(t)"),
        &format!("{copies} return redis.call('del', unpack(t))"),
    ] {
        assert_fails(&mut client, source, "script-memory-limit");
    }
    let reply = client.call_args(&["EVAL", "return 1", "0", &"x".repeat(3 << 20)]);
    assert!(reply.error().contains("script-memory-limit"), "{reply}");
    assert_fails(&mut client, "x = 1", "readonly");
    assert_eq!(eval(&mut client, "return #string.rep('x', 1e5)"), "100000");
}

#[test]
fn a_cached_script_keeps_nothing_from_its_runs() {
    let server = Server::start();
    let mut client = server.client();
    let source = "local s = string.rep('x', 2e7) local function len() return #s end return len()";
    assert_eq!(eval(&mut client, source), "20000000");
    assert_eq!(eval(&mut client, "return gcinfo() < 10000"), "1");
}

#[test]
fn json_numbers_are_read_exactly() {
    let server = Server::start();
    let source = "for i = 1, 1000 do
        local text = string.format('%.17g', i / 7.13 + i * 1e5)
        if cjson.decode(text) ~= tonumber(text) then return text end
    end";
    assert_eq!(eval(&mut server.client(), source), "$-1");
}

#[test]
fn deep_nesting_is_an_error_and_not_a_crash() {
    let server = Server::start();
    let mut client = server.client();
    for part in [
        "(",
        "{",
        "1+",
        "-",
        "function() return ",
        "a.b.",
        "`{",
        "if a then ",
    ] {
        assert_fails(
            &mut client,
            &format!("return {}", format!("{part} ").repeat(20_000)),
            "Error compiling",
        );
    }
    for (source, cause) in [
        ("local t = {} t[1] = t return t", "excessive nesting"),
        (
            "local t = {} t.t = t return cjson.encode(t)",
            "excessive nesting",
        ),
        (
            "return cjson.decode(string.rep('[', 1e5))",
            "recursion limit",
        ),
        (
            "local function f() return 1 + f() end f()",
            "stack overflow",
        ),
        (
            "local function f() string.gsub('a', 'a', f) end f()",
            "stack overflow",
        ),
    ] {
        assert_fails(&mut client, source, cause);
    }
}

#[test]
fn lack_of_room_refuses_a_script_only_before_its_first_write() {
    let mut server = Server::start();
    server.client().run("XADD s 1 f v");
    server.restart_with(&["--maxmemory", "1"]);
    let mut client = server.client();
    let add = "return redis.call('xadd', 's', 2, 'f', 'v')";
    assert_fails(&mut client, add, "OOM command not allowed");
    assert_eq!(
        eval(&mut client, &format!("redis.call('xdel', 's', 1) {add}")),
        r#""2-0""#
    );
}

#[test]
fn a_script_has_only_the_permissions_of_its_caller() {
    let server = Server::start_with(&["--user", "ann", "on", ">secret", "~a*", "+@all", "-xdel"]);
    let mut client = server.client();
    let reply = client.call(r#"EVAL_RO "redis.call('xadd', 'a', '*', 'f', 'v')" 0"#);
    assert!(reply.error().contains("read-only scripts"));
    client.run("AUTH ann secret");
    assert_eq!(eval(&mut client, "return redis.call('xlen', 'a')"), "0");
    for command in ["'xlen', 'b'", "'xdel', 'a', 1", "'publish', 'a', 'x'"] {
        assert_fails(
            &mut client,
            &format!("redis.call({command})"),
            "ACL failure in script",
        );
    }
    assert!(
        client
            .call("EVAL 'return 1' 1 b")
            .error()
            .starts_with("NOPERM")
    );
}

const SOURCES: &str = r#"return {true, false, 1.9, -1.9, 2^53, 'a', {ok='x'}, {err='y'}, {ok=1}, pairs, nil, 2}
return {{double=1.5}, {double=1e100}, {double=1/0}, {map={a=1}}, {set={a=1}}, {big_number='12'}}
return {verbatim_string={format='md', string='a'}}
redis.setresp(3) return {true, false, redis.call('xread', 'streams', 'none', 0) == nil}
redis.setresp(4)
return redis.call('xadd', 's', '1-*', 'f', '\0\255\r\n')
return redis.call('xrange', 's', '-', '+')
return redis.call('xread', 'count', 1, 'streams', 's', 0)
redis.setresp(3) return redis.call('xread', 'count', 1, 'streams', 's', 0)
return {redis.call('ping'), type(redis.call('xlen', 's')), redis.call('xread', 'streams', 'none', 0)}
return redis.call()
return redis.pcall()
return redis.call('nope')
return redis.call('xlen')
return redis.call('xlen', {})
return redis.call('multi')
return redis.call('publish', 'a', 'b')
return redis.call('xadd', 's', 0, 'f', 'v')
return redis.pcall('xadd', 's', 0, 'f', 'v')
return {pcall(redis.call, 'nope')}
return {pcall(error, {err='x'})}
return coroutine.wrap(function() return {pcall(function() redis.call('nope') end)} end)()
return {xpcall(function() redis.call('nope') end, type)}
error('x')
error('x', 0)
error({err='MY x'})
error({})
error()
error(5)
return x
return {redis.error_reply('x'), redis.error_reply('MY x'), redis.error_reply('-MY x'), redis.error_reply(1)}
return {redis.status_reply('a\r\nb'), redis.status_reply()}
return {err='x'}
return {redis.sha1hex('a'), redis.sha1hex(1), redis.sha1hex({})}
return redis.sha1hex()
redis.log(1)
return {collectgarbage(), collectgarbage('collect'), collectgarbage('count') > 0}
redis.log(9, 'x')
return {redis.replicate_commands(), redis.LOG_WARNING}
local t = {0.1, 1e15, 2^62, 2^63, 1e21, 1e-5, 1e-7, 1/3, 1.5e300, 12345.6789012, 1.25e-6, 0.00123456789} for i, n in ipairs(t) do t[i] = redis.call('echo', n) end return t
return cjson.encode({'a/b\n\8\127\1\200', {}, {a=1}, true, cjson.null, {[1]=1, [3]=2}, {[1.5]=1}})
return cjson.encode({1, -1.5, 1e13, 1e14, 1/3, 123456789012345678, 1e-4, 1e-5, 1799026627322})
return cjson.encode({0, -0.5, 0.1 + 0.2, 1234567.1234567, 1234567.12345678, 0.00012345678901234567, 99999999999999.9})
return cjson.encode()
return cjson.decode('1', 2)
return cjson.encode({[100]=1})
return cjson.encode({[true]=1})
return cjson.encode(0/0)
return cjson.encode(pairs)
return cjson.decode('[1, null, "\\u00e9\\ud83d\\ude00", 2.5, true, [[]]]')
return cjson.decode('{"a": null}').a == cjson.null
return type(select(2, pcall(cjson.decode, '{')))"#;

#[test]
#[ignore = "needs Redis 8.8"]
fn replies_are_those_of_redis() {
    let shebangs = [
        "#!js",
        "#!lua",
        "#!lua flags=no-writes",
        "#!lua flags=x",
        "#!lua x=y",
    ];
    let shebangs = shebangs.map(|line| format!("{line}\nreturn redis.call('del', 'none')"));
    let digest = sha1_smol::Sha1::from("return 1").digest().to_string();
    let lines = format!(
        "EVAL x -1;EVAL x 2 a;EVAL x y;EVALSHA abc y;EVALSHA {digest} y;EVALSHA {digest} 0;\
         SCRIPT LOAD 'return 1';SCRIPT EXISTS {digest} abc;EVALSHA_RO {} 0;SCRIPT FLUSH x;\
         SCRIPT FLUSH async;SCRIPT EXISTS {digest};EVAL #!lua 0",
        digest.to_uppercase()
    );
    let servers = [Server::redis(&[]), Server::start()];
    let mut clients = servers.each_ref().map(Server::client);
    for protocol in ["HELLO 2", "HELLO 3"] {
        clients
            .iter_mut()
            .for_each(|client| _ = client.run(protocol));
        for source in SOURCES.lines().chain(shebangs.iter().map(String::as_str)) {
            for command in ["EVAL", "EVAL_RO"] {
                let [expected, actual] = clients
                    .each_mut()
                    .map(|client| client.call_args(&[command, source, "0"]));
                assert_eq!(actual, expected, "{protocol}, {command} {source}");
            }
        }
        for line in lines.split(';') {
            let [expected, actual] = clients.each_mut().map(|client| client.call(line));
            assert_eq!(actual, expected, "{protocol}, {line}");
        }
    }
}
