import { setTimeout as sleep } from "node:timers/promises";
import { record, warden } from "./app.js";

/** Each job is enqueued once, and whatever the call says of it is recorded. */
async function enqueue(name, numbers) {
  const inputs = numbers.map((n) => ({ n }));
  // Keyed jobs take the way through a transaction, and the others that of one statement.
  const options = numbers[0] % 3 === 0 ? { key: ({ n }) => `job-${n}` } : {};
  // Half of the events come before their jobs, and the others about as those begin to wait.
  if (name === "waiter") for (const n of numbers) void emit(n, n % 2 === 0 ? 0 : Math.random() * 60);
  if (name === "ordered") record("asked", { numbers });
  let answers;
  try {
    answers = await warden.enqueueMany(name, inputs, options);
  } catch (error) {
    const kind = error.name === "EnqueueUnknownError" ? "unanswered" : "refused";
    for (const n of numbers) record(kind, { n, error: `${error.name}: ${error.message}` });
    return;
  }
  for (const [index, { id }] of answers.entries()) record("acknowledged", { n: numbers[index], job: id });
  if (name === "recalled") await recall(answers.map(({ id }) => id));
  if (name === "restarted") await Promise.all(answers.map(({ id }) => restart(id)));
}

async function emit(n, afterMs) {
  await sleep(afterMs);
  await warden.emit(`event ${n}`, n).then(
    () => record("emitted", { n }),
    (error) => record("maybe-emitted", { n, error: error.message }),
  );
}

async function restart(job) {
  await sleep(850);
  await warden.jobs.restart(job).catch((error) => record("maybe-restarted", { job, error: error.message }));
}

async function recall(ids) {
  try {
    for (const job of (await warden.jobs.cancel({ ids })).ids) record("cancelled", { job });
  } catch (error) {
    for (const job of ids) record("maybe-cancelled", { job, error: error.message });
  }
}

process.on("message", (orders) => {
  for (const { name, numbers } of orders) void enqueue(name, numbers);
});
process.send("ready");
