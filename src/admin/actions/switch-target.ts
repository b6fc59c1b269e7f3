import { UsageError } from "../../base/errors.js";
import { didYouMean } from "../../base/nearest.js";
import { readFlag, readName, readOptions } from "../../base/options.js";
import { listSome } from "../../base/phrases.js";
import { scrubAndCut } from "../../base/secrets/redact.js";
import { EVERYTHING, type Scope } from "../../engine/claim/limits/limits.js";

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
