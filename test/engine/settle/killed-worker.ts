/**
 * Leaves a waiting job as a worker does that was killed in the middle of it ten minutes ago. With `live`, no watchdog
 * has noticed yet.
 */
export async function leaveRunning(database, id: string, state: "live" | "lost", timeoutMs = 100, attempt = 1) {
  const at = Date.now() - 600_000;
  const worker = `killed-${id}`;
  await database.query(`
    insert into jobwarden.workers (id, role, state, host, pid, slots, timeout_ms, started_at, renewed_at)
    values ('${worker}', 'worker', '${state}', 'gone', 1, 1, ${timeoutMs}, ${at}, ${at})`);
  await database.query(`
    update jobwarden.jobs set worker = '${worker}', claim = 1, attempts = ${attempt}, version = 1, started_at = ${at},
      moved_at = ${at}, first_attempt_at = ${at}, progress_ms = 3600000, hard_ms = 3600000
    where id = ${id}`);
  if (!database.url.startsWith("postgres")) return;
  await database.query(`
    insert into jobwarden.claims select worker, claim, 0, name, queue, array[id] from jobwarden.jobs where id = ${id}`);
}
