import { defineConfig } from "jobwarden";
import { salesReport } from "./jobs/sales-report.js";

export default defineConfig({
  jobs: [salesReport],
  schedules: {
    // Every day needs its report, so the nights of an outage are all made up for.
    "nightly-report": { job: salesReport, cron: "0 1 * * *", timeZone: "UTC", finishWithin: "1h", catchUp: "all" },
  },
  // Shorter than the defaults, so that the example shows its alert at once.
  checkEvery: "250ms",
  alerts: { groupWait: 0 },
});
