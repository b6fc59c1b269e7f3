// With --profile, a process records from its start, or from the clock's, and writes one file.
import { writeFileSync } from "node:fs";

const prefix = process.env.BENCH_PROFILE;
let session;

/** Drops what was recorded so far. */
export async function startProfile() {
  if (!prefix) return;
  await session?.post("Profiler.stop");
  session?.disconnect();
  const { Session } = await import("node:inspector/promises");
  session = new Session();
  session.connect();
  await session.post("Profiler.enable");
  await session.post("Profiler.start");
}

export async function saveProfile(suffix = "") {
  if (!session) return;
  const { profile } = await session.post("Profiler.stop");
  session.disconnect();
  session = undefined;
  writeFileSync(`${prefix}${suffix}.cpuprofile`, JSON.stringify(profile));
}
