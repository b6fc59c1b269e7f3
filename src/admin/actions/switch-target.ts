import { UsageError } from "../../base/errors.js";
import { didYouMean, readFlag, readName, readOptions } from "../../base/options.js";
import { counted, listSome } from "../../base/phrases.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import { capOn, EVERYTHING, type Scope, scopeKey, scopesOf } from "../../engine/claim/limits/limits.js";
import type { WordedRules } from "../hooks.js";
import { explainCap, explainHolds, scopeLabel, scopeSubject, switchCommand } from "../inspect/explain-holds.js";
import { holdsOn, type JobType, type Load, lasts, plannedHolds, runningIn } from "../inspect/limit-holds.js";

/** A scope as it was asked for. A bare name has no kind yet. */
type AskedScope = Scope | { kind: null; name: string };

const nouns = { queue: "queue", job: "job type", either: "queue or job type" };

export function readSwitchTarget(target: unknown, call: string): AskedScope {
  if (typeof target === "string") return { kind: null, name: readName(target, `${call}: the name`) };
  const { queue, job, all } = readOptions(target, `${call}: the target`, ["queue", "job", "all"]);
  const [scope, another]: Scope[] = [
    ...(queue === undefined ? [] : [{ kind: "queue", name: readName(queue, `${call}: queue`) } as const]),
    ...(job === undefined ? [] : [{ kind: "job", name: readName(job, `${call}: job`) } as const]),
    ...(readFlag(all, `${call}: all`) ? [EVERYTHING] : []),
  ];
  if (scope && !another) return scope;
  throw new UsageError(`${call} takes one target. Give a name, { queue }, { job } or { all: true }.`);
}

/** A switch on a misspelt name would hold nothing while it seems to, so the name must be known. */
export function resolveTarget({ kind, name }: AskedScope, known: readonly Scope[]): Scope {
  const candidates = known.filter((scope) => (kind === null ? scope.kind !== "all" : scope.kind === kind));
  const [scope, another] = candidates.filter((candidate) => candidate.name === name);
  if (scope && !another) return scope;
  const shown = scrubAndCut(name, 200);
  if (scope) {
    throw new UsageError(
      `"${shown}" is both a queue and a job type. Say which with --queue or --job, or in code { queue } or { job }.`,
    );
  }
  const names = [...new Set(candidates.map((candidate) => candidate.name))];
  const otherKind = known.find((each) => each.name === name)?.kind;
  const hint =
    otherKind === "queue" || otherKind === "job"
      ? ` That is the name of a ${nouns[otherKind]}.`
      : didYouMean(name, names) || listKnown(names);
  throw new UsageError(`There is no ${nouns[kind === null || kind === "all" ? "either" : kind]} "${shown}".${hint}`);
}

function listKnown(names: readonly string[]): string {
  if (names.length > 0) return ` The known ones are: ${listSome(names, 20)}.`;
  return " No worker has published any, and no job waits. Check that this is the right database.";
}

export type SwitchAction = "pause" | "resume" | "limit" | "limit-reset";

/** How things stand after a switch. */
interface After {
  rules: WordedRules;
  load: Load;
  jobTypes: readonly JobType[];
  now: number;
}

/** What follows from a switch: what becomes of running jobs, and what else holds the waiting ones. */
export function explainSwitch(action: SwitchAction, scope: Scope, after: After) {
  const { rules, load, now } = after;
  const key = scopeKey(scope);
  const covered = after.jobTypes.filter((type) => scopesOf(type).some((each) => scopeKey(each) === key));
  const empty = scope.kind === "queue" && covered.length === 0 ? [`No job type is in ${scopeLabel(scope)} now.`] : [];
  const running = runningIn(scope, load);
  if (action === "pause") {
    const goOn = running === 0 ? "None is running." : `${goingOn(running)} to the end.`;
    return {
      facts: [`Its jobs are still accepted, and wait. ${goOn}`, ...empty],
      next: [`To lift the pause: ${switchCommand("resume", scope)}.`],
    };
  }

  const holds = [...plannedHolds(rules, [scope], now), ...covered.flatMap((type) => holdsOn(rules, type, load, now))];
  const lasting = new Map(holds.filter(lasts).map((hold) => [`${hold.kind} ${scopeKey(hold.scope)}`, hold]));
  const told = explainHolds([...lasting.values()], rules, now);
  const narrower = scope.kind === "all" && [...lasting.values()].some((hold) => hold.kind === "pause");
  const facts = [
    ...(action === "resume" && narrower ? ["Pauses of single queues and job types stay until each is resumed."] : []),
    ...capFacts(action, scope, running, after),
    ...empty,
    ...told.map(({ fact }) => `Still in force: ${fact}`),
  ];
  const reset = action === "limit" ? [`To go back to the config: ${switchCommand("limit", scope, "--reset")}.`] : [];
  return { facts, next: [...told.map(({ next }) => next), ...reset] };
}

function goingOn(running: number): string {
  return `${counted(running, "running job")} ${running === 1 ? "goes" : "go"} on`;
}

function capFacts(action: SwitchAction, scope: Scope, running: number, { rules, now }: After): string[] {
  const cap = capOn(rules, scope, now);
  // A cap from any other source is a hold, which is explained with the other holds.
  if (!cap || !["config", "override", "adaptive"].includes(cap.source)) return [];
  const unexpected = cap.source === "adaptive" || (cap.source === "override" && action === "resume");
  const inForce = `${scopeSubject(scope)} has a cap of ${cap.cap}. ${explainCap(scope, cap, rules, now).fact}`;
  return [
    ...(unexpected ? [`Still in force: ${inForce}`] : []),
    ...(running > cap.cap ? [`${goingOn(running)}, and no other starts until there is room under the cap.`] : []),
  ];
}
