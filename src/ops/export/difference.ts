import { isDeepStrictEqual } from "node:util";
import { listSome } from "../../base/phrases.js";
import { scrub } from "../../base/secrets/scrub.js";
import { cut } from "../../base/text.js";
import type { JsonValue } from "../../base/values/codec.js";
import type { Deployment } from "./setup.js";
import { isObject, type JsonObject, writeSetup } from "./written.js";

export interface SetupDifference {
  /** Such as `["jobs", "report", "timeouts", "hard"]`. */
  path: string[];
  /** Left out when the setting is new. */
  before?: JsonValue;
  /** Left out when the setting is gone. */
  after?: JsonValue;
}

interface Change {
  description: string;
  differences: string[];
}

const FIRST_SETUP = "first set-up";
const nouns = new Map(["job", "queue", "throttle", "schedule", "monitor"].map((noun) => [`${noun}s`, noun]));
const SUBJECTS_NAMED = 3;
const DIFFERENCES_KEPT = 50;

/** An array counts as one value, and so does an object that only one side has. */
export function differences(before: JsonObject, after: JsonObject, above: string[] = []): SetupDifference[] {
  const [olds, news] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...news.keys(), ...olds.keys()])].flatMap((key) => {
    const [old, now, path] = [olds.get(key), news.get(key), [...above, key]];
    if (isObject(old) && isObject(now)) return differences(old, now, path);
    if (isDeepStrictEqual(old, now)) return [];
    // An accent can be saved as a character of its own, and nobody could see that difference.
    if (typeof old === "string" && typeof now === "string" && old.normalize() === now.normalize()) return [];
    return [{ path, ...(old !== undefined && { before: old }), ...(now !== undefined && { after: now }) }];
  });
}

/** The sentence on health follows from the settings, so beside their change it is no news. */
export function withoutEchoes(found: readonly SetupDifference[]): SetupDifference[] {
  const settings = found.filter(({ path }) => !(path[0] === "jobs" && path[2] === "healthy"));
  return settings.length > 0 ? settings : [...found];
}

/** Whose setting it is, such as `job report`, and which, such as `timeouts.hard`. The latter is empty for the whole. */
export function placeOf(path: readonly string[]): { subject: string; setting: string } {
  const [section = "", name, ...rest] = path;
  if (section === "runtime" && name !== undefined) {
    const { subject, setting } = placeOf(path.slice(1));
    return { subject: `run-time ${subject}`, setting };
  }
  const noun = nouns.get(section);
  if (noun && name !== undefined) return { subject: `${noun} ${name}`, setting: rest.join(".") };
  return { subject: section, setting: path.slice(1).join(".") };
}

export function showValue(value: JsonValue | undefined): string {
  return value === undefined || value === null ? "not set" : cut(scrub(JSON.stringify(value)), 200);
}

function comesOrGoes({ path, before, after }: SetupDifference): "added" | "removed" | null {
  if (placeOf(path).setting !== "") return null;
  return before === undefined ? "added" : after === undefined ? "removed" : null;
}

function describeDifference(difference: SetupDifference): string {
  const { path, before, after } = difference;
  const { subject, setting } = placeOf(path);
  const verb = comesOrGoes(difference);
  if (verb) return `${subject} ${verb}`;
  return `${subject}:${setting && ` ${setting}`} ${showValue(before)} → ${showValue(after)}`;
}

/** It goes out in alerts, so it names settings and holds no value, and no field of an input. */
function summarise(found: readonly SetupDifference[]): string[] {
  const bySubject = new Map<string, { verb: string; settings: Set<string> }>();
  for (const difference of found) {
    const { subject, setting } = placeOf(difference.path);
    const entry = bySubject.get(subject) ?? { verb: comesOrGoes(difference) ?? "changed", settings: new Set() };
    if (setting !== "") entry.settings.add(setting.replace(/^input\b.*|^inputLacks$/s, "input"));
    bySubject.set(subject, entry);
  }
  const phrases = [...bySubject].map(([subject, { verb, settings }]) =>
    settings.size === 0 ? `${subject} ${verb}` : `${subject}: ${listSome([...settings], 3)} ${verb}`,
  );
  const more = phrases.length - SUBJECTS_NAMED;
  return [...phrases.slice(0, SUBJECTS_NAMED), ...(more > 0 ? [`and ${more} more`] : [])];
}

/** What a process changes by starting, given the service's previous one. Null if nothing. */
export function describeChange(previous: Deployment, { setup, release }: Deployment): Change | null {
  const released = release !== null && release !== previous.release ? [`release ${release}`] : [];
  const found = withoutEchoes(differences(writeSetup(previous.setup), writeSetup(setup)));
  if (released.length + found.length === 0) return null;
  return {
    description: [...released, ...summarise(found)].join("; "),
    differences: found.slice(0, DIFFERENCES_KEPT).map(describeDifference),
  };
}

/** Nothing ran before it, so it explains no trouble. */
export function isFirstSetup(description: string): boolean {
  return description.split("; ").at(-1) === FIRST_SETUP;
}

/** For a service that has not started before, in an empty database or beside others. */
export function describeFirstStart({ setup, release }: Deployment, besideOthers: boolean): Change {
  const jobs = Object.keys(setup.jobs).sort();
  const service = jobs.length > 0 ? `new config with ${listSome(jobs, SUBJECTS_NAMED)}` : "new config with no jobs";
  const parts = [...(release === null ? [] : [`release ${release}`]), besideOthers ? service : FIRST_SETUP];
  return { description: parts.join("; "), differences: [] };
}
