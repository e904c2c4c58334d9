// Says in words how a group is doing, why, and what would help.

import { el, link, name } from "./dom.js";
import { counted, duration } from "./format.js";
import { linkHere } from "./route.js";

const LABELS = { ok: "Healthy", behind: "Behind", stuck: "Stuck" };

/** @param {Health} health */
export function badge(health) {
  return el(`span.badge.${health}`, LABELS[health]);
}

/** @param {Problem} problem @returns {(string | Node)[]} */
export function cause(problem) {
  switch (problem.kind) {
    case "damaged":
      return [problem.detail];
    case "poison":
      return [`one entry has been delivered ${counted(problem.deliveries, "time")}`];
    case "unacknowledged":
      return [name(problem.consumer), ` has held an entry for ${duration(problem.idle_ms)}`];
    case "unclaimed":
      return [`nobody has claimed ${counted(problem.entries, "entry", "entries")} given back`];
    case "unattended":
      return problem.idle_ms === null
        ? ["it has no consumers"]
        : [`no consumer has read for ${duration(problem.idle_ms)}`];
    case "slow":
      return [`the oldest unread entry has waited ${duration(problem.age_ms)}`];
  }
}

/** @param {Problem} problem @returns {(string | Node)[]} */
export function advice(problem) {
  switch (problem.kind) {
    case "damaged":
      return ["Run millrace check on the data directory."];
    case "poison":
      return [
        link(linkHere({ tab: "messages", from: problem.id }), "The message"),
        " may be one that consumers cannot handle. MAX-DELIVERIES with DEAD-LETTER sets it aside.",
      ];
    case "unacknowledged":
      return [
        "The consumer may have died. XAUTOCLAIM moves its entries to another, and the ACK-TIMEOUT " +
          "policy does so by itself, as long as some consumer is reading.",
      ];
    case "unclaimed":
      return ["XAUTOCLAIM takes them, and with the ACK-TIMEOUT policy the next read does."];
    case "unattended":
      return ["Start a consumer, or remove the group with XGROUP DESTROY if it is no longer used."];
    case "slow":
      return ["If the lag keeps growing, add consumers or read with a larger COUNT."];
  }
}
