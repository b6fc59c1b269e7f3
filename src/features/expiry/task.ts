import type { Database } from "../../db/store.js";
import { holds } from "../../db/work.js";
import type { Task } from "../../engine/task.js";
import { anyPastItsTime, expireJobs, PAGE_JOBS } from "./queries.js";

export function expiryTask(db: Database): Task {
  return {
    stage: "feed",
    name: "make dead letters of expired jobs",
    precondition: anyPastItsTime,
    async runOnce() {
      const any = await db.read(() => holds(anyPastItsTime), { alone: "expired jobs" });
      return any && (await db.write(expireJobs)) === PAGE_JOBS ? 0 : Number.POSITIVE_INFINITY;
    },
  };
}
