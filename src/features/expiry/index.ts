import type { Feature } from "../feature.js";
import { expiryTask } from "./task.js";

/** Makes dead letters of the jobs that have not started within their `expireAfter`. See `engine/settle/expiry.ts`. */
export const expiry: Feature = { start: (db) => ({ tasks: [expiryTask(db)] }) };
