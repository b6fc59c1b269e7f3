import { UsageError } from "../../base/errors.js";
import { duration, orNull, type Readers, readAll } from "../../base/options.js";
import { isoTime, moment } from "../../base/phrases.js";
import { databaseTime, type Work } from "../../db/work.js";
import { lastsAsLong } from "../../engine/claim/limits/holds.js";
import { configuredCap, type Limit, type LimitRules, type Scope, scopeKey } from "../../engine/claim/limits/limits.js";
import { beginHold, clearLimit, endHold, lockLimits, setLimit } from "../../engine/claim/limits/queries.js";
import { readCap } from "../../engine/job/queue-policy.js";
import type { Settings } from "../../engine/settings.js";
import type { PauseOptions, SwitchResult } from "../api.js";
import type { AdminHooks, LiftedHold } from "../hooks.js";
import { scopeLabel, scopeSubject } from "../inspect/explain-holds.js";
import { readLoad, readRules, unfinishedTypes } from "../inspect/job-counts.js";
import { limitFrom } from "../inspect/limit-holds.js";
import { jobTypesOf, knownScopes, limitStatus } from "../inspect/limit-status.js";
import type { LimitDetails } from "../inspect/status-view.js";
import { type Author, attributionReaders, authorOf, readAuthor } from "./attribution.js";
import { auditDetail, insertAuditEntry } from "./audit.js";
import type { Context } from "./change.js";
import { explainSwitch, readSwitchTarget, resolveTarget, type SwitchAction } from "./switch-target.js";

const pauseReaders = { for: orNull(duration(1000)), ...attributionReaders } satisfies Readers<PauseOptions>;

/** How things stand once the limits are locked. */
interface Before {
  scope: Scope;
  rules: LimitRules;
  now: number;
}

interface Done {
  /** What was done, as a sentence. */
  told: string;
  /** The old and the new value, for the audit log. Null when nothing changed. */
  detail: string | null;
}

export async function pause(context: Context, target: unknown, options: unknown): Promise<SwitchResult> {
  const given = readAll(options, "pause", pauseReaders);
  const author = authorOf(given);
  return await applySwitch(context, "pause", target, author, function* (scope) {
    const { rules, now } = yield* lock(scope, context);
    const old = limitFrom(rules, scope, "pause", now);
    const until = given.for === null ? null : now + given.for;
    const endOf = (time: number | null) => (time === null ? "it is resumed" : moment(isoTime(time), now));
    if (old && lastsAsLong(old.until, until)) {
      const holds = `${old.actor} has already paused ${scopeLabel(scope)} until ${endOf(old.until)}`;
      return { told: `Nothing has changed: ${holds}, and the longer pause holds.`, detail: null };
    }
    yield* setLimit({ ...scope, ...author, source: "pause", cap: 0, everyMs: null, since: now, until, state: null });
    yield* beginHold(scope, "pause", until);
    const replaces = old ? ` That replaces the shorter pause by ${old.actor}.` : "";
    return {
      told: `Paused ${scopeLabel(scope)} until ${endOf(until)}.${replaces}`,
      detail: `${pauseState(old)} → ${pauseState({ until })}`,
    };
  });
}

export async function resume(context: Context, target: unknown, options: unknown): Promise<SwitchResult> {
  const author = readAuthor(options, "resume");
  return await applySwitch(context, "resume", target, author, function* (scope) {
    // A feature's rows are locked before the limits everywhere, so its hook comes first.
    const lifted = yield* liftHolds(scope, context.settings.hooks);
    const { rules, now } = yield* lock(scope, context);
    const paused = limitFrom(rules, scope, "pause", now);
    if (!paused && lifted.length === 0) {
      return { told: `There is no pause on ${scopeLabel(scope)} as such, so nothing has changed.`, detail: null };
    }
    if (paused) {
      // The row stays to say when the pause ended: a backlog's age counts from then.
      yield* setLimit({ ...paused, cap: null, until: now });
      yield* endHold(scope, "pause");
    }
    return {
      told: paused
        ? `Lifted the pause on ${[scopeLabel(scope), ...lifted.map(({ clause }) => clause)].join(", and ")}.`
        : lifted.map(({ sentence }) => sentence).join(" "),
      detail: auditDetail(
        paused && `${pauseState(paused)} → ${pauseState(null)}`,
        ...lifted.map(({ detail }) => detail),
      ),
    };
  });
}

