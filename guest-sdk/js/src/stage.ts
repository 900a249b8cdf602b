// What a plugin exports.

import type { Message, Timer } from "./message.ts";
import type { Output } from "./output.ts";

/** One output, several for a fan-out, or nothing to filter the message out. */
export type Outputs = Output | Iterable<Output> | null | undefined | void;

export interface Stage<Settings> {
  /**
   * Runs once per instance, with the stage's `settings` table. What it returns is given to the
   * handlers, and if it throws, the stage does not start. A stage without it refuses any settings.
   */
  init?(settings: Record<string, unknown>): Settings | Promise<Settings>;
  handle(message: Message, settings: Settings): Outputs | Promise<Outputs>;
  onTimer?(timer: Timer, settings: Settings): Outputs | Promise<Outputs>;
}

/** Gives the handlers their types: `export default stage({ handle(message) { ... } })`. */
export function stage<Settings = undefined>(handlers: Stage<Settings>): Stage<Settings> {
  return handlers;
}
