import { defineConfig } from "vitest/config";
import { Sequencer } from "./test/support/sequencer.js";
import { TotalsReporter } from "./test/support/totals-reporter.js";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: ["test/{packed,examples,types}/**", "**/node_modules/**"],
    globalSetup: ["test/support/global-setup.ts", "test/support/template.ts"],
    setupFiles: ["test/support/seed.ts"],
    reporters: ["default", new TotalsReporter()],
    sequence: { sequencer: Sequencer },
    // Tests start workers and servers of their own and mostly wait for them. More files at once would starve those.
    maxWorkers: 4,
    // Loading the source anew for each file would take a quarter of the run. So a test must undo what it changes globally.
    isolate: false,
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
