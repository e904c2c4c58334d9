import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFile } from "node:fs/promises";
import { after, before, test } from "node:test";

import { startBroker, startBrowser } from "./support.js";

let browser;
before(async () => (browser = await startBrowser()));
after(() => browser.close());

/** A test with its own broker and page. It fails if the page throws or loads from elsewhere. */
function consoleTest(name, body, password) {
  test(name, async (t) => {
    const broker = await startBroker(password);
    t.after(broker.stop);
    const page = await browser.newPage();
    t.after(() => page.close());
    const faults = [];
    page.on("pageerror", (error) => faults.push(error));
    page.on("request", (request) => {
      if (new URL(request.url()).host !== new URL(broker.url).host) faults.push(request.url());
    });
    const see = (text) => page.getByText(text).first().waitFor();
    const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
    await body({ ...broker, page, see, follow });
    assert.deepEqual(faults, []);
  });
}

consoleTest("the empty page gives way to live streams", async ({ page, see, run, ...broker }) => {
  await page.goto(broker.url);
  await see(`redis-cli -p ${broker.port} XADD`);
  await run("XADD orders * item tea");
  await see("Nothing is stuck");
  await broker.stop();
  await see("No connection");
});

consoleTest("a stuck group leads to its message", async ({ page, url, see, follow, run }) => {
  await run("XADD audit * f v");
  await run("XADD orders 5-1 item tea");
  await run("XGROUP CREATE orders billing 0");
  await run("XREADGROUP GROUP billing worker-7 STREAMS orders >");
  await run("XCLAIM orders billing worker-7 0 5-1 IDLE 600000");
  await run("XPOLICY SET orders MAX-BYTES 2gb");
  await page.goto(url);
  await see("1 group is stuck");
  assert.match(await page.locator("tbody tr").first().innerText(), /worker-7 has held .* 10\smin/);

  await page.getByRole("searchbox").pressSequentially("AUD", { delay: 200 });
  await page.getByRole("link", { name: "orders" }).waitFor({ state: "detached" });
  assert.equal(await page.evaluate(() => document.activeElement.value), "AUD");
  await page.getByRole("searchbox").clear();

  await follow("orders");
  await see("XAUTOCLAIM");
  await see("max-bytes 2 GiB");
  await follow("5-1");
  await see(/^tea$/);
});

consoleTest("messages are paged, and shown by kind", async ({ page, url, see, follow, redis }) => {
  for (let n = 1; n <= 60; n++) await redis.xadd("s", `${n}-0`, "n", `number ${n}.`);
  const json = '{"id":12345678901234567890,"note":"a, \\"b\\": [c]","none":[]}';
  await redis.xadd("s", "*", "json", json, "raw", Buffer.from([0, 255, 65]));
  await page.goto(`${url}#stream=s`);
  await see('{ "id": 12345678901234567890, "note": "a, \\"b\\": [c]", "none": [] }');
  await see(/00 ff 41 +··A/);
  await follow("Older");
  await see("number 12.");
  await page.getByLabel("Go to an ID").fill("3-5");
  await page.keyboard.press("Enter");
  await see("The stream has no entry 3-5");
  assert.equal(await page.locator(".message").count(), 3);
  await follow("Newest");
  await see("number 60.");
  await redis.xadd("s", "*", "n", "the latest");
  await follow("Newest");
  await see("the latest");
});

consoleTest("dead letters say where they came from", async ({ page, url, see, follow, run }) => {
  await run("XADD orders 5-1 item tea");
  await run("XGROUP CREATE orders billing 0");
  await run("XPOLICY SET orders GROUP billing ACK-TIMEOUT 1 MAX-DELIVERIES 1 DEAD-LETTER spent");
  await run("XREADGROUP GROUP billing worker STREAMS orders >");
  await page.goto(`${url}#only=dead`);
  await follow("spent");
  await see("group billing of orders gave up on 5-1 after 1 delivery");
  await follow("billing");
  await see("1 dead letter in spent");
});

consoleTest("names and messages stay text", async ({ page, url, see, follow, redis }) => {
  const markup = `<img src=x>"'&amp;#a=%41+/../`;
  await redis.xadd(markup, "1-1", markup, markup, "json", JSON.stringify({ [markup]: markup }));
  await redis.xgroup("CREATE", markup, markup, 0);
  await redis.xreadgroup("GROUP", markup, markup, "STREAMS", markup, ">");
  const images = page.locator("main img");
  await page.goto(url);
  await follow(markup);
  await see(`Group ${markup}`);
  assert.equal(await images.count(), 0);
  await follow("Messages");
  assert.equal(await page.locator(".fields pre").first().innerText(), markup);
  assert.equal(await images.count(), 0);
});

consoleTest(
  "the console works behind a password",
  async ({ page, url, see }) => {
    await page.goto(url.replace("//", "//default:secret@"));
    await see("No streams yet");
  },
  "secret",
);

test("promtool accepts /metrics, which has all that alerts and docs name", async (t) => {
  const { redis, url, stop } = await startBroker();
  t.after(stop);
  for (const name of ["orders", 'a"\\\n', Buffer.from([255]), ""]) {
    await redis.xgroup("CREATE", name, name, 0, "MKSTREAM");
  }
  const metrics = await (await fetch(`${url}metrics`)).text();
  execFileSync(process.env.PROMTOOL, ["check", "metrics"], { input: metrics });

  const read = (path) => readFile(new URL(`../../${path}`, import.meta.url), "utf8");
  for (const name of (await read("config/alerts.yml")).match(/millrace_\w+/g)) {
    assert.match(metrics, new RegExp(`^${name}[ {]`, "m"));
  }
  const docs = await read("docs/monitoring.md");
  for (const [, name] of metrics.matchAll(/^# TYPE millrace_(\w+)/gm)) {
    assert.ok(docs.includes(`\`${name}\``), `${name} is not documented`);
  }
});
