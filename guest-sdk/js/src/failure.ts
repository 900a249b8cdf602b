// How a call fails, which decides between a retry and a dead letter.

/** A failure that the handler expected. Its reason carries no stack trace. */
export abstract class Failure extends Error {}

/** Dead-lettered at once. */
export class Permanent extends Failure {
  override name = "Permanent";
}

/** Retried in place, no sooner than `afterMs`, while the session's later messages wait. */
export class Transient extends Failure {
  override name = "Transient";
  readonly afterMs: number | undefined;

  constructor(reason: string, options: ErrorOptions & { afterMs?: number | undefined } = {}) {
    super(reason, options);
    this.afterMs = options.afterMs;
  }
}
