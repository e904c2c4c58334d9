// The programs' side of the driver's protocol.
import { once } from "node:events";

export const host = "127.0.0.1";
export const port = Number(process.env.BROKER_PORT);

export const say = (...words) => console.log([">", ...words].join(" "));

// Unlike `once`, this sits out the "error" events of failed reconnections.
export const next = (emitter, event) => new Promise((resolve) => emitter.once(event, resolve));

// Resolves when the broker is back and these clients have reconnected by themselves.
export async function killBroker(...clients) {
  const reconnected = clients.map((client) => next(client, "ready"));
  say("kill");
  await Promise.all([once(process.stdin, "data"), ...reconnected]);
  process.stdin.destroy();
}
