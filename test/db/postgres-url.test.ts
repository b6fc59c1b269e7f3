import { expect, test } from "vitest";
import { driverOptions } from "../../src/db/postgres/url.js";

const base = "postgres://jobs:p%40ss@127.0.0.1/app";

test.each([
  ["the default", {}, "", {}, 5_000],
  ["PGCONNECT_TIMEOUT", {}, "", { PGCONNECT_TIMEOUT: "20" }, 20_000],
  ["the URL's before the variable", {}, "?connect_timeout=15", { PGCONNECT_TIMEOUT: "20" }, 15_000],
  ["a Pool's before the URL's", { connectionTimeoutMillis: 2_000 }, "?connect_timeout=15", {}, 2_000],
  ["a minute for 0", {}, "?connect_timeout=0", {}, 60_000],
])("the connect timeout is %s", (_, pool, query, env, ms) => {
  expect(driverOptions({ ...pool, connectionString: base + query }, env).connectionTimeoutMillis).toBe(ms);
});

test.each([
  ["sslrootcert=system", "sslmode=verify-full"],
  ["options=-c%20a%3Db&sslmode=require", "options=-c%20a%3Db&sslmode=verify-full"],
  ["sslmode=require&uselibpqcompat=true", "sslmode=require&uselibpqcompat=true"],
  ["ssl=false", "sslmode=disable"],
  ["ssl=false&sslmode=verify-full", "sslmode=verify-full"],
  ["ssl=true", "ssl=true"],
])("pg gets ?%s as ?%s", (given, passed) => {
  expect(driverOptions({ connectionString: `${base}?${given}` }, {}).connectionString).toBe(`${base}?${passed}`);
});

test.each([
  ["sslrootcert=system&sslmode=disable", /Remove one of them/],
  ["connect_timeout=10s", /connect_timeout is not a number/],
])("?%s is refused", (query, message) => {
  expect(() => driverOptions({ connectionString: `${base}?${query}` }, {})).toThrow(message);
});
