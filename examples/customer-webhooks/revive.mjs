// Brings the dead endpoint back.
const response = await fetch(`${process.env.ENDPOINTS_URL ?? "http://127.0.0.1:4010"}/revive`, { method: "PUT" });
console.log(await response.text());
