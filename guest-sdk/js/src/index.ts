// Write wasmill stages in JavaScript or TypeScript. A plugin's default export is a `stage({...})`.

export * as cache from "./cache.ts";
export { Failure, Permanent, Transient } from "./failure.ts";
export * as http from "./http.ts";
export * as log from "./log.ts";
export type { Header, Message, Origin, Timer } from "./message.ts";
export { Output, type Changes } from "./output.ts";
export { stage, type Outputs, type Stage } from "./stage.ts";
export * as state from "./state.ts";
export * as timers from "./timers.ts";
export type { Bytes } from "./values.ts";
