import { saveProfile, startProfile } from "./profile.js";

/** The columns that `startClock` fills, as a scenario's `extras`. */
export const costs = {
  jobs: "jobs",
  transactions: "write transactions/job",
  walBytes: "WAL bytes/job",
  ownCpu: "Node CPU, µs/job",
  serverCpu: "server CPU, µs/job",
};

/** Gives a function that stops the clock, and turns the number of jobs into their rate and what each one cost. */
export async function startClock(database) {
  await startProfile();
  const before = await database.counters();
  const cpuBefore = process.cpuUsage();
  const startedAt = performance.now();
  return async (jobs) => {
    const seconds = (performance.now() - startedAt) / 1000;
    const { user, system } = process.cpuUsage(cpuBefore);
    const after = Object.entries(await database.counters()).filter(([, value]) => value !== undefined);
    await saveProfile();
    const perJob = Object.fromEntries(after.map(([key, value]) => [key, (value - before[key]) / jobs]));
    return { figure: jobs / seconds, jobs, ownCpu: (user + system) / jobs, ...perJob };
  };
}

/** Milliseconds on a clock that all processes of the machine share. */
export function sharedNow() {
  return Number(process.hrtime.bigint()) / 1e6;
}
