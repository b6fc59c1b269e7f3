import { setTimeout as sleep } from "node:timers/promises";
import { warden } from "./app.js";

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
