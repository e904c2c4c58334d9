//! Short timings of many commands against Redis, and the cost of queue policies.
//!
//! A row that the server refuses is reported as failed, and the run goes on.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::wide_rows::{Mode, Row, Scenario, scenarios};
use crate::Result;
use crate::client::Client;
use crate::load::{Connection, run_for, run_to_end};
use crate::options::{Options, Peer};
use crate::process::{heap_bytes, output_of};
use crate::report::{MB, Table, alternate, figure, median, verdict};
use crate::server::{Server, free_port, scratch_dir};
use crate::sessions::{Listener, Pipeline, Shape, cycles, fill};

/// A name, the fields of an entry, the policies, and the share of the speed that must remain.
const POLICIES: [(&str, &str, &str, f64); 2] = [
    (
        "Policies: timeout, dead letters, retain",
        "payload @100",
        "XPOLICY SET s# RETAIN UNACKED ; \
         XPOLICY SET s# GROUP g ACK-TIMEOUT 30s MAX-DELIVERIES 5 DEAD-LETTER dead",
        0.8,
    ),
    (
        "Policies: ORDER-BY, 10,000 values",
        "account #10000 payload @100",
        "XPOLICY SET s# GROUP g ORDER-BY account",
        0.5,
    ),
];
const SCHEDULED: &str = "Policies: heap of 1M scheduled";

pub fn run(options: &Options) -> Result {
    let peers = Peer::chosen(options, &[Peer::Millrace, Peer::Redis])?;
    let mut columns = vec![("Per second", 40)];
    columns.extend(peers.iter().map(|peer| (peer.name(), 10)));
    columns.push(("Ratio", 24));
    let mut table = Table::new(&columns);
    for mut scenario in scenarios() {
        scenario.rows.retain(|row| options.selects(row.name));
        if !scenario.rows.is_empty() {
            compare(options, &peers, &scenario, &mut table);
        }
    }
    if let Some(column) = peers
        .iter()
        .position(|peer| matches!(peer, Peer::Millrace | Peer::Running))
    {
        let mut report = |name: &str, outcome: Result<[String; 2]>| {
            let mut cells = vec![String::new(); columns.len()];
            cells[0] = name.into();
            [cells[1 + column], cells[1 + peers.len()]] =
                outcome.unwrap_or_else(|error| [table.failed(error), String::new()]);
            table.row(cells);
        };
        for (name, fields, policies, goal) in
            POLICIES.into_iter().filter(|row| options.selects(row.0))
        {
            report(
                name,
                policy_cost(options, peers[column], fields, policies, goal),
            );
        }
        if options.selects(SCHEDULED) {
            report(SCHEDULED, scheduled_heap(options, peers[column]));
        }
    }
    table.finish()
}

/// Prints each row's rates, and the first peer's ratio to the fastest of the others.
fn compare(options: &Options, peers: &[Peer], scenario: &Scenario, table: &mut Table) {
    let outcomes = alternate(options, peers, |peer| play(options, peer, scenario));
    for (index, row) in scenario.rows.iter().enumerate() {
        let (mut cells, mut rates) = (vec![row.name.to_owned()], Vec::new());
        for outcome in &outcomes {
            let samples: std::result::Result<Vec<f64>, _> = outcome.as_ref().and_then(|rounds| {
                rounds
                    .iter()
                    .map(|round| round[index].as_ref().copied())
                    .collect()
            });
            let rate = samples.map(median);
            cells.push(rate.map_or_else(|error| table.failed(error), figure));
            rates.push(rate.ok());
        }
        if let [Some(ours), others @ ..] = &rates[..]
            && let Some(best) = others.iter().flatten().copied().reduce(f64::max)
        {
            let note = if *ours < best { " **slower**" } else { "" };
            cells.push(format!("{}x{note}", figure(ours / best)));
        }
        table.row(cells);
    }
}

fn play(options: &Options, peer: Peer, scenario: &Scenario) -> Result<Vec<Result<f64>>> {
    let needs = |test: fn(Mode) -> bool| scenario.rows.iter().any(|row| test(row.mode));
    if needs(|mode| mode == Mode::Tls) {
        return play_over_tls(options, peer, &scenario.rows);
    }
    let crowded = needs(|mode| matches!(mode, Mode::Blocked(_) | Mode::Woken));
    let flags: &[&str] = if crowded {
        &["--maxclients", "11000"]
    } else {
        &[]
    };
    let server = Server::start(options, peer, flags)?;
    for (count, template) in &scenario.setup {
        fill(server.port, template, 1..count + 1)?;
    }
    let mut client = server.client()?;
    let mut settle_and_time = |row| {
        client.await_info("persistence", "aof_rewrite_in_progress", "0")?;
        client.await_info("clients", "blocked_clients", "0")?;
        time(&server, row, options.duration())
    };
    Ok(scenario.rows.iter().map(&mut settle_and_time).collect())
}

