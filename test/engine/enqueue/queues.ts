import { defineJob } from "../../../src/index.js";
import { openWarden } from "../wardens.js";

/** A warden whose job "work" is in the queue "heavy", which has these limits. Other jobs go in `config.jobs`. */
export function openQueue(database, limits, { jobs = [], run = (_input, _ctx) => {}, ...config } = {}) {
  const work = defineJob({ name: "work", queue: "heavy", retry: { backoff: [0] }, run });
  return openWarden(database, { jobs: [work, ...jobs], queues: { heavy: limits }, ...config });
}

export async function waitingJobs(database) {
  return Number((await database.query("select count(*) as n from jobwarden.jobs where worker is null"))[0].n);
}

export function numbers(count) {
  return Array.from({ length: count }, (_, index) => index);
}

export function refusal(promise) {
  return promise.then(
    () => null,
    (error) => error,
  );
}
