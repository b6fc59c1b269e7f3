import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import { TotalsReporter } from "../support/totals-reporter.js";

export default defineConfig({
  root: fileURLToPath(new URL("../..", import.meta.url)),
  test: {
    include: ["test/{packed,examples,types}/*.test.ts"],
    globalSetup: ["test/support/global-setup.ts", "test/packed/install.ts"],
    reporters: ["default", new TotalsReporter()],
    maxWorkers: 2,
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
