import { sql } from "../../db/sql.js";
import type { Feature } from "../feature.js";
import { blockedKey } from "./blocked-keys.js";
import { readOrderNote } from "./dead-letter-keys.js";
import { deadLetters } from "./dead-letters.js";
import { queueFull } from "./queue-full.js";
import { strayError } from "./stray-error.js";
import { slow, stuck, workerLost } from "./trouble-rules.js";

/** Raises incidents about jobs that die, hang, lose their worker or are refused. */
export const jobAlerts: Feature = {
  rules: [workerLost, stuck, slow, deadLetters, blockedKey, strayError, queueFull],
  noteOnDeadLetters: readOrderNote,
  // Until an incident has counted it.
  keepsJob: sql`f.state = 'dead' and f.incident_id is null`,
};
