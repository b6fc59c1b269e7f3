import { UsageError } from "../../base/errors.js";

/** Starts the name of every job, queue and schedule of a drill, and so the subject of its incident. */
export const drillPrefix = "jobwarden-drill";

export const isDrill = (subject: string) => subject.startsWith(drillPrefix);

/** Alerts about such a name would be marked as drills, and nobody would act on them. */
export function unlessDrill(name: string, what: string): string {
  if (!isDrill(name)) return name;
  throw new UsageError(`${what} starts with "${drillPrefix}", which is kept for drills. Choose another name.`);
}
