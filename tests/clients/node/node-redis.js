// node-redis: a consumer group, on one client that outlives the broker.
import { createClient } from "redis";
import { host, killBroker, port, say } from "./story.js";

const client = createClient({ socket: { host, port }, name: "orders" });
await client.on("error", (error) => console.error(error.message)).connect();

const ack = async (entries) =>
  say("acked", await client.xAck("orders", "workers", entries.map(({ id }) => id)));

async function read(consumer, options) {
  const stream = { key: "orders", id: ">" };
  const [{ messages }] = await client.xReadGroup("workers", consumer, stream, options);
  say("read", ...messages.map(({ message }) => message.n));
  return messages;
}

async function sayPending() {
  const pending = await client.xPendingRange("orders", "workers", "-", "+", 10);
  say("pending", ...pending.map((entry) => `${entry.consumer}:${entry.deliveriesCounter}`));
}

await client.xGroupCreate("orders", "workers", "$", { MKSTREAM: true });
await Promise.all(["0", "1", "2", "3", "4"].map((n) => client.xAdd("orders", "*", { n })));
await ack((await read("alice", { COUNT: 10 })).slice(0, 3));

await killBroker(client);

await sayPending();
const { messages: claimed } = await client.xAutoClaim("orders", "workers", "bob", 0, "0-0");
say("claimed", ...claimed.map(({ message }) => message.n));
await client.xAdd("orders", "*", { n: "5" });
await ack([...claimed, ...(await read("bob", { BLOCK: 0 }))]);
await sayPending();
await client.close();