fn time(server: &Server, row: &Row, duration: Duration) -> Result<f64> {
    let (mut connections, mut bystanders) = (Vec::new(), Vec::new());
    match row.mode {
        Mode::Blocked(count) => bystanders = block(server, count)?,
        Mode::Woken => {
            for client in block(server, row.limit)? {
                connections.push(Listener::expecting(client, 1)?);
            }
        }
        Mode::Subscribed(count, command) => {
            for _ in 0..count {
                let mut client = server.client()?;
                client.call(command)?;
                connections.push(Listener::expecting(client, row.limit.try_into()?)?);
            }
        }
        Mode::Plain | Mode::Resp3 | Mode::Tls => {}
    }
    let listeners_await_every_message = !connections.is_empty();
    for session in Pipeline::several(&row.template, row.shape, 1..row.limit + 1) {
        let mut client = server.client()?;
        client.call(if row.mode == Mode::Resp3 {
            "HELLO 3"
        } else {
            "PING"
        })?;
        connections.push(Connection::new(client, session)?);
    }
    let tally = match listeners_await_every_message {
        true => run_to_end(connections)?,
        false => run_for(connections, duration)?,
    };
    drop(bystanders);
    Ok(tally.per_second())
}

fn block(server: &Server, count: u64) -> Result<Vec<Client>> {
    let mut clients = Vec::new();
    for number in 1..=count {
        let mut client = server.client()?;
        // Connecting faster than the server accepts would overflow its backlog, and stall a second.
        if number % 100 == 0 {
            client.call("PING")?;
        }
        client.send(&format!("XREAD BLOCK 0 STREAMS b{number} $"))?;
        clients.push(client);
    }
    server
        .client()?
        .await_info("clients", "blocked_clients", &count.to_string())?;
    Ok(clients)
}

fn play_over_tls(options: &Options, peer: Peer, rows: &[Row]) -> Result<Vec<Result<f64>>> {
    if peer == Peer::Running {
        return Err("TLS rows need a server of their own".into());
    }
    let dir = scratch_dir()?;
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out cert";
    output_of(
        Command::new("openssl")
            .args(request.split(' '))
            .current_dir(&dir),
    )?;
    let [cert, key] = ["cert", "key"].map(|name| dir.path().join(name).display().to_string());
    let port = free_port()?.to_string();
    let flags = [
        ["--tls-port", &port],
        ["--tls-cert-file", &cert],
        ["--tls-key-file", &key],
        ["--tls-auth-clients", "no"],
    ];
    let _server = Server::start(options, peer, flags.as_flattened())?;
    Ok(rows
        .iter()
        .map(|row| time_over_tls(&port, cert.as_ref(), row))
        .collect())
}

fn time_over_tls(port: &str, cert: &Path, row: &Row) -> Result<f64> {
    let (Shape(connections, depth), count) = (row.shape, row.limit);
    let command = row.template.replace("@100", &"x".repeat(100));
    let arguments =
        format!("-h 127.0.0.1 -p {port} -c {connections} -P {depth} -n {count} {command}");
    let mut benchmark = Command::new(Peer::Redis.program().with_file_name("redis-benchmark"));
    benchmark
        .args(["--csv", "--tls", "--cacert"])
        .arg(cert)
        .args(arguments.split(' '));
    let csv = output_of(&mut benchmark)?;
    let rate = csv.lines().last().and_then(|line| line.split(',').nth(1));
    Ok(rate
        .ok_or("redis-benchmark printed no rate")?
        .trim_matches('"')
        .parse()?)
}

/// The whole cycle with policies on, against the same with none.
fn policy_cost(
    options: &Options,
    peer: Peer,
    fields: &str,
    policies: &str,
    goal: f64,
) -> Result<[String; 2]> {
    let outcomes = alternate(options, &[Some(policies), None], |policies| {
        let server = Server::start(options, peer, &[])?;
        let connections = cycles(server.port, Shape(8, 100), fields, policies)?;
        // Retention acts about once a second, so a shorter run could miss its cost.
        let duration = options.duration().max(Duration::from_millis(1500));
        Ok(run_for(connections, duration)?.per_second())
    });
    let rates = outcomes
        .into_iter()
        .map(|rates| rates.map(median))
        .collect::<Result<Vec<_>>>()?;
    let kept = rates[0] / rates[1];
    let judged = verdict(&format!("{goal}x"), kept >= goal);
    Ok([
        figure(rates[0]),
        format!("{kept:.2}x of no policies; {judged}"),
    ])
}

fn scheduled_heap(options: &Options, peer: Peer) -> Result<[String; 2]> {
    let server = Server::start(options, peer, &[])?;
    fill(
        server.port,
        "XSCHEDULE s AFTER 100#100000s payload @100",
        0..1_000_000,
    )?;
    let heap_mb = heap_bytes(server.pid)? / MB;
    Ok([
        format!("{} MB", figure(heap_mb)),
        verdict("100 MB", heap_mb <= 100.0),
    ])
}
