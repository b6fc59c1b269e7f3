import { sql } from "../../db/sql.js";
import { only, run, type Work } from "../../db/work.js";
import type { Enqueued } from "../job/new-job.js";

// A receipt commits with an enqueue and holds its answer: the ids, joined by commas, with "=" before one that was
// not created. Consecutive ids can stand as the first and the last, joined by "-".

export function readIds(answer: string): string[] {
  const range = /^(\d+)-(\d+)$/.exec(answer);
  if (!range) return answer.split(",");
  const ids: string[] = [];
  for (let id = BigInt(range[1] as string), last = BigInt(range[2] as string); id <= last; id++) ids.push(String(id));
  return ids;
}

export function* writeReceipt(id: string, answers: readonly Enqueued[]): Work<void> {
  const answer = answers.map((each) => (each.created ? each.id : `=${each.id}`)).join(",");
  yield* run(sql`insert into jobwarden.receipts values (${id}, jobwarden.now(), ${answer})`);
}

/**
 * The answer of an enqueue whose reply was lost, or null if it did not commit. The insert waits for an enqueue that
 * is still committing, and takes the receipt's place so that one still on its way never can.
 */
export function* claimReceipt(id: string): Work<Enqueued[] | null> {
  const { answer } = yield* only<{ answer: string | null }>(sql`
    insert into jobwarden.receipts as r values (${id}, jobwarden.now(), null)
    on conflict (id) do update set at = r.at returning answer`);
  if (answer === null) return null;
  return readIds(answer).map((each) => ({ id: each.replace("=", ""), created: !each.startsWith("=") }));
}
