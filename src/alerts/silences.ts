import { attributionOptions, readAttribution, readAuthor } from "../admin/actions/attribution.js";
import { insertAuditEntry } from "../admin/actions/audit.js";
import { readDigits } from "../admin/actions/selection.js";
import { DAY, formatDuration } from "../base/duration.js";
import { UsageError } from "../base/errors.js";
import { toId } from "../base/ids.js";
import { optional, readChoice, readDurationAtLeast, readFlag, readName, readOptions } from "../base/options.js";
import { command } from "../base/phrases.js";
import type { Database } from "../db/store.js";
import { readIncidentId, requireIncident } from "./find-incident.js";
import { ruleNames } from "./message.js";
import { wakeIncidents } from "./queries.js";
import { describeTarget, type SilenceView } from "./silence.js";
import { insertSilence, liftSilence } from "./silences-store.js";

const LONGEST_MS = 90 * DAY;

export async function silence(db: Database, options: unknown): Promise<SilenceView> {
  const call = "incidents.silence";
  const given = readOptions(options, call, ["incident", "rule", "subject", "all", "for", ...attributionOptions]);
  const target = {
    incident: optional(given.incident, (id) => readIncidentId(id, `${call}: incident`)),
    rule: optional(given.rule, (rule) => readChoice(rule, `${call}: rule`, ruleNames)),
    subject: optional(given.subject, (subject) => readName(subject, `${call}: subject`)),
  };
  const ways = [target.incident, target.rule ?? target.subject, readFlag(given.all, `${call}: all`)];
  if (ways.filter(Boolean).length !== 1) {
    throw new UsageError("Say what to silence, in one way: an incident, or a rule and/or a subject, or all.");
  }
  if (given.for === undefined) throw new UsageError(`${call}: a silence needs an end. Give for, such as "2h".`);
  const forMs = readDurationAtLeast(given.for, `${call}: for`, 1_000);
  if (forMs > LONGEST_MS) {
    throw new UsageError(
      `A silence lasts ${formatDuration(LONGEST_MS)} at most. To do without a rule for good, switch it off in alerts.rules.`,
    );
  }
  const { actor, reason } = readAttribution(given, call);
  if (reason === null) throw new UsageError(`${call}: a silence needs a reason, so that others know when to lift it.`);

  return await db.write(function* () {
    // First, because it locks the incidents in the same order as a check.
    yield* wakeIncidents();
    if (target.incident !== null && (yield* requireIncident(target.incident)).resolvedAt !== null) {
      throw new UsageError(`Incident ${target.incident} is resolved. For those to come, silence its rule or subject.`);
    }
    const made = yield* insertSilence(target, forMs, { actor, reason });
    const detail = `silence ${made.id}, for ${formatDuration(forMs)}`;
    yield* insertAuditEntry({ action: "silence", actor, reason, subject: describeTarget(made), detail });
    return made;
  });
}

export async function unsilence(db: Database, given: unknown, options: unknown): Promise<SilenceView> {
  const call = "incidents.unsilence";
  const id = readDigits(given, `${call}: the id`);
  const author = readAuthor(options, call);
  return await db.write(function* () {
    yield* wakeIncidents();
    const lifted = toId(id) === null ? undefined : yield* liftSilence(id);
    if (!lifted) {
      throw new UsageError(
        `No silence ${id} is in force. See those that are with ${command("incidents", "silences")}.`,
      );
    }
    yield* insertAuditEntry({
      action: "unsilence",
      ...author,
      subject: describeTarget(lifted),
      detail: `silence ${id}`,
    });
    return lifted;
  });
}
