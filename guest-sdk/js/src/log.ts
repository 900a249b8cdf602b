// Writes to wasmill's log. So does `console`, all at the level info.

import { write } from "wasmill:plugin/log@0.1.0";

import { show } from "./trace.ts";

export function debug(...parts: unknown[]): void {
  write("debug", parts.map(show).join(" "));
}

export function info(...parts: unknown[]): void {
  write("info", parts.map(show).join(" "));
}

export function warn(...parts: unknown[]): void {
  write("warn", parts.map(show).join(" "));
}

/** This does not fail the call. */
export function error(...parts: unknown[]): void {
  write("error", parts.map(show).join(" "));
}
