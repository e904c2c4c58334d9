//! The `redis` crate works a consumer group through a kill, in both protocols.

use redis::streams::{
    StreamAutoClaimOptions, StreamAutoClaimReply, StreamId, StreamPendingCountReply,
    StreamReadOptions, StreamReadReply,
};
use redis::{Client, Commands, Connection, RedisResult};

use crate::support::{PATIENCE, Server};

const STREAM: &str = "orders";
const GROUP: &str = "workers";

struct Orders(Connection);

impl Orders {
    fn connect(client: &Client) -> RedisResult<Self> {
        let connection = client.get_connection()?;
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(connection))
    }

    fn add(&mut self, numbers: &[u32]) -> RedisResult<()> {
        let mut transaction = redis::pipe();
        for number in numbers {
            transaction.xadd(STREAM, "*", &[("n", number)]);
        }
        transaction.atomic().exec(&mut self.0)
    }

    fn read(&mut self, consumer: &str) -> RedisResult<Vec<StreamId>> {
        let options = StreamReadOptions::default().group(GROUP, consumer).block(0);
        let reply: StreamReadReply = self.0.xread_options(&[STREAM], &[">"], &options)?;
        Ok(reply.keys.into_iter().flat_map(|key| key.ids).collect())
    }

    fn claim(&mut self, consumer: &str) -> RedisResult<Vec<StreamId>> {
        let options = StreamAutoClaimOptions::default();
        let reply: StreamAutoClaimReply = self
            .0
            .xautoclaim_options(STREAM, GROUP, consumer, 0, "0-0", options)?;
        Ok(reply.claimed)
    }

    fn ack(&mut self, entries: &[StreamId]) -> RedisResult<usize> {
        let ids: Vec<_> = entries.iter().map(|entry| &entry.id).collect();
        self.0.xack(STREAM, GROUP, &ids)
    }

    /// Each pending entry, as `owner:deliveries`.
    fn pending(&mut self) -> RedisResult<Vec<String>> {
        let reply: StreamPendingCountReply = self.0.xpending_count(STREAM, GROUP, "-", "+", 10)?;
        let entries = reply.ids.iter();
        Ok(entries
            .map(|entry| format!("{}:{}", entry.consumer, entry.times_delivered))
            .collect())
    }
}

fn numbers(entries: &[StreamId]) -> Vec<u32> {
    entries.iter().filter_map(|entry| entry.get("n")).collect()
}

fn work_a_group_through_a_kill(protocol: &str) -> RedisResult<()> {
    let mut server = Server::start();
    let port = server.port();
    let client = Client::open(format!("redis://127.0.0.1:{port}/?protocol={protocol}"))?;
    let mut orders = Orders::connect(&client)?;
    let () = orders.0.xgroup_create_mkstream(STREAM, GROUP, "$")?;
    orders.add(&[0, 1, 2, 3, 4])?;
    let read = orders.read("alice")?;
    assert_eq!(numbers(&read), [0, 1, 2, 3, 4]);
    assert_eq!(orders.ack(&read[..3])?, 3);

    server.restart();

    let mut orders = Orders::connect(&client)?;
    assert_eq!(orders.pending()?, ["alice:1", "alice:1"]);
    let mut taken = orders.claim("bob")?;
    orders.add(&[5])?;
    taken.extend(orders.read("bob")?);
    assert_eq!(numbers(&taken), [3, 4, 5]);
    assert_eq!(orders.pending()?, ["bob:2", "bob:2", "bob:1"]);
    assert_eq!(orders.ack(&taken)?, 3);
    assert!(orders.pending()?.is_empty());
    Ok(())
}

#[test]
fn a_group_carries_on_through_a_kill_in_resp2() -> RedisResult<()> {
    work_a_group_through_a_kill("resp2")
}

#[test]
fn a_group_carries_on_through_a_kill_in_resp3() -> RedisResult<()> {
    work_a_group_through_a_kill("resp3")
}
