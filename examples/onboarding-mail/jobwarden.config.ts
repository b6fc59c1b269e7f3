import { defineConfig } from "jobwarden";
import { sendTips, sendWelcome } from "./jobs/onboarding.js";

export default defineConfig({
  jobs: [sendWelcome, sendTips],
  // Shorter than the defaults, so that the example shows its alert at once.
  checkEvery: "250ms",
  alerts: { groupWait: 0 },
});
