import { expect, it } from "vitest";
import { defineJob, TransientError } from "../../../../src/index.js";
import { describeStores } from "../../../support/databases.js";
import { openWarden } from "../../wardens.js";
import { atOnce } from "./workers.js";

describeStores("a returned list of calls of which one failed", (store) => {
  it.for([
    ["a handler", (_, send) => send()],
    ["a step", (ctx, send) => ctx.step("Notify", send)],
    [
      "a step whose error is replaced",
      (ctx, send) => ctx.step("Notify", send).catch(() => Promise.reject(new TransientError("502"))),
    ],
  ])("from %s makes a dead letter, and the others are not repeated", async ([, run]) => {
    const sent = [];
    const mail = async (to) => (to === "b" ? Promise.reject(new TransientError("503")) : sent.push(to));
    const send = () => Promise.allSettled(["a", "b", "c"].map(mail));
    const job = defineJob({ name: "notify", retry: atOnce, run: (_, ctx) => run(ctx, send) });
    const warden = openWarden(await store.create(), { jobs: [job] });
    const { id } = await warden.enqueue(job);
    await warden.startWorker();

    const { attempts } = await warden.reached(id, "dead");
    expect(attempts).toMatchObject([{ error: { message: expect.stringContaining("1 of 3 calls failed") } }]);
    expect(sent).toEqual(["a", "c"]);
  });
});
