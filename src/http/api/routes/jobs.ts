import { z } from "zod";
import type { SkippedJob } from "../../../admin/api.js";
import { jobStates } from "../../../engine/job/job-view.js";
import { Refusal } from "../../refusal.js";
import { anyJson, duration, flag, reason, ref, refs, refsOf, text, time } from "../fields.js";
import { byId, pageFields, pageOf } from "../paging.js";
import { type Call, found, type Routes } from "../route.js";

const MAX_INPUTS = 10_000;

const enqueueFields = {
  name: z.string().describe("The job's name."),
  keepKeyFor: duration("Keeps the key taken for this long after the job has succeeded."),
  onDuplicate: z.enum(["keep", "replace"]).describe("With replace, the newest input for a key wins.").optional(),
  delay: duration("How long the job waits before it is due."),
  runAt: time("When the job is due."),
  priority: z.int().describe("Higher runs first.").optional(),
  refs: refs("Who or what the job is about."),
};

export const rewindFields = {
  fromStart: flag("Runs the finished steps again."),
  fromStep: text("Runs this step again, and those after it."),
};

export const answerFields = {
  markDone: flag("Answers a review: the step in doubt took effect. With no such step, closes the job as succeeded."),
  runAgain: flag("Answers a review: what was in doubt had no effect, so it runs again."),
};

const jobOf = async ({ warden, subject }: Call<unknown, unknown>) =>
  found(
    await warden.getJob(subject, { masked: true }),
    "job",
    "Check the id; finished jobs are pruned after their retention.",
  );

function leftAlone({ reason, message }: Omit<SkippedJob, "id">): Refusal {
  return reason === "not-found" ? new Refusal("not-found", message) : new Refusal("conflict", message, { reason });
}

export const jobRoutes: Routes<"jobs"> = {
  "GET /api/jobs": {
    summary: "Search jobs; the latest to be enqueued comes first",
    query: { name: text("The job's name."), state: z.enum(jobStates).optional(), ref, ...pageFields },
    answer: ({ warden, query: { name, state, ref, ...page } }) =>
      pageOf("jobs", page, byId, (range) => warden.jobs.list({ name, state, refs: refsOf(ref), ...range })),
  },
  "POST /api/jobs": {
    summary: "Enqueue a job",
    right: "enqueue",
    body: { ...enqueueFields, input: anyJson("The job's input."), key: text("Makes it unique among unfinished jobs.") },
    created: ({ created }) => created,
    answer: ({ warden, body: { name, input, ...options } }) => warden.enqueue(name, input, options),
  },
  "POST /api/jobs/bulk": {
    summary: "Enqueue many jobs of one name, all or none",
    right: "enqueue",
    body: {
      ...enqueueFields,
      inputs: z.array(z.unknown()).max(MAX_INPUTS).describe("One for each job."),
      keys: z.array(z.string().nullable()).describe("A unique key or null for each input.").optional(),
    },
    maxBodyBytes: 16 * 1024 * 1024,
    created: ({ items }) => items.some(({ created }) => created),
    async answer({ warden, body: { name, inputs, keys, ...options } }) {
      if (keys && keys.length !== inputs.length) {
        throw new Refusal("bad-request", "There must be as many keys as inputs. Give null for a job without a key.");
      }
      // The key function is called once for each input, in order.
      const remaining = keys?.values();
      const key = remaining && (() => remaining.next().value ?? undefined);
      return { items: await warden.enqueueMany(name, inputs, { ...options, key }) };
    },
  },
  "GET /api/jobs/:id": { summary: "A job, with its attempts, steps and audit entries", answer: jobOf },
  "GET /api/jobs/:id/why": {
    summary: "Why a job is not done, and what to do",
    shared: true,
    answer: async (call) => await call.warden.why((await jobOf(call)).id),
  },
  "POST /api/jobs/:id/restart": {
    summary: "Make a running, waiting or dead job due now",
    body: {
      ...rewindFields,
      ...answerFields,
      result: anyJson("With markDone: what the step returned."),
      step: text("The step that gets the result, if several lack one."),
      reason,
    },
    async answer(call) {
      const result = await call.warden.jobs.restart((await jobOf(call)).id, call.body);
      if (result.reason !== null) throw leftAlone({ reason: result.reason, message: result.message });
      return result;
    },
  },
  "POST /api/jobs/:id/cancel": {
    summary: "Cancel a queued or running job",
    body: { reason },
    async answer(call) {
      const result = await call.warden.jobs.cancel((await jobOf(call)).id, call.body);
      const [skipped] = result.skipped;
      if (skipped) throw leftAlone(skipped);
      return result;
    },
  },
};
