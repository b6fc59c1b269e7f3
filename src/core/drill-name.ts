/** Starts the name of every job, queue and schedule of a drill, and so the subject of its incident. */
export const drillPrefix = "jobwarden-drill";

export const isDrill = (subject: string) => subject.startsWith(drillPrefix);
