// A broker on free ports with a directory of its own, and a browser.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

import Redis from "ioredis";
import { chromium } from "playwright-core";

async function twoFreePorts() {
  const servers = [createServer(), createServer()].map((server) => server.listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

export async function startBroker(password) {
  const [port, httpPort] = await twoFreePorts();
  const dir = await mkdtemp(join(tmpdir(), "millrace-console-"));
  const flags = ["--port", port, "--http-port", httpPort, "--dir", dir];
  if (password) flags.push("--requirepass", password);
  const child = spawn(process.env.MILLRACE, flags, { stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  await new Promise((resolve, reject) => {
    let log = "";
    child.stderr.on("data", (text) => (log += text).includes("ready for HTTP") && resolve());
    exited.then(() => reject(new Error(log)), reject);
  });
  const redis = new Redis({ host: "127.0.0.1", port, password });
  return {
    port,
    redis,
    url: `http://127.0.0.1:${httpPort}/`,
    run: (line) => redis.call(...line.split(" ")),
    async stop() {
      redis.disconnect();
      child.kill();
      await exited;
      await rm(dir, { recursive: true, force: true });
    },
  };
}

export function startBrowser() {
  return chromium.launch({ executablePath: process.env.CHROMIUM });
}
