// What the page reads of the server's JSON. engine/status.rs and admin/dead_letters.rs define it.

export interface Status {
  time_ms: number;
  problems: string[];
  pipelines: Pipeline[];
  breakers: Record<string, string | null>;
  bounds_s: number[];
}

export interface Pipeline {
  name: string;
  input: string;
  output: string | null;
  totals: Record<"read" | "committed" | "written" | "dead_letters" | "redriven", number>;
  in_flight: number;
  oldest_unfinished_ms: number;
  partitions: { partition: number; lag: number | null; is_paused: boolean }[];
  stages: Stage[];
  sessions: Session[];
}

export interface Stage {
  name: string;
  calls: Record<"success" | "transient" | "permanent" | "crash", number>;
  dead_letters: number;
  latency: { counts: number[] };
  upstreams: string[];
  routes: Record<string, string>;
  canary: { percent: number; is_withdrawn: boolean } | null;
}

export interface Session {
  session: string | null;
  partition: number;
  stage: string | null;
  attempt: number;
  doing: string;
  waited_ms: number | null;
  last_error: string | null;
  next_retry_in_ms: number | null;
  queued: number;
}

export interface DeadLetters {
  count: number;
  letters: {
    id: string;
    time_ms: number;
    stage: string;
    session: string | null;
    error: string;
    value: string | null;
  }[];
}

/** Gets the path's JSON, or posts `body` to it. */
export type Ask = <Answer>(path: string, body?: object) => Promise<Answer>;
