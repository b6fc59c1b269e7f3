// Stands in for the endpoints of all customers, and prints each event that it accepts.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

let dead = "customer-13";
const seen = new Set();

function answer({ customer, number }, response) {
  const event = `${customer}/${number}`;
  const isFirstTry = !seen.has(event);
  seen.add(event);
  if (customer === dead) return response.writeHead(503).end();
  if (isFirstTry && event === "customer-7/20") return response.writeHead(429, { "retry-after": "1" }).end();
  // Every tenth customer's second event needs a retry, which the third must not overtake.
  if (isFirstTry && event.endsWith("0/2")) return response.writeHead(502).end();
  console.log(event);
  return response.writeHead(204).end();
}

const server = createServer(async (request, response) => {
  if (request.url === "/revive") {
    dead = null;
    return response.end("The endpoint of customer-13 is back.");
  }
  const event = await json(request).catch(() => null);
  return event ? answer(event, response) : response.writeHead(400).end("Send an event as JSON.\n");
});

server.listen(Number(process.env.PORT ?? 4010), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
