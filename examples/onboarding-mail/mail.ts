import { assertOk, type StepContext } from "jobwarden";

const MAIL_URL = process.env.MAIL_URL ?? "http://127.0.0.1:4011";

export interface Mail {
  to: string;
  subject: string;
  text: string;
}

export async function sendMail(mail: Mail, { idempotencyKey, signal }: StepContext): Promise<void> {
  const response = await fetch(`${MAIL_URL}/mails`, {
    method: "POST",
    headers: {
      authorization: `Bearer ${process.env.MAIL_API_KEY}`,
      "content-type": "application/json",
      // The same on every attempt, so the provider drops a repeat of a mail that did go out.
      "idempotency-key": idempotencyKey,
    },
    body: JSON.stringify(mail),
    // After a redirect, fetch can repeat the call as a GET with no body, which would pass for a success.
    redirect: "manual",
    signal: AbortSignal.any([signal, AbortSignal.timeout(30_000)]),
  });
  // The error carries the status, by which jobwarden retries a 502 and gives up on a 401.
  assertOk(response);
  await response.body?.cancel();
}
