import { defineJob } from "jobwarden";
import { z } from "zod";
import { sendMail } from "../mail.js";

const account = z.object({ accountId: z.string(), email: z.email(), name: z.string() });

export const sendWelcome = defineJob({
  name: "send-welcome",
  input: account,
  // Somebody is waiting for this one, so the first retry comes after a second.
  retry: "user-facing",
  env: ["MAIL_API_KEY"],
  refs: ({ accountId }) => ({ account: accountId }),
  feature: "Onboarding",
  owner: "Growth",
  firstAction: "Check MAIL_API_KEY and the provider's status page, then requeue the dead letters.",
  async run(input, ctx) {
    const mail = { to: input.email, subject: `Welcome, ${input.name}`, text: "Your account is ready." };
    await ctx.step("Send welcome", (step) => sendMail(mail, step));
    // A retry does not enqueue this a second time.
    await ctx.enqueue(sendTips, input, { delay: "3d" });
  },
});

export const sendTips = defineJob({
  name: "send-tips",
  input: account,
  retry: "external-api",
  env: ["MAIL_API_KEY"],
  feature: "Onboarding",
  owner: "Growth",
  run: ({ email }, ctx) => sendMail({ to: email, subject: "Three tips", text: "Start by inviting your team." }, ctx),
});
