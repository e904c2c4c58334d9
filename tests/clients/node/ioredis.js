// ioredis: a consumer group, with a read that is blocked when the broker dies.
import { Redis } from "ioredis";
import { host, killBroker, port, say } from "./story.js";

const client = new Redis({ host, port, connectionName: "orders", maxRetriesPerRequest: null });
const reader = client.duplicate();

const sayOrders = (verb, entries) => say(verb, ...entries.map(([, [, n]]) => n));

const ack = async (entries) =>
  say("acked", await client.xack("orders", "workers", ...entries.map(([id]) => id)));

async function read(consumer) {
  const options = ["COUNT", 10, "BLOCK", 0, "STREAMS", "orders", ">"];
  const [[, entries]] = await reader.xreadgroup("GROUP", "workers", consumer, ...options);
  sayOrders("read", entries);
  return entries;
}

async function sayPending() {
  const pending = await client.xpending("orders", "workers", "-", "+", 10);
  say("pending", ...pending.map(([, owner, , deliveries]) => `${owner}:${deliveries}`));
}

await client.xgroup("CREATE", "orders", "workers", "$", "MKSTREAM");
await client.multi([0, 1, 2, 3, 4].map((n) => ["xadd", "orders", "*", "n", n])).exec();
await ack((await read("alice")).slice(0, 3));
const blocked = read("bob");

await killBroker(client, reader);

await sayPending();
const [, claimed] = await client.xautoclaim("orders", "workers", "bob", 0, "0-0");
sayOrders("claimed", claimed);
await client.xadd("orders", "*", "n", 5);
await ack([...claimed, ...(await blocked)]);
await sayPending();
await Promise.all([client.quit(), reader.quit()]);
