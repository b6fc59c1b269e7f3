import { randomUUID } from "node:crypto";
import pg from "pg";

export async function runOnServer(serverUrl: string, sql: string) {
  const client = new pg.Client({ connectionString: serverUrl });
  await client.connect();
  try {
    await client.query(sql);
  } finally {
    await client.end();
  }
}

/** A role that may log in and nothing else. Its `url` is the server's, with that login. */
export async function createPlainRole(serverUrl: string) {
  const [name, password] = [`plain_${randomUUID().replaceAll("-", "")}`, randomUUID()];
  await runOnServer(serverUrl, `CREATE ROLE ${name} LOGIN PASSWORD '${password}'`);
  const url = Object.assign(new URL(serverUrl), { username: name, password }).href;
  return { name, url, drop: () => runOnServer(serverUrl, `DROP ROLE ${name}`) };
}
