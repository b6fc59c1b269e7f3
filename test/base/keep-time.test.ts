import { expect, test } from "vitest";
import { createWarden, defineJob } from "../../src/index.js";
import { createProject } from "../cli/project.js";
import { openWarden } from "../engine/wardens.js";

const database = "sqlite::memory:";

test.each(["succeeded", "cancelled", "dismissed", "dead", "onceKeys"])(
  "retention.%s refuses a small bare number",
  (name) => {
    const keep = (time) => () => createWarden({ database, retention: { [name]: time } });
    expect(keep(90)).toThrow(`retention.${name} is 90, and a bare number counts milliseconds`);
    for (const time of [0, 999]) expect(keep(time)).toThrow("Add the unit");
    for (const time of [1_000, "90ms", "0s"]) expect(keep(time)).not.toThrow();
  },
);

test("keepKeyFor refuses a small bare number, and takes a short time with its unit", async () => {
  const refused = openWarden(database).enqueue(defineJob({ name: "note" }), 1, { key: "k", keepKeyFor: 30 });
  await expect(refused).rejects.toThrow("keepKeyFor is 30");
  const { code } = await createProject().run("enqueue", "note", "--key", "k", "--keep-key-for", "500ms");
  expect(code).toBe(0);
});
