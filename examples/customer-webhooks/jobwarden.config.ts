import { defineConfig } from "jobwarden";
import { deliverEvent } from "./jobs/deliver-event.js";

export default defineConfig({
  // The database is JOBWARDEN_DATABASE_URL (postgres://… or sqlite:PATH), or else ./jobwarden.db.
  jobs: [deliverEvent],
  // Shorter than the defaults, so that the example shows its alert within seconds.
  checkEvery: "1s",
  alerts: { groupWait: "1s" },
});
