import { counted, isoTime } from "../../../base/phrases.js";
import type { LogLine } from "../../job/job-view.js";
import { parseObject } from "../../job/stored-json.js";

/** Its time counts back from the entry's `ended_at`, since only the database's clock is trusted. */
export interface StoredLine extends Pick<LogLine, "level" | "message" | "fields"> {
  step?: string;
  agoMs: number;
}

/** A stored format: the value of a journal entry of kind `log`. */
export interface StoredLog {
  lines: StoredLine[];
  dropped: number;
  /** How many lines come before the gap. */
  droppedAfter: number;
}

const unreadable: StoredLog = {
  lines: [{ level: "warn", message: "[unreadable log]", fields: {}, agoMs: 0 }],
  dropped: 0,
  droppedAfter: 0,
};

export function linesOf(row: { value: string | null; endedAt: number | null }, attempt: number): LogLine[] {
  const stored: Partial<StoredLog> | null = parseObject(row.value ?? "");
  const { lines, dropped, droppedAfter } = isStoredLog(stored) ? stored : unreadable;
  const shown = lines.map(({ agoMs, level, step = null, message, fields }): LogLine => {
    return { attempt, at: isoTime((row.endedAt ?? 0) - agoMs), level, step, message, fields, dropped: 0 };
  });
  const next = shown[droppedAfter];
  if (dropped > 0 && next) {
    const message = `The middle of this log was not kept: ${counted(dropped, "line")}.`;
    shown.splice(droppedAfter, 0, { ...next, level: "info", step: null, message, fields: {}, dropped });
  }
  return shown;
}

function isStoredLog(log: Partial<StoredLog> | null): log is StoredLog {
  const isLine = (line: Partial<StoredLine> | null) =>
    typeof line?.message === "string" &&
    typeof line.level === "string" &&
    typeof line.fields === "object" &&
    line.fields !== null &&
    typeof line.agoMs === "number" &&
    Math.abs(line.agoMs) < 1e12;
  return Array.isArray(log?.lines) && log.lines.every(isLine) && Number.isInteger(log.dropped);
}
