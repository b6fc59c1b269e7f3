import { counted } from "../../base/phrases.js";

/** What keeps PostgreSQL from removing the rows of finished jobs for longest. */
export interface OldestSnapshot {
  kind: "process" | "slot" | "prepared";
  /** The process id, or the name of the replication slot or prepared transaction. */
  id: string;
  application: string | null;
  /** How many transactions have begun since. */
  age: number;
}

/** In transactions. Each can leave a batch of rows that workers have to step over. */
const OLD_AGE = 20_000;

export function isOld(snapshot: OldestSnapshot | null | undefined): snapshot is OldestSnapshot {
  return (snapshot?.age ?? 0) >= OLD_AGE;
}

/** `fact` is a clause to follow "the". */
export function describeSnapshot({ kind, id, application, age }: OldestSnapshot): { fact: string; fix: string } {
  const [holder, fix] = {
    process: [
      `database process ${id}${application ? ` (${application})` : ""}`,
      `Let its transaction end, or end it with "select pg_terminate_backend(${id})". If it serves a replica, end the long query there.`,
    ],
    slot: [`replication slot "${id}"`, "End the long query on its replica, or drop the slot if the replica is gone."],
    prepared: [`prepared transaction "${id}"`, "Commit it or roll it back."],
  }[kind] as [string, string];
  return { fact: `${holder} has held a snapshot for ${counted(age, "transaction")}`, fix };
}
