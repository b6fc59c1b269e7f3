import { defineJob } from "jobwarden";
import { z } from "zod";
import { post } from "../post.js";

export const sendReceipt = defineJob({
  name: "send-receipt",
  input: z.object({ chargeId: z.string(), cents: z.int(), email: z.email() }),
  retry: "user-facing",
  feature: "Checkout",
  owner: "Billing",
  firstAction: "The customer has paid. Requeue once the mail service is back.",
  async run(receipt, ctx) {
    await ctx.step("Send receipt", (step) => post("/receipts", receipt, step), {
      onceKey: `receipt:${receipt.chargeId}`,
      timeout: "30s",
    });
  },
});
