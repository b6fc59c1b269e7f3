import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { requireFittingNode } from "../../src/db/sqlite/driver.js";
import { createWarden } from "../../src/index.js";
import { openWarden } from "../engine/wardens.js";
import { tempDir } from "../support/processes.js";

const modeOf = (path: string) => statSync(path).mode & 0o777;

test("a new file and its log are private, and a file that is there keeps its mode", async () => {
  const [made, given] = [join(tempDir(), "jobs.db"), join(tempDir(), "jobs.db")];
  writeFileSync(given, "", { mode: 0o640 });
  for (const path of [made, given]) await openWarden(`sqlite:${path}`).migrate();

  expect([made, `${made}-wal`, `${made}-shm`, given].map(modeOf)).toEqual([0o600, 0o600, 0o600, 0o640]);
});

test.each(["sqlite:./app.db?connection_limit=1", "sqlite:/data/app.db?", "sqlite::memory:?vfs=a/b"])(
  "%s is refused",
  (database) => {
    expect(() => createWarden({ database })).toThrow("takes no options");
  },
);

test("better-sqlite3 13 is refused on a Node.js that it would crash", () => {
  expect(() => requireFittingNode("13.2.0", { node: "22.12.0", napi: "9" })).toThrow(/22\.14.*better-sqlite3@12/);
  expect(() => requireFittingNode("13.2.0", { node: "22.14.0", napi: "10" })).not.toThrow();
  expect(() => requireFittingNode("12.11.1", { node: "22.12.0", napi: "9" })).not.toThrow();
});
