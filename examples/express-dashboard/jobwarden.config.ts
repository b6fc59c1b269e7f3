import { defineConfig } from "jobwarden";
import { makeInvoice } from "./jobs/make-invoice.js";

export default defineConfig({
  jobs: [makeInvoice],
  // Shorter than the defaults, so that the dashboard shows the incident at once.
  checkEvery: "250ms",
  alerts: { groupWait: 0 },
});
