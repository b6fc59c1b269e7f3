import { expect, test } from "vitest";
import { kit, secondsIn } from "../../testing/kit.js";

async function scene(...lengths: (`${number}${"m" | "h"}` | undefined)[]) {
  const warden = await kit({ monitors: { backup: { every: "1d" } } });
  for (const [index, length] of lengths.entries())
    await warden.monitors.pause("backup", { for: length, by: `p${index}` });
  return { warden, pause: async () => (await warden.monitors.get("backup")).pause };
}

test("a monitor's cron is read like a schedule's", async () => {
  const { warden } = await scene();
  await expect(warden.monitors.set("noon", { cron: "0 12 * * ? *" })).rejects.toThrow("format of AWS");
  expect(secondsIn((await warden.monitors.set("often", { cron: "5/15 * * * *" })).nextDueAt)).toBe(300);
});

test.each([
  ["1h", "1m", "p0"],
  ["1m", "1h", "p1"],
] as const)("of a monitor's pauses for %s and %s, the longer one holds", async (first, second, by) => {
  const pause = await (await scene(first, second)).pause();
  expect([secondsIn(pause.until), pause.by]).toEqual([3600, by]);
});

test.each([
  [undefined, "1h"],
  ["1h", undefined],
] as const)("a monitor's pauses for %s and %s last until the first run after the hour", async (first, second) => {
  const { warden, pause } = await scene(first, second);

  await warden.monitors.ping("backup");
  await warden.advance("2h");
  expect(await pause()).toMatchObject({ until: null });

  await warden.monitors.ping("backup");
  expect(await pause()).toBeNull();
});
