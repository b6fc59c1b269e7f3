import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { assertOk, defineJob } from "../../index.js";

interface Work {
  account: string;
  /** How the service that the job calls answers: its first try alone, or with `always` every one. */
  answer?: number;
  always?: boolean;
  hangs?: boolean;
}

/** The sample's steady work: how many of each job come in a minute, and about how long one takes. */
export const STEADY = [
  { name: "send-receipt", queue: "mail", perMinute: 24, takesMs: 300 },
  { name: "send-welcome-mail", queue: "mail", perMinute: 4, takesMs: 400 },
  { name: "deliver-webhook", queue: "default", perMinute: 40, takesMs: 150 },
  { name: "resize-image", queue: "default", perMinute: 16, takesMs: 2_500 },
] as const;

const ROWS = 50_000;
const HANGS_AT = 12_430;

/** Each fault strikes a job once, so that a requeue or a restart from the dashboard mends it. */
export function defineSampleJobs() {
  const struck = new Set<string>();
  const strikes = (id: string) => !struck.has(id) && Boolean(struck.add(id));
  const refs = ({ account }: Work) => ({ account });

  const calling = ({ name, queue, takesMs }: (typeof STEADY)[number], step: string, about: object) =>
    defineJob<Work>({
      name,
      queue,
      refs,
      retry: { backoff: ["3s"] },
      ...about,
      async run({ answer, always }, ctx) {
        await ctx.step("Load the account", ({ signal }) => sleep(20, undefined, { signal }));
        await ctx.step(step, async ({ signal }) => {
          await sleep(takesMs * (0.5 + Math.random()), undefined, { signal });
          if (answer && (always || strikes(ctx.id))) assertOk(new Response(null, { status: answer }));
        });
      },
    });

  const [receipt, welcome, webhook, image] = STEADY;
  return [
    calling(receipt, "Send e-mail", { feature: "Billing", owner: "Support" }),
    calling(welcome, "Send e-mail", {
      feature: "Onboarding",
      owner: "Support",
      firstAction: "Check the mail provider's API key, then requeue the dead letters.",
    }),
    calling(webhook, "Post the event", {
      feature: "Integrations",
      owner: "Engineering",
      firstAction: "Ask the customer for the endpoint's new address. If it is gone for good, dismiss these.",
    }),
    calling(image, "Make thumbnails", { feature: "Uploads", concurrency: 4 }),
    defineJob<Work>({
      name: "export-report",
      queue: "reports",
      timeouts: { progress: "3s", hard: "24h" },
      refs,
      feature: "Reports",
      owner: "Support",
      firstAction: "Restart it once. If it hangs again, send the job id to Engineering.",
      async run({ hangs }, ctx) {
        const total = await ctx.step("Fetch rows", () => ROWS);
        await ctx.step("Export to PDF", async ({ signal }) => {
          for (let done = Number(ctx.checkpoint ?? 0); done < total; ) {
            if (hangs && done === HANGS_AT && strikes(ctx.id)) await once(signal, "abort");
            await sleep(100, undefined, { signal });
            done = Math.min(done + HANGS_AT / 5, total);
            ctx.progress({ done, total, checkpoint: done });
          }
        });
        await ctx.step("Send e-mail", () => {}, { atMostOnce: true });
      },
    }),
    defineJob({
      name: "count-stock",
      queue: "reports",
      feature: "Inventory",
      owner: "Operations",
      firstAction: "See what holds up the reports queue.",
      run: (_, { signal }) => sleep(500, undefined, { signal }),
    }),
    defineJob({ name: "purge-sessions", run: (_, { signal }) => sleep(200, undefined, { signal }) }),
  ];
}
