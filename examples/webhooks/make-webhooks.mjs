// Prints webhooks as JSON Lines: node make-webhooks.mjs [COUNT] [URL] > webhooks.jsonl
const [count = "10000", url = "http://127.0.0.1:4010/hooks"] = process.argv.slice(2);
if (!/^\d+$/.test(count) || !URL.canParse(url)) {
  console.error("Usage: node make-webhooks.mjs [COUNT] [URL] > webhooks.jsonl");
  process.exit(2);
}

for (let number = 1; number <= Number(count); number++) {
  const customer = `customer-${number % 250}`;
  const body = { id: `event-${number}`, type: "invoice.paid", customer, cents: 100 + ((number * 37) % 9900) };
  console.log(JSON.stringify({ url, body }));
}
