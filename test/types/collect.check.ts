import { expectTypeOf } from "vitest";
import { z } from "zod";
import { defineConfig, defineJob, type JobContext } from "../../src/index.js";

declare const ctx: JobContext;

const double = defineJob({
  name: "double",
  collect: { max: 10 },
  runMany: async (inputs: number[], ctx) => inputs.map((n) => (n < 0 ? new Error("no") : n ? 2 * n : ctx.dismiss("0"))),
});
expectTypeOf(await ctx.call("One", double, 1)).toEqualTypeOf<number>();
// @ts-expect-error A job has one input.
await ctx.enqueue(double, [1]);

const track = defineJob({
  name: "track",
  input: z.object({ count: z.string().transform(Number) }),
  collect: { max: 10, wait: "1s" },
  perKey: { key: (input) => input.count },
  async runMany(inputs, ctx) {
    expectTypeOf(inputs).toEqualTypeOf<{ count: number }[]>();
    expectTypeOf(ctx.idempotencyKeys).toEqualTypeOf<readonly string[]>();
    // @ts-expect-error There are no steps.
    await ctx.step("Save", () => {});
    // @ts-expect-error Nor is there one key.
    ctx.idempotencyKey;
  },
});
expectTypeOf(await ctx.call("One", track, { count: "1" })).toBeUndefined();

const later = defineJob({ name: "later", input: z.string(), collect: { max: 10 } });
const lengths = later.implement((inputs) => Promise.allSettled(inputs.map(async (text) => text.length)));
expectTypeOf(await ctx.call("One", lengths, "a")).toEqualTypeOf<number>();
// @ts-expect-error The handler gets a list.
later.implement((input: string) => input);

defineConfig({ jobs: [double, track, later] });
