// Calls from the host to the plugin.

import type * as wit from "wasmill:plugin/types@0.1.0";

import { Failure, Permanent, Transient } from "./failure.ts";
import { Message, Timer } from "./message.ts";
import { Output } from "./output.ts";
import type { Outputs, Stage } from "./stage.ts";
import { causes, trace } from "./trace.ts";
import { wholeMs } from "./values.ts";

type Result<T, E> = { tag: "ok"; val: T } | { tag: "err"; val: E };
type Outcome = Result<wit.Output[], wit.Failure>;

interface Handler {
  init(settings: string): Promise<Result<undefined, string>>;
  handle(value: Uint8Array | undefined): Outcome | Promise<Outcome>;
  onTimer(name: string, value: Uint8Array): Outcome | Promise<Outcome>;
}

export function exported<Settings>(stage: Stage<Settings>): Handler {
  if (typeof stage?.handle !== "function") {
    throw new TypeError("the plugin must `export default stage({ handle(message) { ... } })`");
  }
  let settings: Settings;
  return {
    async init(json) {
      try {
        const table = JSON.parse(json) as Record<string, unknown>;
        const [name] = Object.keys(table);
        if (stage.init) {
          settings = await stage.init(table);
        } else if (name !== undefined) {
          throw new Permanent(`setting \`${name}\`: unknown, as the plugin has no init`);
        }
        return { tag: "ok", val: undefined };
      } catch (error) {
        return { tag: "err", val: reason(error) };
      }
    },
    handle(value) {
      try {
        return settle(stage.handle(new Message(value ?? null), settings));
      } catch (error) {
        return fail(error);
      }
    },
    onTimer(name, value) {
      try {
        if (stage.onTimer) return settle(stage.onTimer(new Timer(name, value), settings));
        throw new Permanent(`the timer "${name}" fired, but this plugin has no timer handler`);
      } catch (error) {
        return fail(error);
      }
    },
  };
}

/** A handler that does not wait is spared the cost of a promise. */
function settle(outputs: Outputs | Promise<Outputs>): Outcome | Promise<Outcome> {
  if (outputs instanceof Output) return { tag: "ok", val: [outputs.finish()] };
  if (outputs instanceof Promise) return outputs.then(settle).catch(fail);
  if (outputs === undefined || outputs === null) return { tag: "ok", val: [] };
  const several = typeof outputs === "object" && Symbol.iterator in outputs;
  return { tag: "ok", val: Array.from(several ? outputs : [outputs], finish) };
}

function finish(output: unknown): wit.Output {
  if (output instanceof Output) return output.finish();
  throw new Permanent(
    `the handler returned a plain ${typeof output}; ` +
      "wrap it in Output.json(value) or Output.bytes(value)",
  );
}

function fail(error: unknown): Outcome {
  if (!(error instanceof Transient) && (error instanceof Failure || !isNetworkFault(error))) {
    return { tag: "err", val: { tag: "permanent", val: reason(error) } };
  }
  const wait = error instanceof Transient ? error.afterMs : undefined;
  const afterMs = wait ? wholeMs(wait) : undefined;
  return { tag: "err", val: { tag: "transient", val: { reason: reason(error), afterMs } } };
}

/** How `fetch` reports one. Libraries wrap it in errors of their own. */
function isNetworkFault(error: unknown): boolean {
  return causes(error).some((cause) => cause instanceof Error && /NetworkError/.test(String(cause)));
}

function reason(error: unknown): string {
  return error instanceof Failure ? error.message : trace(error);
}
