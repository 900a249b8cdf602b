// Durable values that belong to this stage and the message's session.
// A call sees its own writes at once, and they stand only if it succeeds.

import * as host from "wasmill:plugin/state@0.1.0";

import { type Bytes, orNull, readJson, toBytes, writeJson } from "./values.ts";

/** The value called `name`, read as JSON. Changing the result stores nothing. */
export function get<T = unknown>(name: string): T | undefined {
  const value = host.get(name);
  return value && readJson<T>(value, `the state "${name}"`);
}

/** Stores `value` as JSON. */
export function set(name: string, value: unknown): void {
  host.set(name, writeJson(value));
}

/** Stores and returns `change(value)`, as in `update<number>("n", (n = 0) => n + 1)`. */
export function update<T>(name: string, change: (value: T | undefined) => T): T {
  const value = change(get<T>(name));
  set(name, value);
  return value;
}

/** Like `get`, and deletes the value. */
export function take<T = unknown>(name: string): T | undefined {
  const value = get<T>(name);
  remove(name);
  return value;
}

function remove(name: string): void {
  host.delete(name);
}
export { remove as delete };

/** The names of all this session's values. */
export function names(): string[] {
  return host.names();
}

/** The value called `name`, as it is stored. */
export function getBytes(name: string): Uint8Array | undefined {
  return orNull(host.get(name)) ?? undefined;
}

export function setBytes(name: string, value: Bytes): void {
  host.set(name, toBytes(value));
}
