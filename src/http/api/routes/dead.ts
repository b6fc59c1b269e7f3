import { z } from "zod";
import { parseDuration } from "../../../base/duration.js";
import { errorClasses } from "../../../engine/job/job-error.js";
import type { JobView } from "../../../engine/job/job-view.js";
import { anyJson, duration, flag, reason, ref, refs, refsOf, text } from "../fields.js";
import { pageFields, pageOf } from "../paging.js";
import type { Routes } from "../route.js";
import { answerFields, rewindFields } from "./jobs.js";

/** Proxies commonly give up after 30 s. The caller goes on with another request, which any server can answer. */
const LONGEST_CANARY_WAIT_MS = 20_000;

const filterFields = {
  name: text("The job's name."),
  class: z.enum(errorClasses).describe("The class of the last error.").optional(),
  cause: text("A group's cause."),
  incident: text("An incident's id."),
};

const changeFields = {
  ...filterFields,
  ids: z.array(z.string()).describe("Job ids.").optional(),
  refs: refs("Jobs that have all of these refs."),
  all: flag("Every dead letter, unless other fields narrow it down."),
  dryRun: flag("Reports what would happen, and changes nothing."),
  reason,
};

const byDeath = ({ id, endedAt }: JobView) => `${id} ${endedAt}`;

function deathAt(place: string): Pick<JobView, "id" | "endedAt"> {
  const [id = "", endedAt = ""] = place.split(" ");
  return { id, endedAt };
}

export const deadRoutes: Routes<"dead"> = {
  "GET /api/dead": {
    summary: "Dead letters; the latest to die comes first",
    query: { ...filterFields, ref, ...pageFields },
    answer: ({ warden, query: { ref, cursor, limit, ...filter } }) =>
      pageOf("dead", { cursor, limit }, byDeath, ({ after, limit }) =>
        warden.dead.list({ ...filter, refs: refsOf(ref), after: after ? deathAt(after) : undefined, limit }),
      ),
  },
  "GET /api/dead/groups": {
    summary: "Dead letters by job name and cause, the largest group first",
    query: { ...filterFields, ref },
    shared: true,
    answer: async ({ warden, query: { ref, ...filter } }) => ({
      items: await warden.dead.groups({ ...filter, refs: refsOf(ref) }),
    }),
  },
  "POST /api/dead/requeue": {
    summary: "Make dead letters due now",
    body: {
      ...changeFields,
      ...rewindFields,
      canary: z
        .union([z.int(), z.array(z.string())], "expected a count, or the ids of an earlier answer's canaries")
        .describe("How many to try first. After `timed-out`, that answer's `canary.ids`, to go on waiting for them.")
        .optional(),
      canaryTimeout: duration("How long this request waits for the canaries: 20 s, or less."),
      input: anyJson("A corrected input, for a selection of exactly one dead letter."),
      keepSteps: flag("With input: the finished steps and the checkpoint still hold."),
      ...answerFields,
    },
    answer({ warden, body }) {
      if (body.canary === undefined) return warden.dead.requeue(body);
      const askedMs = parseDuration(body.canaryTimeout ?? LONGEST_CANARY_WAIT_MS, "canaryTimeout");
      return warden.dead.requeue({ ...body, canaryTimeout: Math.min(askedMs, LONGEST_CANARY_WAIT_MS) });
    },
  },
  "POST /api/dead/dismiss": {
    summary: "Close dead letters for good",
    body: changeFields,
    answer: ({ warden, body }) => warden.dead.dismiss(body),
  },
};
