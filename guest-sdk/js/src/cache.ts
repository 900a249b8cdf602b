// Shares the result of costly start-up work among a stage's instances.

import * as host from "wasmill:plugin/cache@0.1.0";

import { type Bytes, toBytes } from "./values.ts";

/**
 * The bytes called `name`, which `build` makes only if no instance in this process has yet.
 * Call it in `init`; a handler may not add to the cache.
 */
export function getOrBuild(name: string, build: () => Bytes): Uint8Array {
  let value = host.get(name);
  if (value === undefined) {
    value = toBytes(build());
    host.set(name, value);
  }
  return toBytes(value);
}
