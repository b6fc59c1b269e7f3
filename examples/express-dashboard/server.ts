import { once } from "node:events";
import type { AddressInfo } from "node:net";
import express from "express";
import { createWarden } from "jobwarden";
import { createHandler, toNodeHandler } from "jobwarden/http";
import { makeInvoice } from "./jobs/make-invoice.js";
import config from "./jobwarden.config.js";
import { login, sessions, userOf } from "./login.js";

const warden = createWarden(config);

const dashboard = createHandler(warden, {
  basePath: "/admin/jobs",
  authorize(request) {
    const user = userOf(request.headers.get("cookie"));
    if (!user) return new Response(null, { status: 302, headers: { location: "/login" } });
    return { name: user.email, role: user.isAdmin ? "operator" : "viewer" };
  },
});

const app = express();
// Ahead of any body parser, so that jobwarden reads its requests as they were sent.
app.use("/admin/jobs", toNodeHandler(dashboard));
app.use(login);

app.post("/accounts/:accountId/invoices", async (request, response) => {
  const { accountId } = request.params;
  // With the key, a second click gets the job that is still waiting or running.
  const { id } = await warden.enqueue(makeInvoice, { accountId }, { key: accountId });
  response.status(202).json({ jobId: id });
});

await warden.startWorker();
const server = app.listen(Number(process.env.PORT ?? 4015), "127.0.0.1");
await once(server, "listening");

const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
console.log(`Listening on ${url}`);
for (const [session, { email }] of sessions) console.log(`Log in as ${email}: ${url}/login/${session}`);

// The requests under way end first, since they may enqueue. Then running jobs get time to finish.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => server.close(() => warden.close()));
