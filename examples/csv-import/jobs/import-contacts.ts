import { assertOk, defineJob } from "jobwarden";
import { z } from "zod";
import { contact, readContacts } from "../read-contacts.js";

const CRM_URL = process.env.CRM_URL ?? "http://127.0.0.1:4012";

export const importFile = defineJob({
  name: "import-file",
  input: z.object({ file: z.string(), delimiter: z.enum([",", ";", "\t"]).default(",") }),
  // The chunks and the report inherit these, so `jobwarden why file=contacts.csv` covers the whole import.
  refs: ({ file }) => ({ file }),
  feature: "Contact import",
  async run({ file, delimiter }, ctx) {
    await ctx.step("Check file", async () => {
      let done = 0;
      for await (const _ of readContacts(file, delimiter)) ctx.progress({ done: ++done });
    });
    // After a crash this passes over the chunks that are stored already.
    await ctx.enqueueBatch(importChunk, readContacts(file, delimiter), {
      chunkSize: 500,
      followUp: { job: reportImport, input: { file } },
    });
  },
});

export const importChunk = defineJob({
  name: "import-chunk",
  input: z.array(contact),
  // A queue of their own keeps a large import from holding up other jobs.
  queue: "imports",
  // One at a time across all workers, to spare the CRM.
  concurrency: 1,
  retry: { backoff: { initial: "500ms", factor: 4 } },
  feature: "Contact import",
  async run(contacts, ctx) {
    const response = await fetch(`${CRM_URL}/contacts`, {
      method: "PUT",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(contacts),
      // After a redirect, fetch can repeat the call as a GET with no body, which would pass for a success.
      redirect: "manual",
      signal: ctx.signal,
    });
    assertOk(response);
    await response.body?.cancel();
  },
});

export const reportImport = defineJob({
  name: "report-import",
  input: z.object({ file: z.string() }),
  feature: "Contact import",
  run({ file }, { batch, log }) {
    log.info(`${file}: ${batch?.items.succeeded} contacts imported, ${batch?.items.failed} failed.`);
  },
});
