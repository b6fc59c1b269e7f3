// A flaky webhook receiver on this machine: node receiver.mjs [PORT]
// GET /summary gives its counts, and GET /records the events behind them.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const GONE_CUSTOMER = "customer-13";

/** What goes wrong on an event's first calls, by its number. Most events have no trouble. */
const TROUBLES = [
  { every: 97, calls: ["reset", 503] },
  { every: 53, calls: ["lost answer"] },
  { every: 41, calls: [429] },
  { every: 29, calls: [502] },
];

/** By event id. */
const records = new Map();

function receive({ id, customer }, key, response) {
  const record = records.get(id) ?? { id, calls: 0, keys: [], accepted: 0, refused: 0 };
  records.set(id, record);
  if (!record.keys.includes(key)) record.keys.push(key);
  const number = Number(/\d+$/.exec(id)?.[0]);
  const trouble = TROUBLES.find(({ every }) => number % every === 0)?.calls[record.calls];
  record.calls++;

  if (trouble === "reset") return response.destroy();
  if (typeof trouble === "number")
    return response.writeHead(trouble, trouble === 429 ? { "retry-after": "1" } : {}).end();
  if (customer === GONE_CUSTOMER) {
    record.refused++;
    return response.writeHead(410).end();
  }
  record.accepted++;
  // The sender cannot know that this one arrived, and sends it again under the same idempotency key.
  return trouble === "lost answer" ? response.destroy() : response.writeHead(204).end();
}

function summary() {
  const all = [...records.values()];
  const count = (test) => all.filter(test).length;
  return {
    calls: all.reduce((total, { calls }) => total + calls, 0),
    delivered: count(({ accepted }) => accepted > 0),
    deliveredAgain: count(({ accepted }) => accepted > 1),
    refusedForGood: count(({ refused }) => refused > 0),
  };
}

const server = createServer(async (request, response) => {
  if (request.method === "GET") {
    const answer = request.url === "/records" ? [...records.values()] : summary();
    return response.writeHead(200, { "content-type": "application/json" }).end(`${JSON.stringify(answer)}\n`);
  }
  const event = await json(request).catch(() => undefined);
  if (typeof event?.id !== "string") return response.writeHead(400).end("Send a JSON object with an id.\n");
  return receive(event, request.headers["idempotency-key"], response);
});

server.listen(Number(process.argv[2] ?? 4010), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
