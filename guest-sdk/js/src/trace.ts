// Stack traces that name the project's files and lines, not the bundle's.

/** The build adds it to the bundle. Each of the comma-separated `lines` is `FILE_INDEX:LINE`. */
declare function wasmillSourceLines(): { files: string[]; lines: string };

/** About as many as a dead letter has room for. */
const FRAMES = 20;
/** A chain of causes may be a loop. */
const CAUSES = 5;

let lines: string[] | undefined;

/** The error, then its cause, and so on. */
export function causes(error: unknown): unknown[] {
  const chain = [error];
  while (error instanceof Error && error.cause !== undefined && chain.length < CAUSES) {
    error = error.cause;
    chain.push(error);
  }
  return chain;
}

export function trace(error: unknown): string {
  return causes(error).map(describe).join("\ncaused by ");
}

function describe(error: unknown): string {
  if (!(error instanceof Error)) return `uncaught ${show(error)}`;
  const frames = (error.stack ?? "").split("\n", FRAMES).flatMap(locate);
  return [String(error), ...frames].join("\n    at ");
}

/** Frames of the bindings, and of the SDK's entry, are left out. */
function locate(frame: string): string[] {
  const [, name, bundleLine] = /^(?:async\*)?(.*)@.*bundle\.js:(\d+):\d+$/.exec(frame) ?? [];
  const table = wasmillSourceLines();
  lines ??= table.lines.split(",");
  const [index, line] = lines[Number(bundleLine) - 1]?.split(":") ?? [];
  const file = line && table.files[Number(index)];
  return file && !file.endsWith("js/src/export.ts") ? [`${name || "?"} (${file}:${line})`] : [];
}

export function show(value: unknown): string {
  if (value instanceof Error) return trace(value);
  try {
    return typeof value === "object" ? JSON.stringify(value) : String(value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}
