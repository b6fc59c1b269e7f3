import type { JobContext } from "./job.js";

/** What a middleware knows of the attempt. In a call of `runMany`, `id` and `attempt` are those of its oldest job. */
export interface MiddlewareContext extends Pick<JobContext, "id" | "attempt" | "meta" | "log" | "signal"> {
  /** The name of the job type. */
  readonly name: string;
}

/**
 * Runs around a handler, and must await or return `next()`. That rejects if the handler has failed, and resolves once it has
 * ended in any other way or its job is suspended. A middleware can fail an attempt by throwing, and can never make it succeed.
 */
export type Middleware = (ctx: MiddlewareContext, next: () => Promise<void>) => unknown;
