import { batched } from "../../base/batcher.js";
import type { Database } from "../../db/store.js";
import type { Fence } from "../claim/claim.js";
import { needsLocks } from "../enqueue/postgres-enqueue.js";
import type { Hooks } from "../hooks.js";
import type { EnqueueStore } from "../store.js";
import { openWaits } from "../wait/open.js";
import { waitKey } from "../wait/queries.js";
import type { WaitOrder, WaitState } from "../wait/wait.js";
import { JournalRoom } from "./journal-room.js";
import type { JournalEntry } from "./steps/journal.js";
import { readJournals } from "./steps/journal-reads.js";
import { checkFences, type JournalWrite, writeJournal } from "./steps/journal-writes.js";

const BATCH_SIZE = 200;
/** A call of more children than this gains nothing from sharing a transaction. */
const FEW_CHILDREN = 100;

interface WaitStart {
  write: JournalWrite;
  step: string;
  order: WaitOrder;
}

/** The journals of one worker's attempts. What they ask at the same moment shares a transaction. */
export interface Journals {
  /**
   * Null if the fence refuses it: the journal may since have been rewound, or have lost its secrets with the job's end. Of a
   * large journal it gives only the size.
   */
  read(fence: Fence): Promise<JournalEntry[] | number | null>;
  /** For an attempt that has reserved that size in the `room`. */
  readLarge(fence: Fence): Promise<JournalEntry[] | null>;
  readonly room: JournalRoom;
  /** False if the fence refuses it. */
  write(write: JournalWrite): Promise<boolean>;
  /** Null if the fence refuses it. */
  openWait(start: WaitStart): Promise<WaitState | null>;
}

export function journalsOn(db: Database & EnqueueStore, hooks: readonly Hooks[]): Journals {
  const { dialect } = db;
  const newWriter = () =>
    batched(BATCH_SIZE, (writes: JournalWrite[]) =>
      db.write(() => writeJournal(dialect, writes), { alone: "journal" }),
    );
  // While PostgreSQL commits one half of the jobs' steps, the other half runs. A job keeps to one, so its writes stay in order.
  const even = newWriter();
  const odd = dialect === "postgres" ? newWriter() : even;

  const startWaits = (starts: WaitStart[]) =>
    db.writeJobs(starts.flatMap(jobsOf), function* () {
      const held = yield* writeJournal(
        dialect,
        starts.map(({ write }) => write),
      );
      const waits = starts.map(({ write, step, order }) => ({ id: write.fence.id, step, order }));
      const states = yield* openWaits(
        dialect,
        waits.filter((_, index) => held[index]),
      );
      return waits.map((wait, index) => (held[index] && states.get(waitKey(wait))) || null);
    });
  const startWait = batched(BATCH_SIZE, startWaits);
  const read = (fences: Fence[], onlySmall = true) =>
    db.read(function* () {
      const journals = yield* readJournals(
        fences.map(({ id }) => id),
        hooks,
        { onlySmall },
      );
      // Afterwards, so that the answer holds for all that was read.
      const holds = yield* checkFences(fences);
      return fences.map((fence, index) => (holds(fence) && journals[index]) || null);
    });
  const readTogether = batched(BATCH_SIZE, read);

  return {
    // Long journals can be too much for one statement's time together.
    read: (fence) => readTogether(fence).catch(async () => (await read([fence]))[0] ?? null),
    readLarge: async (fence) => (await read([fence], false))[0] as JournalEntry[] | null,
    room: new JournalRoom(),
    write: (write) => (Number(write.fence.id.at(-1)) % 2 === 0 ? even : odd)(write),
    async openWait(start) {
      const jobs = jobsOf(start);
      if (jobs.length <= FEW_CHILDREN && !jobs.some(needsLocks)) return await startWait(start);
      return (await startWaits([start]))[0] ?? null;
    },
  };
}

function jobsOf({ order }: WaitStart) {
  return order.kind === "jobs" ? order.jobs : [];
}
