import { z } from "zod";
import type { SwitchTarget } from "../../../admin/api.js";
import type { Scope } from "../../api-types.js";
import { Refusal } from "../../refusal.js";
import { duration, reason, text } from "../fields.js";
import type { Routes } from "../route.js";

const switchFields = {
  queue: text("A queue's name."),
  job: text("A job type's name."),
  all: z.literal(true).describe("Every job.").optional(),
  reason,
};

function split<Body extends Scope>({ queue, job, all, ...options }: Body) {
  if ([queue, job, all].filter((part) => part !== undefined).length !== 1) {
    throw new Refusal("bad-request", 'The body must have exactly one of "queue", "job" and "all".');
  }
  return [{ queue, job, all } as SwitchTarget, options] as const;
}

export const limitRoutes: Routes<"limits"> = {
  "GET /api/limits": {
    summary: "The limits on everything, on each queue and on each job type",
    shared: true,
    answer: async ({ warden }) => ({ items: await warden.limits.list() }),
  },
  "POST /api/limits/pause": {
    summary: "Start no more jobs of a queue, of a job type, or at all",
    body: { ...switchFields, for: duration("The pause lapses after this long.") },
    answer: ({ warden, body }) => warden.pause(...split(body)),
  },
  "POST /api/limits/resume": {
    summary: "Lift a pause",
    body: switchFields,
    answer: ({ warden, body }) => warden.resume(...split(body)),
  },
  "POST /api/limits/set": {
    summary: "Set how many jobs run at once, in place of the configured cap",
    body: { ...switchFields, cap: z.int() },
    answer({ warden, body }) {
      const [target, { cap, ...attribution }] = split(body);
      return warden.limit(target, cap, attribution);
    },
  },
  "POST /api/limits/reset": {
    summary: "Go back to the configured cap",
    body: switchFields,
    answer: ({ warden, body }) => warden.limits.reset(...split(body)),
  },
};
