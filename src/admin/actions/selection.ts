import { UsageError } from "../../base/errors.js";
import { toId } from "../../base/ids.js";
import {
  optional,
  readChoice,
  readFlag,
  readInteger,
  readList,
  readName,
  readRecord,
  readText,
} from "../../base/options.js";
import { counted } from "../../base/phrases.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import { readRefs } from "../../engine/enqueue/prepare-job.js";
import { errorClasses } from "../../engine/job/job-error.js";
import type { Refs } from "../../engine/job/new-job.js";
import type { DeadLetterFilter } from "../dead-letters/queries.js";

export const deadLetterOptions = ["ids", "name", "class", "cause", "incident", "refs", "all"] as const;

type GivenSelection = Partial<Record<(typeof deadLetterOptions)[number], unknown>>;

export function readLimit(value: unknown, call: string): number {
  return readInteger(value ?? 100, `${call}: limit`, 1, 100_000);
}

/** Digits, which may be too many for any row to have. */
export function readDigits(value: unknown, what: string): string {
  const digits = toId(value) ?? value;
  if (typeof digits === "string" && /^\d{1,40}$/.test(digits)) return digits;
  const shown = typeof value === "string" ? `, but it is ${JSON.stringify(scrubAndCut(value, 60))}` : "";
  throw new UsageError(`${what} must be an id, which is a text of digits such as "18422"${shown}.`);
}

interface AskedIds {
  /** Each once, to account for in the result. */
  asked: string[];
  /** Those that can be looked up; null when no ids were given. */
  ids: string[] | null;
}

export function readIds(value: unknown, call: string): AskedIds {
  const asked = [...new Set(readList(value, `${call}: ids`, readDigits))];
  return { asked, ids: value === undefined ? null : asked.filter((id) => toId(id) !== null) };
}

/** At enqueue an empty ref is left out. Here that would select more jobs than were meant, so it is refused. */
export function readRefsFilter(value: unknown, call: string): Refs | null {
  const refs = readRefs(value, `${call}: refs`);
  const empty = Object.keys(readRecord(value, `${call}: refs`)).find((name) => !refs || !Object.hasOwn(refs, name));
  if (empty !== undefined) throw new UsageError(`${call}: refs.${empty} has no value. Give one, or leave the ref out.`);
  return refs;
}

/** An empty list of ids or refs is most likely a search that found nothing, and never means "all of them". */
export function refuseEmptyLists(given: { ids?: unknown; refs?: unknown }, call: string): void {
  for (const name of ["ids", "refs"] as const) {
    if (given[name] === undefined || Object.keys(given[name] ?? {}).length > 0) continue;
    throw new UsageError(`${call}: ${name} is empty, so it selects nothing. Give at least one, or leave it out.`);
  }
}

export interface DeadSelection {
  filter: DeadLetterFilter;
  asked: string[];
  all: boolean;
}

export function readDeadSelection(given: GivenSelection, call: string): DeadSelection {
  const { asked, ids } = readIds(given.ids, call);
  const filter = {
    ids,
    name: optional(given.name, (name) => readName(name, `${call}: name`)),
    class: optional(given.class, (name) => readChoice(name, `${call}: class`, errorClasses)),
    cause: optional(given.cause, (cause) => readText(cause, `${call}: cause`, 1000)),
    // No incident has the id 0, so it stands for any id that none can have.
    incident: optional(given.incident, (id) => toId(readDigits(id, `${call}: incident`)) ?? "0"),
    refs: readRefsFilter(given.refs, call),
  };
  return { filter, asked, all: readFlag(given.all, `${call}: all`) };
}

/** The same for a call that changes something, which must say what it means. */
export function requireDeadSelection(given: GivenSelection, call: string): DeadSelection {
  const selection = readDeadSelection(given, call);
  refuseEmptyLists(given, call);
  if (!selection.all && Object.values(selection.filter).every((part) => part === null)) {
    throw new UsageError(
      `${call}: no dead letters are selected. Give ids, a name, a class, an incident or refs, or all.`,
    );
  }
  return selection;
}

/** A selection as the audit log shows it. */
export function describeSelection({ ids, refs, ...parts }: Partial<DeadLetterFilter & { key: string | null }>): string {
  const words = [
    ...(ids ? [ids.length === 1 ? `job ${ids[0]}` : `${counted(ids.length, "job")} by id`] : []),
    ...Object.entries(parts).flatMap(([name, value]) => (value === null ? [] : [`${name} ${value}`])),
    ...Object.entries(refs ?? {}).map(([name, value]) => `ref ${name}=${value}`),
  ];
  return words.length > 0 ? scrubAndCut(words.join(", "), 1000) : "all";
}
