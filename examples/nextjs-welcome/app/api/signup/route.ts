import { fromPrisma } from "jobwarden/adapters";
import { after } from "next/server";
import { z } from "zod";
import { sendWelcome } from "@/jobs/send-welcome";
import { prisma } from "@/lib/prisma";
import { warden } from "@/lib/warden";

export const maxDuration = 60;

const signup = z.object({ email: z.email(), name: z.string() });

export async function POST(request: Request) {
  const { data } = signup.safeParse(await request.json().catch(() => null));
  if (!data) return Response.json({ error: "Send an email and a name as JSON." }, { status: 400 });

  // The job exists only if the account does.
  const { id } = await prisma.$transaction(async (tx) => {
    const account = await tx.account.create({ data });
    await warden.enqueue(sendWelcome, { accountId: account.id }, { tx: fromPrisma(tx) });
    return account;
  });
  if (!process.env.HAS_WORKER) after(() => warden.runSoon({ timeLimit: "50s" }));
  return Response.json({ id }, { status: 201 });
}
