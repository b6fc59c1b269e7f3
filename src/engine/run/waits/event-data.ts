/*
 * What `ctx.waitFor` gives. As for a job's input, what the schema made of an event is stored with its secrets, and the
 * present schema only adds what is new or could not be stored: see base/values/schema-output.ts.
 */
import { alike, reshape, storablePart, withEarlierValues } from "../../../base/values/schema-output.js";
import { loadValue, type StoredValue, withMade } from "../../../base/values/stored-value.js";
import type { JournalEntry } from "../steps/journal.js";
import { trailOf } from "../steps/path.js";
import { learnSecrets, loadCheckpoint, type Vault } from "../steps/stored-result.js";

/** Runs a wait's schema. */
export type Parse = (data: unknown) => Promise<unknown>;

/** What a wait has given. A stored format. */
interface Made {
  result: unknown;
  /** Only if a part of the result could not be stored: the data of which the schema makes it again. */
  source?: [unknown];
}

interface Given {
  data: unknown;
  /** The event with what was made of it, if that is not on record yet. */
  kept: StoredValue | null;
}

/** For an event that has just ended its wait. Nothing is `kept` if the handler gets it as it is. */
export async function takeEvent(event: StoredValue, parse: Parse | undefined, vault: Vault): Promise<Given> {
  if (!parse) return { data: dataOf(event, vault), kept: null };
  const data = await parse(dataOf(event, vault));
  // Loaded again, since a schema may change what it is given.
  const original = dataOf(event, vault);
  return { data, kept: alike(original, data) ? null : keep(event, await madeOf(data, original, parse), vault) };
}

/** For a finished wait. `note` is its entry of kind `made`, which has what was made after its own entry was closed. */
export async function replayEvent(
  finished: JournalEntry & { value: StoredValue },
  note: StoredValue | undefined,
  parse: Parse | undefined,
  vault: Vault,
): Promise<Given> {
  const original = dataOf(finished.value, vault);
  // A person may have restarted the job since the note, and delivered other data.
  const event = note && alike(dataOf(note, vault), original) ? note : finished.value;
  const load = () => loadValue(event, vault.keyring).made?.[0] as Made | undefined;
  // Undefined for data that no handler has had yet, such as what a person has delivered. A note is newer than the trail.
  const earlier = load() ?? (!note && trailOf(finished).givenAsIs ? { result: original } : undefined);
  const source = () => (earlier?.source ? load()?.source?.[0] : dataOf(event, vault));
  const isWhole = earlier !== undefined && !earlier.source;
  if (!parse) return { data: isWhole ? earlier.result : source(), kept: null };

  let fresh: unknown;
  try {
    fresh = await parse(source());
  } catch (error) {
    // Later steps have built on what it gave, so a stricter schema comes too late.
    if (isWhole) return { data: earlier.result, kept: null };
    throw error;
  }
  const data = withEarlierValues(fresh, earlier?.result);
  if (earlier && alike(earlier.result, storablePart(data).part)) return { data, kept: null };
  return { data, kept: keep(event, await madeOf(data, source(), parse), vault) };
}

/** A copy of its own at each call. The attempt learns the secrets. */
function dataOf(event: StoredValue, vault: Vault): unknown {
  return loadCheckpoint(event, vault).value;
}

async function madeOf(output: unknown, original: unknown, parse: Parse): Promise<Made> {
  const { part, whole } = storablePart({ result: output });
  const { result } = part as Made;
  if (whole) return { result };
  // The defaults inside an instance of a class can be kept only as data for the schema, if it makes the same of that.
  const fields = storablePart(output, true).part;
  const withDefaults = () => storablePart(reshape(original, fields, false)).part;
  const fits = await parse(withDefaults()).then(
    (again) => alike(fields, storablePart(again, true).part),
    () => false,
  );
  return { result, source: [fits ? withDefaults() : original] };
}

function keep(event: StoredValue, made: Made, vault: Vault): StoredValue {
  const { keyring } = vault;
  const secretPaths = vault.secretPaths.flatMap((path) => [`result.${path}`, `source.${path}`]);
  const kept = withMade(event, made, { what: "What the schema made of the event", secretPaths, keyring });
  learnSecrets(vault, loadValue(kept, keyring).secretValues);
  return kept;
}
