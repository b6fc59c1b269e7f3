import { within } from "../../base/promises.js";
import { sql } from "../sql.js";

type Element = string | number | null;

const NEEDS_ESCAPE = /["\\]/;

/** An array as PostgreSQL reads it. The driver's own way takes two replacements for every element, even a number. */
export function arrayLiteral(elements: readonly Element[]): string {
  return `{${elements.map(elementLiteral).join(",")}}`;
}

function elementLiteral(element: Element): string | number {
  if (typeof element !== "string") return element ?? "NULL";
  return `"${NEEDS_ESCAPE.test(element) ? element.replaceAll("\\", "\\\\").replaceAll('"', '\\"') : element}"`;
}

/** Only the first of the values if they are all the same, for a function that takes that to stand for all. */
export function onceIfSame<T>(values: readonly T[]): readonly T[] {
  return values.every((value) => value === values[0]) ? values.slice(0, 1) : values;
}

// These tables swing between empty and huge faster than statistics follow, and a function keeps its plans. So the
// planner is left with index scans only.
export const fixedPlans = sql`set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
  set enable_sort = off set jit = off`;

/** The server's answer, or an error that reads as the reason for a lost connection. `wrap` puts it into such a message. */
export function answerWithin<T>(ms: number, answer: Promise<T>, wrap = (reason: Error) => reason): Promise<T> {
  return within(ms, answer, () => wrap(new Error("no answer in time")));
}

export interface DatabaseIdentity {
  name: string;
  /** Tells servers apart. A system identifier would not: a snapshot or a branch keeps that of its origin. */
  serverStart: string;
}

/** The columns of a `DatabaseIdentity`. Any role may read them, and no setting of the session changes them. */
export const identityColumns = sql`
  current_database()::text as name, extract(epoch from pg_postmaster_start_time())::text as server_start`;
