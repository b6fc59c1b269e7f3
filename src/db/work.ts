import { type Sql, sql } from "./sql.js";

/**
 * Statements and the logic between them, as a generator: it yields a statement and is resumed with its rows.
 *
 * That lets one piece of code serve both stores. PostgreSQL awaits each statement; SQLite runs the whole of it
 * synchronously, so nothing else can slip into its transaction.
 *
 * Rows come back with camelCase keys and integers as numbers. An id can pass 2^53, so select it as
 * `cast(j.id as text) as id`, and then order by `j.id`: a bare `id` would sort the text.
 */
export type Work<T> = Generator<Sql, T, unknown[]>;

export function* rows<Row>(statement: Sql): Work<Row[]> {
  return (yield statement) as Row[];
}

export function* first<Row>(statement: Sql): Work<Row | undefined> {
  return (yield* rows<Row>(statement))[0];
}

/** The row of a statement that always has one, such as an aggregate or a plain insert. */
export function* only<Row>(statement: Sql): Work<Row> {
  const row = yield* first<Row>(statement);
  if (row === undefined) throw new Error("A statement that always returns a row returned none.");
  return row;
}

export function* holds(condition: Sql): Work<boolean> {
  return (yield* first(sql`select 1 where ${condition}`)) !== undefined;
}

/** A text with a character for each condition: "1" if it holds and "0" if not. */
export function digitsOf(conditions: readonly Sql[]): Sql {
  return conditions.reduce((all, each) => sql`${all} || case when ${each} then '1' else '0' end`, sql`''`);
}

/** Several conditions in one statement. */
export function* whichHold<Name extends string>(conditions: Record<Name, Sql>): Work<Record<Name, boolean>> {
  const { digits } = yield* only<{ digits: string }>(sql`select ${digitsOf(Object.values(conditions))} as digits`);
  return Object.fromEntries(Object.keys(conditions).map((name, index) => [name, digits[index] === "1"])) as Record<
    Name,
    boolean
  >;
}

export function* run(statement: Sql): Work<void> {
  yield statement;
}

/** The database's time in epoch milliseconds. No decision rests on a process's own clock. */
export function* databaseTime(): Work<number> {
  return (yield* only<{ now: number }>(sql`select jobwarden.now() as now`)).now;
}

export function driveSync<T>(work: Work<T>, execute: (statement: Sql) => unknown[]): T {
  let step = work.next();
  while (!step.done) step = work.next(execute(step.value));
  return step.value;
}

export async function drive<T>(work: Work<T>, execute: (statement: Sql) => Promise<unknown[]>): Promise<T> {
  let step = work.next();
  while (!step.done) step = work.next(await execute(step.value));
  return step.value;
}

/** Makes objects with camelCase keys from rows that a driver gives as arrays. */
export function rowReader(columns: readonly string[]): (values: unknown[]) => Record<string, unknown> {
  const keys = columns.map((name) => name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase()));
  return (values) => {
    const row: Record<string, unknown> = {};
    for (let index = 0; index < keys.length; index++) row[keys[index] as string] = values[index];
    return row;
  };
}

export function* inChunks<T, R>(items: readonly T[], size: number, each: (chunk: T[]) => Work<R>): Work<R[]> {
  const results: R[] = [];
  for (let start = 0; start < items.length; start += size) results.push(yield* each(items.slice(start, start + size)));
  return results;
}
