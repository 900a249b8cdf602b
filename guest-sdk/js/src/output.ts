// What a stage emits.

import * as host from "wasmill:plugin/message@0.1.0";
import type * as wit from "wasmill:plugin/types@0.1.0";

import { type Bytes, toBytes, toName, writeJson } from "./values.ts";

type Headers = Record<string, Bytes | null> | Iterable<readonly [string, Bytes | null]>;

/** How an output differs from the message, apart from its value. */
export interface Changes {
  /** One of the stage's configured routes, past the rest of the chain. */
  route?: string | undefined;
  key?: Bytes | null | undefined;
  /** Replaces all headers. */
  headers?: Headers | undefined;
  /** Each replaces any header of its name. The others stay. */
  setHeaders?: Headers | undefined;
  timestampMs?: number | undefined;
}

const KEEP: wit.Field = { tag: "keep" };
const NULL: wit.Field = { tag: "null" };

/** A message for the next stage, or for a topic. */
export class Output {
  declare private readonly record: wit.Output;
  declare private readonly added: wit.Header[] | undefined;

  private constructor(value: wit.Field, changes: Changes | undefined) {
    this.record = { value, key: KEEP, headers: undefined, timestampMs: undefined, route: undefined };
    if (changes === undefined) return;

    const { route, key, headers, setHeaders, timestampMs, ...others } = changes;
    const [unknown] = Object.keys(others);
    if (unknown !== undefined) {
      const known = "route, key, headers, setHeaders and timestampMs";
      throw new TypeError(`an output has no "${unknown}"; it has ${known}`);
    }
    if (route !== undefined) this.record.route = toName(route);
    if (key !== undefined) this.record.key = key === null ? NULL : field(toBytes(key));
    if (headers !== undefined) this.record.headers = lower(headers);
    if (setHeaders !== undefined) this.added = lower(setHeaders);
    if (timestampMs !== undefined) this.record.timestampMs = BigInt(Math.floor(timestampMs));
  }

  /** `value` as JSON. An array here is one output, never a fan-out. */
  static json(value: unknown, changes?: Changes): Output {
    return new Output(field(writeJson(value)), changes);
  }

  /** Exactly these bytes, or this text as UTF-8. */
  static bytes(value: Bytes, changes?: Changes): Output {
    return new Output(field(toBytes(value)), changes);
  }

  /** The message's own value, which is not copied. */
  static keep(changes?: Changes): Output {
    return new Output(KEEP, changes);
  }

  /** A null value: a tombstone. */
  static null(changes?: Changes): Output {
    return new Output(NULL, changes);
  }

  /** @internal Leaves this as it is, since a constant may be returned for many messages. */
  finish(): wit.Output {
    const { record, added } = this;
    if (added === undefined) return record;
    const base = record.headers ?? host.headers();
    const kept = base.filter(({ name }) => !added.some((header) => header.name === name));
    return { ...record, headers: [...kept, ...added] };
  }
}

function field(val: Uint8Array): wit.Field {
  return { tag: "bytes", val };
}

function lower(headers: Headers): wit.Header[] {
  const pairs = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  return pairs.map(([name, value]) => ({
    name: toName(name),
    value: value === null ? null : toBytes(value),
  }));
}
