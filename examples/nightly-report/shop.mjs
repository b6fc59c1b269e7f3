// A stand-in shop with five pages of orders for any day. It leaves the first request for page 3 unanswered.
import { createServer } from "node:http";

const PAGES = 5;
const PAGE_SIZE = 100;
let hasHung = false;

const server = createServer((request, response) => {
  const page = Number(new URL(request.url, "http://127.0.0.1").searchParams.get("page"));
  if (page === 3 && !hasHung) {
    hasHung = true;
    return console.log("Page 3 hangs");
  }
  console.log(`Page ${page} served`);
  const orders = Array.from({ length: PAGE_SIZE }, (_, index) => ({
    cents: 10 * ((page - 1) * PAGE_SIZE + index + 1),
  }));
  return response.end(JSON.stringify({ pages: PAGES, orders }));
});

server.listen(Number(process.env.PORT ?? 4014), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
