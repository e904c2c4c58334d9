// Socket.IO's stream adapter: a browser drops off one server, the broker is killed, and the
// browser recovers its session and the event that it missed on another server.
import { createAdapter } from "@socket.io/redis-streams-adapter";
import { on, once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "redis";
import { Server } from "socket.io";
import { io } from "socket.io-client";
import { host, killBroker, next, port, say } from "./story.js";

async function startServer() {
  const redis = createClient({ socket: { host, port } });
  await redis.on("error", (error) => console.error(error.message)).connect();
  const http = createServer().listen(0, host);
  await once(http, "listening");
  const adapter = createAdapter(redis, { blockTimeInMs: 120_000 });
  const server = new Server(http, { adapter, connectionStateRecovery: {} });
  return { redis, server, url: `http://${host}:${http.address().port}` };
}

async function until(condition) {
  while (!(await condition())) await sleep(20);
}

const [east, west] = await Promise.all([startServer(), startServer()]);

// A server reads the stream from "$", so it misses whatever comes before its first read.
const bothReading = async () => /blocked_clients:2/.test(await east.redis.info("clients"));
await until(bothReading);
await until(async () => (await east.server.of("/").adapter.serverCount()) === 2);

const browser = io(east.url, { reconnection: false, transports: ["websocket"] });
const news = on(browser, "news");
const receive = async () => say("received", (await news.next()).value[0]);
await next(browser, "connect");
west.server.emit("news", "first");
await receive();
say("sockets", (await west.server.fetchSockets()).length);

browser.io.engine.close();
await until(async () => (await east.redis.keys("sio:session:*")).length === 1);
const length = await east.redis.xLen("socket.io");
west.server.emit("news", "missed");
await until(async () => (await east.redis.xLen("socket.io")) > length);

await killBroker(east.redis, west.redis);

// Both servers must be past that event, or the browser would get it a second time.
await until(bothReading);
browser.io.uri = west.url;
await next(browser.connect(), "connect");
say("recovered", browser.recovered);
await receive();
east.server.emit("news", "live");
await receive();
process.exit();
