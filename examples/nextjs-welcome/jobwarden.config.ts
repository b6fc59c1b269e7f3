import { defineConfig, webhook } from "jobwarden";
import { sendWelcome } from "@/jobs/send-welcome";

export default defineConfig({
  jobs: [sendWelcome],
  // A host starts as many functions as there are requests, and this cap holds across them all.
  globalConcurrency: 10,
  alerts: { channels: { team: webhook({ url: process.env.ALERT_URL }) } },
  // Only the cron route and workers ping it, so it goes off if they stop.
  deadManUrl: process.env.DEAD_MAN_URL,
});
