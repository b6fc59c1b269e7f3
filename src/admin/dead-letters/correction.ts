import { requireKeyForSecrets, type Settings } from "../../app/config.js";
import { UsageError } from "../../base/errors.js";
import { counted } from "../../base/phrases.js";
import { scrubAndCut } from "../../base/secrets/redact.js";
import { isSealed } from "../../base/secrets/seal.js";
import { decode, encode, toDisplay } from "../../base/values/codec.js";
import { loadValue, type StoredValue } from "../../base/values/stored-value.js";
import type { Database } from "../../db/store.js";
import { checkInput } from "../../engine/enqueue/prepare-job.js";
import type { JobDefinition } from "../../engine/job/define-job.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import { publishedPolicy, withPublished } from "../../engine/job/find-job.js";
import { definitionNamed } from "../../engine/settle/on-dead-client.js";
import { readSteps } from "../actions/rewind-queries.js";
import type { SkippedJob } from "../api.js";
import {
  describeCorrection,
  holdsMask,
  refuseStaleWork,
  restoreMasked,
  type StepsChoice,
  warnOfSpentSteps,
} from "./corrected-input.js";
import type { Death } from "./dead-letter-search.js";
import { hasCheckpoint, type InputAndRefs, readDeadInput, readOnceSteps, readReplayedFailures } from "./queries.js";

/** A dead letter's new input, checked and ready to store. */
export interface Correction extends InputAndRefs {
  groupKey: string | null;
  /** For the audit log. */
  description: string;
  secretValues: string[];
  warnings: string[];
}

interface CorrectionRequest extends StepsChoice {
  input: unknown;
}

export async function prepareCorrection(
  db: Database,
  settings: Settings,
  selected: { deaths: readonly Death[]; skipped: readonly SkippedJob[] },
  { input: given, ...choice }: CorrectionRequest,
): Promise<Correction> {
  const { id, name } = theOnlyDeath(selected);
  const job = await definitionFor(db, settings, name);
  const stored = await db.read(() => readDeadInput(id));
  if (!stored) throw new UsageError(`Job ${id} is no longer a dead letter: someone else has just dealt with it.`);

  const { keyring } = settings;
  // Encoding first refuses cycles and the like, which the comparisons below could not walk.
  const text = encode(given, `The input of "${name}"`);
  const copy = decode(text);
  const shown = toDisplay(stored.input.text);
  // The old secrets are opened only when needed, so a job whose key is lost can still be given a whole new input.
  const value = holdsMask(copy)
    ? restoreMasked({ given: copy, shown, original: loadValue(stored.input, keyring).value })
    : given;
  const { input, refs, groupKey } = await checkInput(job, value, keyring);
  refuseUnsealing(id, stored.input, input);
  const { secretValues } = loadValue(input, keyring);
  const earlier = await db.read(function* () {
    return {
      steps: yield* readSteps([id]),
      failedSteps: yield* readReplayedFailures(id),
      onceSteps: yield* readOnceSteps(id),
      checkpoint: yield* hasCheckpoint(id),
    };
  });
  refuseStaleWork(id, earlier, choice);
  return {
    input,
    groupKey,
    // Refs that were given at enqueue or inherited cannot be worked out again, so the stored ones stay underneath.
    refs: { ...stored.refs, ...refs },
    description: scrubAndCut(describeCorrection(toDisplay(text), shown), 1000, secretValues),
    secretValues,
    warnings: warnOfSpentSteps(earlier, choice),
  };
}

function theOnlyDeath({ deaths, skipped }: { deaths: readonly Death[]; skipped: readonly SkippedJob[] }): Death {
  const [death] = deaths;
  if (death && deaths.length === 1 && skipped.length === 0) return death;
  const cause = skipped[0]?.message ?? `The selection matches ${counted(deaths.length, "dead letter")}; give one id.`;
  throw new UsageError(`A corrected input is for exactly one dead letter. ${cause}`);
}

async function definitionFor(db: Database, settings: Settings, name: string): Promise<JobDefinition> {
  const configured = definitionNamed(settings.jobs, name);
  if (configured?.run) return configured;
  if (configured) return withPublished(configured, await publishedPolicy(db, name), settings);
  const policy = (await db.read(readJobPolicies)).get(name);
  if (!policy || policy.inputNeedsCode) {
    throw new UsageError(
      `A corrected input for "${name}" cannot be checked without the job's code. Use a config that lists it in jobs.`,
    );
  }
  requireKeyForSecrets({ policy }, settings);
  return { policy };
}

function refuseUnsealing(id: string, before: StoredValue, after: StoredValue): void {
  if (before.secrets === null || after.secrets === null || !isSealed(before.secrets) || isSealed(after.secrets)) return;
  throw new UsageError(
    `The secrets of job ${id} are sealed, and with no key here the new ones would not be. ` +
      "Set JOBWARDEN_KEY or encryptionKeys.",
  );
}
