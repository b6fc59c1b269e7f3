import { setTimeout as sleep } from "node:timers/promises";
import { record, warden } from "./app.js";

const TrueDate = Date;
let skewMs = 0;
globalThis.Date = new Proxy(TrueDate, {
  construct: (_, args) => (args.length > 0 ? new TrueDate(...args) : new TrueDate(TrueDate.now() + skewMs)),
  get: (_, key) => (key === "now" ? () => TrueDate.now() + skewMs : TrueDate[key]),
});
process.on("message", (message) => {
  ({ skewMs } = message);
});

let worker;
process.once("SIGTERM", async () => {
  await worker?.stop({ timeout: 300 });
  process.exit(0);
});

const { concurrency } = JSON.parse(process.argv[2]);
while (!worker) {
  try {
    worker = await warden.startWorker({ concurrency });
  } catch (error) {
    console.error(`The worker did not start: ${error.message}`);
    await sleep(200);
  }
}
process.send("ready");

// It stands for the person who lets a key go on, since a dead letter holds the jobs behind it.
for (; ; await sleep(700)) {
  try {
    const ids = (await warden.dead.list({ name: "ordered" })).map(({ id }) => id);
    for (const job of ids) record("dismissing", { job });
    if (ids.length > 0) await warden.dead.dismiss({ ids, reason: "The customer does not want it." });
  } catch (error) {
    record("maybe-dismissed", { error: error.message });
  }
}
