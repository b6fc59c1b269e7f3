import { describe, expect, test } from "vitest";
import { defineJob, HttpError } from "../../../src/index.js";
import { times } from "../../engine/claim/gauge.js";
import { alertsOf, kit, secondsIn } from "../../testing/kit.js";

const http = (status, headers = {}) => new HttpError(new Response(null, { status, headers }));
const refusal = (seconds) => http(429, { "retry-after": String(seconds) });
const perKey = { key: (input) => input.customer };
const acme = { customer: "acme" };

/** `answer` gives the error of a call, or nothing for a success. `calls` has the second of each. */
async function scene(options, answer) {
  const calls: number[] = [];
  const job = defineJob({
    name: "call",
    ...options,
    run(input) {
      const second = secondsIn(warden.now());
      calls.push(second);
      const error = answer(input, second, calls.length);
      if (error) throw error;
    },
  });
  const warden = await kit({ jobs: [job] });
  const count = async (state) => (await warden.jobs.list({ state, limit: 500 })).length;
  return { warden, job, calls, count, told: () => alertsOf(warden).map(([type, rule]) => `${rule} ${type}`) };
}

describe.each([
  ["a service", { service: "openai" }, "service-held"],
  ["a key", { perKey }, "keys-held"],
  ["an ordered key", { perKey: { ...perKey, ordered: true } }, "keys-held"],
])("the hold of %s", (_, options, rule) => {
  test("lasts until Retry-After, costs no attempt and raises no alert", async () => {
    const { warden, job, calls, count, told } = await scene(
      { ...options, retry: "none" },
      (_, second) => second < 60 && refusal(60),
    );
    await warden.enqueueMany(
      job,
      times(30, () => acme),
    );
    await warden.advance("20m");
    expect([...new Set(calls)]).toEqual([0, 60]);
    expect(await count("succeeded")).toBe(30);
    expect(told()).toEqual([]);
  });

  test("grows with each failed probe, and is announced once it lasts", async () => {
    const { warden, job, calls, count, told } = await scene(options, (_, second) => second < 1_000 && http(429));
    await warden.enqueue(job, acme);
    await warden.advance("40m");
    expect(calls).toEqual([0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 811, 1_111]);
    expect(await count("succeeded")).toBe(1);
    expect(told()).toEqual([`${rule} incident.opened`, `${rule} incident.resolved`]);
  });

  test("bounds an absurd Retry-After, and spends none of a job's deadline", async () => {
    const errors = [http(503), refusal(999_999), http(503)];
    const retry = { backoff: ["1s"], deadline: "1m" };
    const { warden, job, calls, count } = await scene({ ...options, retry }, (_, __, call) => errors[call - 1]);
    await warden.enqueue(job, acme);
    await warden.advance("61m");
    expect(calls).toEqual([0, 1, 3_601, 3_602]);
    expect(await count("succeeded")).toBe(1);
  });
});

describe.each([
  ["a service", { service: "openai" }, () => refusal(1)],
  ["a key", { perKey }, () => refusal(1)],
  ["a key's breaker", { perKey, breaker: { after: 1, probeEvery: "1s" } }, () => http(503)],
])("under %s", (_, options, error) => {
  test("an urgent job that alone keeps failing lets the others by, and ends as a dead letter", async () => {
    const retry = { maxAttempts: 2, backoff: ["1s"] };
    const { warden, job, count } = await scene({ ...options, retry }, ({ bad }) => bad && error());
    await warden.enqueue(job, { ...acme, bad: true }, { priority: 5 });
    for (let round = 0; round < 8; round++) {
      await warden.enqueue(job, acme);
      await warden.advance("5s");
    }
    expect([await count("succeeded"), await count("dead")]).toEqual([8, 1]);
  });
});

test("jobs that take turns at being refused under a real rate limit all get through", async () => {
  let lastSecond = -1;
  const { warden, job, count, told } = await scene({ service: "openai" }, (_, second) => {
    if (second === lastSecond) return refusal(1);
    lastSecond = second;
    return null;
  });
  await warden.enqueueMany(
    job,
    times(40, () => acme),
  );
  await warden.advance("5m");
  expect(await count("succeeded")).toBe(40);
  expect(told()).toEqual([]);
});

