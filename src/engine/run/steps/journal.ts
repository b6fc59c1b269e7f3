import { createHash } from "node:crypto";
import type { StoredValue } from "../../../base/values/stored-value.js";
import { parseObject } from "../../job/stored-json.js";

/** Something an attempt leaves for the next one. */
export interface JournalEntry {
  kind: "step" | "checkpoint" | "batch" | "tick" | "death" | "wait" | StepNote | AttemptNote;
  name: string;
  /** A step's place in the order in which they started. */
  position: number;
  /** The step inside which it ran. */
  parent?: string | null;
  atMostOnce: boolean;
  /** Null for a step that has started and not finished. */
  value: StoredValue | null;
  /** JSON of a `StepTrail`. */
  trail?: string | null;
}

/**
 * Entries about a step, under its name. `failure` holds its error for a replay, `needed` says that a later attempt has read
 * its lost result, and `excused` that a person has been told that the handler no longer reaches it. `made` holds what a
 * schema has made of a wait's event after the wait had finished.
 */
type StepNote = "failure" | "needed" | "excused" | "made";

/** Entries about one attempt, under its `attemptName`. They are for people and rules, and no later attempt reads them. */
type AttemptNote = "calls" | "hidden-failure" | "log" | "throttle";

/** Where a job has got to. */
export interface Position {
  step: string | null;
  done: number | null;
  total: number | null;
}

export interface StepRecord extends Pick<JournalEntry, "name" | "position" | "atMostOnce"> {
  parent: string | null;
  onceKey: string | null;
  /** All the names that the step has and had. */
  formerly: readonly string[];
  trail: string;
}

export const NOWHERE: Position = { step: null, done: null, total: null };

export function noteOn(kind: StepNote, { name, position }: Pick<JournalEntry, "name" | "position">): JournalEntry {
  return { kind, name, position, atMostOnce: false, value: null };
}

export function attemptName({ worker, claim }: { worker: string; claim: number }): string {
  return `${worker} ${claim}`;
}

export function attemptNote(
  kind: AttemptNote,
  attempt: { worker: string; claim: number },
  value: object,
): JournalEntry {
  const text = JSON.stringify(value);
  return { kind, name: attemptName(attempt), position: 0, atMostOnce: false, value: { text, secrets: null } };
}

/**
 * A worker's main loop and its lease thread both write checkpoints, and either can be overtaken. So each write has a
 * `number` within its attempt, and is refused once a later one is stored.
 */
export function checkpointEntry(
  attempt: { worker: string; claim: number },
  number: number,
  value: StoredValue,
): JournalEntry {
  const trail = JSON.stringify({ attempt: attemptName(attempt) });
  return { kind: "checkpoint", name: "", position: number, atMostOnce: false, value, trail };
}

/** A job's `progress` column. Null if it cannot be read, as after an edit by hand. */
export function parseProgress(text: string): (Position & { at: number }) | null {
  const { step = null, done = null, total = null, at } = parseObject(text) ?? {};
  const isCount = (count: unknown) => count === null || typeof count === "number";
  if (typeof at !== "number" || Number.isNaN(new Date(at).getTime())) return null;
  return (step === null || typeof step === "string") && isCount(done) && isCount(total)
    ? { step, done, total, at }
    : null;
}

/** The step that a running job is at. Its `progress` column can still be that of an earlier attempt. */
export function stepOf({ progress, startedAt }: { progress: string | null; startedAt: number }): string | null {
  const position = progress === null ? null : parseProgress(progress);
  return position && position.at >= startedAt ? position.step : null;
}

export function stepEntry(step: StepRecord, value: StoredValue | null): JournalEntry {
  const { name, position, parent, atMostOnce, trail } = step;
  return { kind: "step", name, position, parent, atMostOnce, value, trail };
}

/** Stands for the content in what is stored, so its form must not change. */
export function digest(content: string | Buffer, length?: number): string {
  return createHash("sha256").update(content).digest("base64url").slice(0, length);
}
