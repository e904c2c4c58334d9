// Photographs the console, light and dark, over a made-up shop. docs/console.png is overview-light.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { startBroker, startBrowser } from "./support.js";

const SECONDS = 40;
/** Stream, group, entries added and read each tick, and how many were waiting at the start. */
const FLOWS = [
  ["orders", "billing", 60, 70, 0],
  ["orders", "shipping", 0, 70, 0],
  ["payments", "ledger", 35, 60, 0],
  ["clicks", "analytics", 190, 150, 4000],
  ["emails", "sender", 8, 20, 0],
  ["inventory", "search-index", 20, 40, 0],
];

const { redis, run, url, stop } = await startBroker();
const browser = await startBrowser();

function add(stream, count, id = "*") {
  const adds = Array.from({ length: count }, (_, n) => {
    const items = [{ sku: "TEA-114", quantity: 1 + (n % 3) }];
    const body = { order: 48210 + n, total: 18.5, currency: "EUR", items, gift: false, note: null };
    return ["xadd", stream, id, "type", "order.placed", "body", JSON.stringify(body)];
  });
  return redis.pipeline(adds).exec();
}

async function read(stream, group, consumer, count) {
  const reply = await run(
    `XREADGROUP GROUP ${group} ${consumer} COUNT ${count} STREAMS ${stream} >`,
  );
  return reply?.flat(1)[1].map(([id]) => id) ?? [];
}

async function openShop() {
  for (const [stream, group, , , waiting] of FLOWS) {
    await run(`XGROUP CREATE ${stream} ${group} 0 MKSTREAM`);
    await add(stream, waiting, `${Date.now() - 200_000}-*`);
  }
  await add("audit", 1200);
  await add("orders", 3, `${Date.now() - 850_000}-*`);
  const held = await read("orders", "billing", "worker-3", 3);
  await run(`XCLAIM orders billing worker-3 0 ${held.join(" ")} IDLE 840000 JUSTID`);
  await run("XPOLICY SET orders MAX-AGE 7d MAX-BYTES 10gb");
  await run(
    "XPOLICY SET emails GROUP sender ACK-TIMEOUT 2s MAX-DELIVERIES 1 DEAD-LETTER dead:emails",
  );
  await redis.xadd(
    "emails",
    "*",
    "subject",
    "Your order",
    "logo",
    Buffer.from("\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0@\0\0\0@", "latin1"),
  );
  await add("emails", 2);
  await read("emails", "sender", "worker-1", 3);
}

async function trade() {
  const inHand = new Map();
  for (let tick = 0; tick < SECONDS * 4; tick++) {
    for (const [at, [stream, group, added, taken]] of FLOWS.entries()) {
      await add(stream, Math.round(added * (1 + 0.3 * Math.sin(tick / (9 + 3 * at) + at))));
      if (inHand.get(group)?.length) await redis.xack(stream, group, inHand.get(group));
      inHand.set(group, await read(stream, group, `worker-${1 + (tick % 2)}`, taken));
    }
    await sleep(250 - (Date.now() % 250));
  }
}

async function photograph(page, name) {
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(process.argv[2], `${name}-${colorScheme}.png`) });
  }
}

try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 730 } });
  await page.goto(url);
  await page.getByText("No streams yet").waitFor();
  await photograph(page, "empty");
  await openShop();
  const trading = trade();
  await sleep((SECONDS - 4) * 1000);
  await photograph(page, "overview");
  await page.setViewportSize({ width: 1280, height: 1100 });
  for (const [name, stream, text] of [
    ["groups", "orders", "Pending entries"],
    ["messages", "dead:emails", "Newest first"],
  ]) {
    await page.goto(`${url}#stream=${stream}`);
    await page.getByText(text).waitFor();
    await photograph(page, name);
  }
  await page.setViewportSize({ width: 400, height: 1100 });
  await page.goto(url);
  await page.getByText("All streams").waitFor();
  await photograph(page, "narrow");
  await trading;
} finally {
  await browser.close();
  await stop();
}
