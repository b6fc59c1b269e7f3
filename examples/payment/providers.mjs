// Stand-ins for a payment provider and a mail service. The first loses an answer, and the second is down for one call.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** By idempotency key. */
const charges = new Map();
let paid = 0;
let receiptCalls = 0;

function charge({ card, cents }, key, response) {
  if (charges.has(key)) return response.end(JSON.stringify(charges.get(key)));
  if (card === "card-declined") return response.end(JSON.stringify({ id: `declined-${key}`, status: "declined" }));
  const made = { id: `charge-${++paid}`, status: "paid" };
  charges.set(key, made);
  console.log(`Charged ${cents} cents to ${card} as ${made.id}`);
  return paid === 1 ? response.destroy() : response.end(JSON.stringify(made));
}

function sendReceipt({ chargeId, email }, response) {
  if (++receiptCalls === 1) return response.writeHead(503).end();
  console.log(`Sent the receipt for ${chargeId} to ${email}`);
  return response.end("{}");
}

const server = createServer(async (request, response) => {
  const body = await json(request).catch(() => undefined);
  if (!body) return response.writeHead(400).end();
  if (request.url === "/charges") return charge(body, request.headers["idempotency-key"], response);
  return sendReceipt(body, response);
});

server.listen(Number(process.env.PORT ?? 4013), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
