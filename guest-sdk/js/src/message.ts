// What a stage receives.

// A declaration of modules cannot be imported, and this gives it to every project.
// eslint-disable-next-line @typescript-eslint/triple-slash-reference
/// <reference path="./host.d.ts" />

import * as host from "wasmill:plugin/message@0.1.0";

import { Permanent } from "./failure.ts";
import { orNull, readJson, readText } from "./values.ts";

/** A Kafka header. Its name need not be unique, and a null value differs from an empty one. */
export type Header = [name: string, value: Uint8Array | null];

/** A record's place in Kafka. */
export interface Origin {
  topic: string;
  partition: number;
  offset: number;
}

/** The message being handled. Every part but the value is fetched each time that it is read. */
export class Message {
  /** The value's bytes, or `null` for a null value (a tombstone). */
  declare readonly value: Uint8Array | null;

  constructor(value: Uint8Array | null) {
    this.value = orNull(value);
  }

  /** The value, parsed. A null value reads as `null`; bad JSON is a permanent failure. */
  json<T = unknown>(): T {
    return this.value === null ? (null as T) : readJson(this.value, "the value");
  }

  /** The value as text. A null value, or one that is not UTF-8, is a permanent failure. */
  text(): string {
    if (this.value === null) throw new Permanent("the value is null");
    return readText(this.value, "the value");
  }

  /** An idempotency key, the same on every attempt and replay. */
  get id(): string {
    return host.id();
  }

  get session(): Uint8Array | null {
    return orNull(host.session());
  }

  get key(): Uint8Array | null {
    return orNull(host.key());
  }

  /** All headers, in order. */
  get headers(): Header[] {
    return host.headers().map(({ name, value }) => [name, orNull(value)]);
  }

  /** The value of the last header called `name`, unless it is absent or null. */
  header(name: string): Uint8Array | null {
    return orNull(host.headers().findLast((header) => header.name === name)?.value);
  }

  /** Milliseconds since the Unix epoch. */
  get timestampMs(): number {
    return Number(host.timestampMs());
  }

  /** Which attempt this is, from 1. */
  get attempt(): number {
    return host.attempt();
  }

  /** Where the record that began this chain was read, if a record began it. */
  get origin(): Origin | null {
    const at = host.origin();
    return at ? { ...at, offset: Number(at.offset) } : null;
  }
}

/** A timer that has fired. It has its own value, and the key of the message that set it. */
export class Timer extends Message {
  readonly name: string;

  constructor(name: string, value: Uint8Array) {
    super(value);
    this.name = name;
  }
}
