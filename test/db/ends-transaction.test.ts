import pg from "pg";
import { expect, it, onTestFinished } from "vitest";
import { endsTransaction } from "../../src/db/postgres/ends-transaction.js";
import { describePostgres } from "../support/databases.js";

const atomic = "create or replace function one() returns int language sql begin atomic";

const endings = [
  "commit",
  " COMMIT WORK;",
  "end transaction",
  "abort",
  "rollback",
  "rollback and chain",
  "commit and chain",
  "begin; select 1;commit; begin",
  "-- it's time\ncommit",
  "/* a /* nested ' */ one */ commit",
  "select '\\'; commit",
  "select E'\\''; commit",
  "select E'a''\\''; commit",
  "select date'2026-01-01', '--'; commit",
  'select 1 as "it\'s"; commit',
  "select 1 as a$b$; commit",
  "select $a$ $$ ' $a$; commit",
  `${atomic} select 1; end; commit`,
  "create or replace procedure nothing() language sql begin atomic end; end",
];

const others = [
  "begin",
  "savepoint a; rollback to a",
  "savepoint a; ROLLBACK WORK /* only a part */ TO SAVEPOINT a; release a",
  'savepoint "a"; rollback transaction to"a"',
  "select case when true then 1 end",
  "select 1 as commit",
  "select '; commit', 'it''s; end'",
  "select E'\\'; commit'",
  'select 1 as "; commit"',
  "select 1 -- ; commit",
  "select 1 /* /* */ ; commit */",
  "do $$ begin perform 1; end $$",
  "select $é$; commit $é$",
  "create temp table t (n int) on commit drop",
  "prepare transactions as select 1",
  `${atomic} select 1; select case when true then 1 end; end`,
];

describePostgres("which statements end a transaction", (store) => {
  it("is judged as the server judges it", async () => {
    const client = new pg.Client((await store.create()).url);
    await client.connect();
    onTestFinished(() => client.end());
    for (const text of [...endings, ...others]) {
      await client.query("begin; set local test.mark = 'open'");
      await client.query(text);
      const { rows } = await client.query("select current_setting('test.mark') <> 'open' as ended");
      await client.query("rollback");
      const ends = endings.includes(text);
      expect([text, endsTransaction(text), rows[0].ended]).toEqual([text, ends, ends]);
    }
    // A server has these switched off by default.
    expect(endsTransaction("prepare transaction 'a'")).toBe(true);
    await expect(client.query("begin; do $$ begin commit; end $$")).rejects.toThrow("invalid transaction termination");
  });
});
