import { once } from "node:events";
import type { Handler } from "../../engine/job/job.js";
import type { JobDefinition } from "../../engine/job/job-definition.js";
import { drillPolicy, runnableDrill } from "./drill.js";

const handlers = {
  async auth(_input, ctx) {
    await ctx.step("Prepare", () => {});
    await ctx.step("Sign in", () => {
      // Shaped like an HTTP client's error, so that the real rules have to find it permanent.
      throw Object.assign(new Error("HTTP 401 from a pretend service"), { status: 401 });
    });
  },
  async hang(_input, ctx) {
    await ctx.step("Prepare", () => {});
    await ctx.step("Wait for an answer", async ({ signal }) => {
      if (!signal.aborted) await once(signal, "abort");
      signal.throwIfAborted();
    });
  },
  // Its first attempt is lost with the fake worker that claims it, and a real worker gets only the retry.
  crash() {},
} satisfies Record<string, Handler<unknown>>;

/** The built-in job of a drill. Every worker has them all, and needs to be told only the name. */
export function drillJob(name: string): JobDefinition | undefined {
  const kind = runnableDrill(name);
  return kind && { policy: drillPolicy(name), run: handlers[kind] };
}
