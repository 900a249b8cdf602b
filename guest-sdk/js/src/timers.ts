// Durable timers that belong to this stage and the message's session.
// Changes stand only if the call succeeds. A timer fires once, at the stage's `onTimer`.

import * as host from "wasmill:plugin/timers@0.1.0";

import { type Bytes, toBytes, wholeMs, writeJson } from "./values.ts";

/** Sets a timer that carries `value` as JSON, in place of a pending one of that name. */
export function set(name: string, delayMs: number, value: unknown = null): void {
  setBytes(name, delayMs, writeJson(value));
}

export function setBytes(name: string, delayMs: number, value: Bytes): void {
  host.set(name, wholeMs(delayMs), toBytes(value));
}

/** Cancels the timer called `name`, if one is pending. */
export function cancel(name: string): void {
  host.cancel(name);
}
