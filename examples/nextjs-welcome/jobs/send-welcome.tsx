import { render } from "@react-email/components";
import { assertOk, defineJob } from "jobwarden";
import { z } from "zod";
import { Welcome } from "@/emails/welcome";
import { prisma } from "@/lib/prisma";

export const sendWelcome = defineJob({
  name: "send-welcome",
  input: z.object({ accountId: z.string() }),
  retry: "user-facing",
  env: ["MAIL_URL"],
  refs: ({ accountId }) => ({ account: accountId }),
  owner: "Growth",
  async run({ accountId }, { idempotencyKey, signal }) {
    const { email, name } = await prisma.account.findUniqueOrThrow({ where: { id: accountId } });
    const response = await fetch(process.env.MAIL_URL ?? "", {
      method: "POST",
      // The key is the same on every attempt, so the provider drops a repeat of a mail that did go out.
      headers: { "content-type": "application/json", "idempotency-key": idempotencyKey },
      body: JSON.stringify({ to: email, subject: "Welcome", html: await render(<Welcome name={name} />) }),
      redirect: "manual",
      signal,
    });
    assertOk(response);
    await response.body?.cancel();
  },
});
