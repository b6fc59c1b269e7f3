// The program that a worker starts for jobs with `isolation: "process"`.
import { resolveConfig } from "../app/config.js";
import { serveWorker } from "../engine/run/isolation/serve-worker.js";
import { loadConfig } from "./project/config-file.js";

serveWorker(async (file, overrides) => resolveConfig({ ...(await loadConfig(file)), ...overrides }, process.env));
