/** Multiplies the one waiting job of a name inside the database, which is much quicker than enqueueing as many. */
export async function copyJob(database, name, total) {
  const columns = "created_at, run_at, priority, rank, name, queue, input, group_key";
  const uuid = database.kind === "postgres" ? "gen_random_uuid()" : "uuid";
  await database.query(`
    WITH RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < ${total}),
      original AS MATERIALIZED (SELECT * FROM jobwarden.jobs WHERE name = '${name}')
    INSERT INTO jobwarden.jobs (uuid, ${columns}) SELECT ${uuid}, ${columns} FROM original, copies`);
}
