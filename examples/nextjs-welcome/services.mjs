// Stands in for the mail provider, the alert channel and the dead-man check. The first mail to bob@ gets a 503.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

let refused = false;

const server = createServer(async (request, response) => {
  const body = await text(request);
  if (!refused && request.url === "/mails" && body.includes("bob@")) {
    refused = true;
    return response.writeHead(503, { "retry-after": "15" }).end();
  }
  console.log(`${request.url} ${body}`);
  return response.end();
});

server.listen(Number(process.env.PORT ?? 4020), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
