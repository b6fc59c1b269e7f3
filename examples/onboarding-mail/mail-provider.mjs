// A stand-in mail provider. Its first answer is 502, and it takes only the key "current".
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const sent = new Set();
let calls = 0;

const server = createServer(async (request, response) => {
  const mail = await json(request).catch(() => undefined);
  if (!mail) return response.writeHead(400).end();
  if (++calls === 1) return response.writeHead(502).end();
  if (request.headers.authorization !== "Bearer current") return response.writeHead(401).end();

  const key = request.headers["idempotency-key"];
  if (!sent.has(key)) console.log(`Sent "${mail.subject}" to ${mail.to}`);
  sent.add(key);
  return response.writeHead(202).end();
});

server.listen(Number(process.env.PORT ?? 4011), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
