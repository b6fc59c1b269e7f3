import { assertOk, defineJob } from "jobwarden";
import { z } from "zod";

export const deliverWebhook = defineJob({
  name: "deliver-webhook",
  input: z.object({
    url: z.url({ protocol: /^https?$/ }),
    body: z.looseObject({ id: z.string(), customer: z.string() }),
  }),
  // Real receivers need longer to come back: "external-api" keeps trying for a day.
  retry: { maxAttempts: 6, backoff: ["1s", "2s", "5s"] },
  refs: ({ body }) => ({ customer: body.customer, event: body.id }),
  feature: "Webhooks",
  owner: "Integrations",
  firstAction: "Ask the customer whether their endpoint has moved, then requeue or dismiss the dead letters.",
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
    assertOk(response);
    // An answer that nobody reads would hold on to its connection.
    await response.body?.cancel();
  },
});
