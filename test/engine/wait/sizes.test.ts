import { expect, test } from "vitest";
import { DAY, openFamily } from "../../admin/waiting-scene.js";
import { describeStores } from "../../support/databases.js";

const megabyte = "ab ".repeat(333_333);
const upTo = (length: number) => Array.from({ length }, (_, index) => index);

describeStores("what one job holds in memory", (store) => {
  test("called jobs may return 32 MiB in all, and the call that passes that ends the job", async () => {
    const got: number[] = [];
    async function main(_, ctx) {
      got.push((await ctx.callMany("First", "child", upTo(33))).join("").length);
      await ctx.call("Second", "child", {});
    }
    const family = await openFamily(store, { main, child: () => megabyte });
    expect((await family.error()).message).toContain("is over 32 MiB in all");
    expect(got).toEqual([33 * megabyte.length]);
  });

  test("ctx.enqueueMany refuses a source without end", async () => {
    function* endless() {
      while (true) yield 1;
    }
    const family = await openFamily(store, { main: (_, ctx) => ctx.enqueueMany("child", endless()), child: () => {} });
    expect((await family.error()).message).toContain("For more, use ctx.enqueueBatch.");
  });

  test.each([
    ["together", (waits) => Promise.all(waits.map((wait) => wait()))],
    ["in turn", (waits) => waits.reduce((before, wait) => before.then(wait), Promise.resolve())],
  ])("events of over 32 MiB that are taken %s end the job", async (_, take) => {
    const main = (_, ctx) => take(upTo(34).map((index) => () => ctx.waitFor(`Part ${index}`, `part:${index}`, DAY)));
    async function before(warden) {
      for (const index of upTo(34)) await warden.emit(`part:${index}`, megabyte);
    }
    const family = await openFamily(store, { main }, { before });
    expect((await family.error()).message).toContain(
      "The data of this job's events, with what schemas have made of it, is over 32 MiB in all",
    );
  });
});