test("with neither a service nor a key, a 429 holds only its own job", async () => {
  const { warden, job, calls } = await scene({}, (_, __, call) => call === 1 && refusal(60));
  await warden.run(job, 1);
  await warden.run(job, 2);
  expect(calls).toEqual([0, 0]);
});

test("a success starts a key's count of errors again", async () => {
  const options = { perKey, breaker: { after: 2 }, retry: { backoff: ["1h"] } };
  const { warden, job, calls } = await scene(options, (_, __, call) => call % 2 === 1 && http(503));
  await warden.enqueueMany(
    job,
    times(6, () => acme),
  );
  await warden.drain();
  expect(calls).toHaveLength(6);
});

test.each([1, 100])("%i dead customers are one incident, and lose no job", async (customers) => {
  const options = { perKey: { ...perKey, ordered: true }, breaker: { after: 3, probeEvery: "10m" } };
  const { warden, job, count, told } = await scene(options, (_, second) => second < 1_500 && http(503));
  await warden.enqueueMany(
    job,
    [...Array(2 * customers).keys()].map((index) => ({ customer: `c${index % customers}` })),
  );
  await warden.advance("50m");
  expect(await count("succeeded")).toBe(2 * customers);
  expect(told()).toEqual(["keys-held incident.opened", "keys-held incident.resolved"]);
});

test("resuming a job type releases all of its keys", async () => {
  const { warden, job, count } = await scene({ perKey }, (_, __, call) => call <= 2 && refusal(600));
  await warden.enqueueMany(job, [acme, { customer: "globex" }]);
  await warden.drain();
  expect((await warden.resume("call")).facts[0]).toBe('Lifted the hold on 2 keys of job type "call".');
  await warden.drain();
  expect(await count("succeeded")).toBe(2);
});

test("a retry that waits behind its key's pause spends none of its deadline", async () => {
  const options = { perKey, retry: { backoff: ["1s"], deadline: "1m" } };
  const { warden, job, count } = await scene(options, (_, __, call) => call <= 2 && http(503));
  await warden.run(job, acme);
  await warden.pause({ job: "call", key: "acme" });
  await warden.advance("10m");
  await warden.resume({ job: "call", key: "acme" });
  await warden.advance("1s");
  expect(await count("succeeded")).toBe(1);
});

test("with a service, keys and a breaker, an outage holds one key and a 429 holds them all", async () => {
  const options = { service: "crm", perKey, breaker: { after: 1, probeEvery: "10m" } };
  const { warden, job, calls } = await scene(options, (_, __, call) => [http(503), null, refusal(60)][call - 1]);
  for (const customer of ["dead", "fine", "refused", "later"]) {
    await warden.enqueue(job, { customer });
    await warden.drain();
  }
  await warden.advance("10m");
  expect(calls).toEqual([0, 0, 0, 60, 60, 600]);
});

test("a dead letter takes over from the breaker of the ordered key that it blocks", async () => {
  const options = { perKey: { ...perKey, ordered: true }, breaker: { after: 2 }, retry: { maxAttempts: 4 } };
  const { warden, job, told } = await scene(options, () => http(500));
  await warden.enqueueMany(job, [acme, acme]);
  await warden.advance("30m");
  expect(told().sort()).toEqual([
    "dead-letters incident.opened",
    "keys-held incident.opened",
    "keys-held incident.resolved",
  ]);
  expect((await warden.status()).heldKeys.keys).toMatchObject([{ cause: "dead-letter", waiting: 1 }]);
});

test("resuming a key gives its failed probe its priority back", async () => {
  const options = { perKey, breaker: { after: 1, probeEvery: "1m" }, retry: { backoff: ["1s"] } };
  const done: unknown[] = [];
  const { warden, job } = await scene(options, ({ urgent }, _, call) =>
    call <= 2 ? http(503) : void done.push(urgent),
  );
  await warden.enqueue(job, { ...acme, urgent: true }, { priority: 5 });
  await warden.enqueue(job, { ...acme, urgent: false });
  await warden.advance("90s");
  await warden.resume({ job: "call", key: "acme" });
  await warden.drain();
  expect(done).toEqual([true, false]);
});
