// Calls to the upstreams that the stage is granted. `http://NAME/path` addresses the one called
// NAME; the host supplies its real address and secrets.

import * as host from "wasmill:plugin/http@0.1.0";
import type * as wit from "wasmill:plugin/types@0.1.0";

import { type Failure, Permanent, Transient } from "./failure.ts";
import { type Bytes, readJson, readText, toBytes, writeJson } from "./values.ts";

/** Enough for an API's error message, and not a whole error page. */
const EXCERPT_BYTES = 400;

export interface Options {
  /** The upstream's configured headers win over these. */
  headers?: Record<string, string>;
  body?: Bytes;
  /** The body, written as JSON, with its content type. */
  json?: unknown;
  /** `false` returns a response of any status. */
  check?: boolean;
}

/** A response with its whole body. */
export class Response {
  readonly status: number;
  readonly headers: [name: string, value: string][];
  readonly body: Uint8Array;

  constructor(status: number, headers: [string, string][], body: Uint8Array) {
    this.status = status;
    this.headers = headers;
    this.body = toBytes(body);
  }

  /** Whether the status is 2xx. */
  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  /** The value of the first header called `name`, in any case. */
  header(name: string): string | null {
    return this.headers.find(([key]) => key.toLowerCase() === name.toLowerCase())?.[1] ?? null;
  }

  text(): string {
    return readText(this.body, "the response");
  }

  json<T = unknown>(): T {
    return readJson(this.body, "the response");
  }

  /**
   * Throws the failure that a status other than 2xx stands for.
   *
   * 408, 425, 429 and 5xx are transient, and wait for `Retry-After`. So is 401, since keys get
   * rotated, a 409 that has `Retry-After`, and any status in `retrying`. The rest are permanent.
   */
  check(retrying: readonly number[] = []): this {
    if (this.ok) return this;
    const { status } = this;
    const afterMs = this.retryAfterMs();
    const mayPass =
      [401, 408, 425, 429, ...retrying].includes(status) ||
      (status >= 500 && status < 600) ||
      (status === 409 && afterMs !== undefined);
    throw mayPass ? new Transient(this.summary(), { afterMs }) : new Permanent(this.summary());
  }

  /** The wait that `Retry-After` asks for, in seconds or as a date. */
  retryAfterMs(): number | undefined {
    const value = this.header("retry-after")?.trim() ?? "";
    if (/^\d{1,15}(\.\d*)?$/.test(value)) return Number(value) * 1000;
    const until = date(value);
    // By the server's own clock if it says, so that a difference between clocks does not count.
    const sent = date(this.header("date") ?? "") ?? Date.now();
    return until === undefined ? undefined : Math.max(until - sent, 0);
  }

  private summary(): string {
    const start = new TextDecoder().decode(this.body.subarray(0, EXCERPT_BYTES));
    // eslint-disable-next-line no-control-regex
    const excerpt = start.replace(/[\s\x00-\x1f\x7f-\x9f]+/g, " ").trim();
    const more = this.body.length > EXCERPT_BYTES ? "…" : "";
    return `HTTP ${this.status}${excerpt && ": "}${excerpt}${more}`;
  }
}

/**
 * Sends a request, and needs no `await`: other calls run while this one waits. A network fault is
 * transient, and a URL that is not granted permanent.
 */
export function request(method: string, url: string, options: Options = {}): Response {
  const { headers: given = {}, body = "", json, check = true, ...others } = options;
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) {
    throw new TypeError(`a request has no "${unknown}"; it has headers, body, json and check`);
  }
  const headers = new Map(json === undefined ? [] : [["content-type", "application/json"]]);
  for (const [name, value] of Object.entries(given)) headers.set(name.toLowerCase(), value);
  const bytes = json === undefined ? toBytes(body) : writeJson(json);

  let sent;
  try {
    sent = host.send({ method, url, headers: [...headers], body: bytes });
  } catch (error) {
    const { payload } = error as { payload?: wit.Failure };
    throw payload ? lift(payload) : error;
  }
  const response = new Response(sent.status, sent.headers, sent.body);
  return check ? response.check() : response;
}

export function get(url: string, options?: Options): Response {
  return request("GET", url, options);
}

export function post(url: string, options?: Options): Response {
  return request("POST", url, options);
}

/** Applies `Response.check` to what `fetch` gave, and leaves the body of a 2xx unread. */
export async function check(
  fetched: globalThis.Response | Promise<globalThis.Response>,
  retrying: readonly number[] = [],
): Promise<globalThis.Response> {
  const response = await fetched;
  if (!response.ok) {
    const body = new Uint8Array(await response.arrayBuffer());
    new Response(response.status, [...response.headers], body).check(retrying);
  }
  return response;
}

function lift({ tag, val }: wit.Failure): Failure {
  if (tag === "permanent") return new Permanent(val);
  return new Transient(val.reason, { afterMs: Number(val.afterMs ?? 0) });
}

function date(text: string): number | undefined {
  // `Date.parse` alone finds a date in almost anything.
  return (text.endsWith(" GMT") && Date.parse(text)) || undefined;
}
