// The program that a worker starts for jobs with `isolation: "process"`.
import { serveWorker } from "../engine/run/isolation/serve-worker.js";
import { loadConfig } from "./project/config-file.js";

serveWorker(loadConfig);
