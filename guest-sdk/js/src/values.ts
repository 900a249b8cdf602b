// Turns JavaScript's values into the host's, and back.

import { Permanent } from "./failure.ts";

/** A string is written as UTF-8. */
export type Bytes = Uint8Array | ArrayBuffer | string;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export function toBytes(value: Bytes): Uint8Array {
  if (typeof value === "string") return encoder.encode(value);
  if (value instanceof Uint8Array) return value;
  // The bindings run in another realm, so `instanceof` does not know the arrays that they make.
  if (ArrayBuffer.isView(value as unknown)) {
    const { buffer, byteOffset, byteLength } = value as unknown as ArrayBufferView;
    return new Uint8Array(buffer, byteOffset, byteLength);
  }
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  throw new TypeError(`expected a string, Uint8Array or ArrayBuffer, not ${typeof value}`);
}

/** For bytes from the host, which a handler's own `instanceof` must know too. */
export function orNull(value: Uint8Array | null | undefined): Uint8Array | null {
  return value ? toBytes(value) : null;
}

/** The bindings trap on anything else in an output, which would lose the stack trace. */
export function toName(name: string): string {
  if (typeof name !== "string") throw new TypeError(`expected a string, not ${typeof name}`);
  return name;
}

export function readText(bytes: Uint8Array, what: string): string {
  try {
    return decoder.decode(bytes);
  } catch {
    throw new Permanent(`${what} is not UTF-8`);
  }
}

export function readJson<T>(bytes: Uint8Array, what: string): T {
  const text = readText(bytes, what);
  try {
    return JSON.parse(text) as T;
  } catch (error) {
    throw new Permanent(`${what} is not the expected JSON: ${(error as Error).message}`);
  }
}

export function writeJson(value: unknown): Uint8Array {
  const text = JSON.stringify(value) as string | undefined;
  if (text === undefined) throw new TypeError(`${typeof value} cannot be written as JSON`);
  return encoder.encode(text);
}

/** Rounded up, since a delay is the shortest wait allowed. One in the past is no wait. */
export function wholeMs(delayMs: number): bigint {
  return BigInt(Math.min(Math.max(Math.ceil(delayMs), 0), Number.MAX_SAFE_INTEGER));
}
