// A stand-in CRM that upserts contacts by e-mail address. At 5,000 contacts it leaves one request unanswered.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const contacts = new Map();
let requests = 0;
let hasHung = false;

const server = createServer(async (request, response) => {
  const chunk = await json(request).catch(() => undefined);
  if (!Array.isArray(chunk)) return response.writeHead(400).end();
  requests++;
  if (contacts.size >= 5000 && !hasHung) {
    hasHung = true;
    return console.log("The CRM hangs. Kill the worker now.");
  }
  for (const contact of chunk) contacts.set(contact.email, contact);
  console.log(`The CRM has ${contacts.size} contacts after ${requests} requests.`);
  return response.writeHead(204).end();
});

server.listen(Number(process.env.PORT ?? 4012), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
