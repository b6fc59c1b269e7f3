import { defineConfig } from "jobwarden";
import { importChunk, importFile, reportImport } from "./jobs/import-contacts.js";

export default defineConfig({
  jobs: [importFile, importChunk, reportImport],
  // Shorter than the defaults, so that the example shows its rescue within seconds.
  workerTimeout: "2s",
  checkEvery: "250ms",
  alerts: { groupWait: 0 },
});
