import { defineConfig } from "jobwarden";
import { deliverWebhook } from "./jobs/deliver-webhook.js";

export default defineConfig({
  // The database is JOBWARDEN_DATABASE_URL (postgres://… or sqlite:PATH), or else ./jobwarden.db.
  jobs: [deliverWebhook],
  // Shorter than the defaults, so that the example shows a rescue and an alert within seconds.
  workerTimeout: "5s",
  checkEvery: "1s",
  alerts: { groupWait: "5s" },
});