function* liftHolds(scope: Scope, hooks: readonly AdminHooks[]): Work<LiftedHold[]> {
  const lifted: (LiftedHold | null)[] = [];
  for (const { onResume } of hooks) if (onResume) lifted.push(yield* onResume(scope));
  return lifted.filter((hold) => hold !== null);
}

export async function limit(context: Context, target: unknown, value: unknown, options: unknown) {
  if (value === 0) throw new UsageError("limit: a cap of 0 would start no job at all. Use pause for that.");
  const cap = readCap(value, "limit: the cap");
  const author = readAuthor(options, "limit");
  return await applySwitch(context, "limit", target, author, function* (scope) {
    const before = yield* lock(scope, context);
    const lasting = { since: before.now, until: null };
    yield* setLimit({ ...scope, ...author, ...lasting, source: "override", cap, everyMs: null, state: null });
    return {
      told: `Limited ${scopeLabel(scope)} to ${cap} at once, on all workers together. Before: ${capState(before)}.`,
      detail: `${capState(before)} → cap ${cap}`,
    };
  });
}

export async function resetLimit(context: Context, target: unknown, options: unknown): Promise<SwitchResult> {
  const author = readAuthor(options, "limits.reset");
  return await applySwitch(context, "limit-reset", target, author, function* (scope) {
    const before = yield* lock(scope, context);
    const { rules, now } = before;
    const configured = configuredState(before);
    if (!limitFrom(rules, scope, "override", now)) {
      return { told: `${scopeSubject(scope)} already has ${configured}, so nothing has changed.`, detail: null };
    }
    yield* clearLimit(scope, "override");
    return {
      told: `Reset ${scopeLabel(scope)} to ${configured}. Before: ${capState(before)}.`,
      detail: `${capState(before)} → ${configured}`,
    };
  });
}

export function* listLimits(settings: Settings): Work<LimitDetails[]> {
  const { rules, load, unfinished, now } = yield* readOverview(settings);
  const scopes = knownScopes(rules, unfinished, now);
  const limits = scopes.map((scope) => ({ ...limitStatus(rules, scope, load, now), adaptiveChanges: [] }));
  const hooks: readonly AdminHooks[] = settings.hooks;
  for (const { onLimitsListed } of hooks) if (onLimitsListed) yield* onLimitsListed(limits);
  return limits;
}

function* readOverview(settings: Settings) {
  const now = yield* databaseTime();
  return { now, rules: yield* readRules(settings), load: yield* readLoad(), unfinished: yield* unfinishedTypes() };
}

/** Makes a change together with its audit entry, and says how things stand after it. */
async function applySwitch(
  { db, settings }: Context,
  action: SwitchAction,
  target: unknown,
  author: Author,
  change: (scope: Scope) => Work<Done>,
): Promise<SwitchResult> {
  const asked = readSwitchTarget(target, action === "limit-reset" ? "limits.reset" : action);
  const known = await db.read(() => readOverview(settings));
  const scope = resolveTarget(asked, knownScopes(known.rules, known.unfinished, known.now));
  return await db.write(function* () {
    const { told, detail } = yield* change(scope);
    if (detail !== null) yield* insertAuditEntry({ action, ...author, subject: scopeKey(scope), detail });
    const [now, rules, load] = [yield* databaseTime(), yield* readRules(settings), yield* readLoad()];
    const jobTypes = jobTypesOf(rules, known.unfinished);
    const { facts, next } = explainSwitch(action, scope, { rules, load, jobTypes, now });
    return { changed: detail !== null, facts: [told, ...facts], next, limits: limitStatus(rules, scope, load, now) };
  });
}

function* lock(scope: Scope, { settings }: Context): Work<Before> {
  yield* lockLimits();
  return { scope, rules: yield* readRules(settings), now: yield* databaseTime() };
}

function pauseState(pause: Pick<Limit, "until"> | null): string {
  if (!pause) return "not paused";
  return pause.until === null ? "paused" : `paused until ${isoTime(pause.until).replace(/\.\d+Z$/, "Z")}`;
}

function capState(before: Before): string {
  const override = limitFrom(before.rules, before.scope, "override", before.now);
  return override ? `cap ${override.cap}` : configuredState(before);
}

function configuredState({ rules, scope }: Before): string {
  const cap = configuredCap(rules, scope);
  return `${cap === null ? "no cap" : `cap ${cap}`} (configured)`;
}
