export const CONFIG_PATH = "jobwarden.config.ts";
export const JOB_PATH = "jobs/deliver-webhook.ts";

/** Node's rules want the job imported as ".js", which a bundler such as that of Next.js does not find. */
export function starterConfig(forBundler: boolean): string {
  return `import { defineConfig, webhook } from "jobwarden";
import { deliverWebhook } from "./jobs/deliver-webhook${forBundler ? "" : ".js"}";

const url = process.env.ALERT_URL;

export default defineConfig({
  // The database is JOBWARDEN_DATABASE_URL (postgres://… or sqlite:PATH), or else ./jobwarden.db.
  jobs: [deliverWebhook],

  // Set ALERT_URL to hear of failures: in production no worker starts without a channel.
  // There are also slack, discord, email and pagerDuty.
  alerts: { channels: url ? { team: webhook({ url }) } : {} },
});
`;
}

/** Without zod the job has types but no schema, so that it loads with nothing else installed. */
export function starterJob(withZod: boolean): string {
  const schema = withZod
    ? "input: z.object({ url: z.url({ protocol: /^https?$/ }), body: z.json() }),"
    : "// To refuse a wrong input at enqueue, install zod and add: input: z.object({ url: z.url(), body: z.json() }),";
  return `import { assertOk, defineJob } from "jobwarden";
${withZod ? 'import { z } from "zod";\n' : ""}
export const deliverWebhook = defineJob${withZod ? "" : "<{ url: string; body: unknown }>"}({
  name: "deliver-webhook",
  ${schema}
  // Who is affected. Refs can be searched and are shown in alerts, so they hold no secret.
  refs: ({ url }) => ({ host: new URL(url).host }),
  firstAction: "Check that the receiver is up and accepts the webhook, then requeue the dead letters.",
  async run({ url, body }, ctx) {
    const response = await fetch(url, {
      method: "POST",
      // The key is the same on every attempt, so the receiver can drop a repeat.
      headers: { "content-type": "application/json", "idempotency-key": ctx.idempotencyKey },
      body: JSON.stringify(body),
      // After a 301 or 302, fetch would repeat the call as a GET with no body, and that would pass for a delivery.
      redirect: "manual",
      signal: AbortSignal.any([ctx.signal, AbortSignal.timeout(30_000)]),
    });
    // A timeout, a 429 or a 5xx is retried. A 400, 401 or 404 makes a dead letter at once.
    assertOk(response);
    // An answer that nobody reads would hold on to its connection.
    await response.body?.cancel();
  },
});
`;
}
