import { createWarden } from "../../src/index.js";

const { monitors } = createWarden();

const add = monitors.wrap("add", function (this: { base: number }, more: number) {
  return this.base + more;
});
add.call({ base: 1 }, 2) satisfies number;
// @ts-expect-error it still needs its `this`
add(2);

const same = monitors.wrap("same", async <T>(value: T) => value, { recoverAfter: "1m" });
(await same("text")) satisfies string;

// As BullMQ's Worker takes its processor.
declare function work(processor?: string | URL | null | ((job: { id: string }) => Promise<unknown>)): void;
work(monitors.wrap("mail", async (job) => job.id.length));
