import { mkdir, writeFile } from "node:fs/promises";
import { assertOk, defineJob, type JobContext } from "jobwarden";
import { z } from "zod";

const SHOP_URL = process.env.SHOP_URL ?? "http://127.0.0.1:4014";
const DAY_MS = 86_400_000;

const ordersPage = z.object({ pages: z.int(), orders: z.array(z.object({ cents: z.int() })) });
const tally = z.object({ page: z.int(), orders: z.int(), cents: z.int() });

export const salesReport = defineJob({
  name: "sales-report",
  // Seconds, for the example's sake. The default allows five minutes without progress.
  timeouts: { progress: "2s" },
  onStuck: "retry",
  retry: { backoff: ["500ms", "2s", "1m", "5m"] },
  feature: "Sales report",
  owner: "Finance",
  async run(_input, ctx) {
    // From the tick and not the clock: a run that catches up on Monday night still reports on Sunday.
    const dueAt = new Date(ctx.tick?.at ?? Date.now());
    const day = new Date(dueAt.getTime() - DAY_MS).toISOString().slice(0, 10);

    const totals = await ctx.step("Add up orders", () => addUpOrders(day, ctx));
    await ctx.step("Write report", async () => {
      await mkdir("reports", { recursive: true });
      await writeFile(`reports/${day}.json`, `${JSON.stringify({ day, ...totals }, null, 2)}\n`);
    });
  },
});

async function addUpOrders(day: string, ctx: JobContext) {
  // The sums are saved together with the page, so a retry counts no order twice.
  let { page, orders, cents } = tally.parse(ctx.checkpoint ?? { page: 0, orders: 0, cents: 0 });
  for (;;) {
    const response = await fetch(`${SHOP_URL}/orders?day=${day}&page=${++page}`, { signal: ctx.signal });
    const answer = ordersPage.parse(await assertOk(response).json());
    orders += answer.orders.length;
    for (const order of answer.orders) cents += order.cents;
    if (page >= answer.pages) return { orders, cents };
    ctx.progress({ done: page, total: answer.pages, checkpoint: { page, orders, cents } });
  }
}
