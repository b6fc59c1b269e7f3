import type { NewJob } from "../job/new-job.js";
import { Spool } from "./spool.js";

const PAGE_JOBS = 2_000;
const PAGE_CHARACTERS = 2_000_000;

/** The jobs of one call have most of their fields in common, so a page holds those once. */
interface Page {
  common: Partial<NewJob>;
  own: Partial<NewJob>[];
}

/** The checked jobs of one call. Only the newest page is in memory, so a short list never touches the disk. */
export class SpooledJobs {
  count = 0;
  /** How many of them have no key, and so are sure to be added. */
  unkeyed = 0;
  newest: NewJob[] = [];
  readonly #older = new Spool<Page>();
  #characters = 0;

  add(job: NewJob): void {
    if (this.newest.length >= PAGE_JOBS || this.#characters >= PAGE_CHARACTERS) {
      this.#older.add(toPage(this.newest));
      this.newest = [];
      this.#characters = 0;
    }
    this.newest.push(job);
    this.#characters += job.input.text.length + (job.input.secrets?.length ?? 0);
    this.count++;
    if (job.key === null) this.unkeyed++;
  }

  *pages(): Generator<NewJob[]> {
    for (const { common, own } of this.#older.pages())
      yield own.map((each) => Object.assign({ ...common }, each) as NewJob);
    yield this.newest;
  }

  clear(): void {
    this.#older.clear();
  }
}

function toPage(jobs: readonly NewJob[]): Page {
  const common = jobs[0] as NewJob;
  const fields = Object.keys(common) as (keyof NewJob)[];
  const differing = fields.filter((field) => jobs.some((job) => job[field] !== common[field]));
  const own = jobs.map((job) => {
    const values: Record<string, unknown> = {};
    for (const field of differing) values[field] = job[field];
    return values;
  });
  return { common, own };
}
