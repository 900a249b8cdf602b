// The host's interfaces, as the compiler binds ../../wit/plugin.wit. Only the SDK imports them.

declare module "wasmill:plugin/types@0.1.0" {
  export interface Header {
    name: string;
    value: Uint8Array | null | undefined;
  }
  export type Field = { tag: "keep" } | { tag: "null" } | { tag: "bytes"; val: Uint8Array };
  export interface Output {
    value: Field;
    key: Field;
    headers: Header[] | undefined;
    timestampMs: bigint | undefined;
    route: string | undefined;
  }
  export type Failure =
    | { tag: "transient"; val: { reason: string; afterMs: bigint | undefined } }
    | { tag: "permanent"; val: string };
}

declare module "wasmill:plugin/message@0.1.0" {
  import type { Header } from "wasmill:plugin/types@0.1.0";
  export function id(): string;
  export function session(): Uint8Array | undefined;
  export function key(): Uint8Array | undefined;
  export function headers(): Header[];
  export function timestampMs(): bigint;
  export function attempt(): number;
  export function origin(): { topic: string; partition: number; offset: bigint } | undefined;
}

declare module "wasmill:plugin/state@0.1.0" {
  export function get(name: string): Uint8Array | undefined;
  export function set(name: string, value: Uint8Array): void;
  function remove(name: string): void;
  export { remove as delete };
  export function names(): string[];
}

declare module "wasmill:plugin/timers@0.1.0" {
  export function set(name: string, delayMs: bigint, value: Uint8Array): void;
  export function cancel(name: string): void;
}

declare module "wasmill:plugin/http@0.1.0" {
  export interface Parts {
    headers: [string, string][];
    body: Uint8Array;
  }
  /** Throws an error whose `payload` is a `Failure`. */
  export function send(request: Parts & { method: string; url: string }): Parts & { status: number };
}

declare module "wasmill:plugin/cache@0.1.0" {
  export function get(name: string): Uint8Array | undefined;
  export function set(name: string, value: Uint8Array): void;
}

declare module "wasmill:plugin/log@0.1.0" {
  export function write(level: "debug" | "info" | "warn" | "error", text: string): void;
}
