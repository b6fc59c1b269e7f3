import { inspect } from "node:util";
import { expect, test } from "vitest";
import { email } from "../../../src/alerts/channels/email.js";
import { readServer } from "../../../src/alerts/channels/smtp-options.js";
import { UsageError } from "../../../src/base/errors.js";
import { closedPort } from "../../engine/job/real-failures.js";
import { gate } from "../../support/wait.js";
import { addresses, alertOf, failure, send } from "./alerts.js";
import { SECRET, smtpReply, startSmtp } from "./services.js";

const withLogin = (url) => url.replace("//", `//ada:${SECRET}@`);

test("a mail arrives as text and HTML, for every recipient", async () => {
  const { url, mails } = await startSmtp();
  const to = '"Lee, Sam" <sam@example.test>, dana@example.test';
  const channel = email({ url: url.replace("//", "//ada%40example.test:p%2Fw@"), ...addresses, to });
  await send(channel, alertOf("incident.opened", { owner: "Søren 語" }));
  expect(mails).toMatchObject([
    {
      user: "ada@example.test:p/w",
      recipients: ["sam@example.test", "dana@example.test"],
      subject: "[production, incident 7] Failed jobs: send-mail",
      headers: { from: addresses.from, to, "auto-submitted": "auto-generated" },
      text: expect.stringContaining("Owner: Søren 語\nFirst action: Rotate the mail key"),
      html: expect.stringContaining("Søren 語"),
    },
  ]);
  expect(inspect(channel, { showHidden: true, depth: null })).not.toMatch(/ada|127/);
});

test("the mails of one incident make a thread, and a repeat keeps its Message-ID", async () => {
  const { url, mails } = await startSmtp();
  const channel = email({ url, ...addresses });
  await send(channel, alertOf(), { id: "msg_a" });
  await send(channel, alertOf(), { id: "msg_a" });
  await send(channel, alertOf("incident.resolved"));
  await send(channel, alertOf("incident.opened", { id: "8" }));
  const [first, repeat, resolved, other] = mails.map(({ headers }) => headers);
  expect(repeat["message-id"]).toBe(first["message-id"]);
  expect(resolved["message-id"]).not.toBe(first["message-id"]);
  expect(resolved).toMatchObject({ references: first.references, "in-reply-to": first.references });
  expect(resolved.subject).toBe(`Re: ${first.subject}`);
  expect(other.references).not.toBe(first.references);
  expect(mails[2].text).toMatch(/^RESOLVED/);
});

test("refs: false keeps refs out of the mail", async () => {
  const { url, mails } = await startSmtp();
  await send(email({ url, ...addresses, refs: false }));
  expect(mails[0].text + mails[0].html).not.toContain("acme");
});

test.each([
  ["onAuth", 535, true, /refused the login \(SMTP 535\)/],
  ["onAuth", 454, false, /cannot take the mail now/],
  ["onMailFrom", 553, true, /Check "from"/],
  ["onRcptTo", 550, true, /every recipient/],
  ["onRcptTo", 451, false, /SMTP 451/],
  ["onData", 554, true, /refused the mail/],
])("%s answered with %i is permanent: %s", async (stage, code, permanent, message) => {
  const { url } = await startSmtp({
    [stage]: (given, _session, done) =>
      stage === "onData" ? given.resume().on("end", () => done(smtpReply(code))) : done(smtpReply(code)),
  });
  const error = await failure(email({ url: withLogin(url), ...addresses }));
  expect(error.message).toMatch(message);
  expect(error.permanent).toBe(permanent);
  expect(inspect(error)).not.toMatch(/plum7731|127\.0\.0\.1/);
});

async function startPicky(codes) {
  const smtp = await startSmtp({
    onRcptTo: ({ address }, _session, done) => done(codes[address[0]] && smtpReply(codes[address[0]])),
  });
  const warnings = [];
  return {
    channel: email({ url: smtp.url, ...addresses, to: ["a@example.test", "b@example.test", "c@example.test"] }),
    delivery: { id: "msg_a", warn: (message) => warnings.push(message) },
    warnings,
    recipients: () => smtp.mails.map((mail) => mail.recipients.map((address) => address[0]).join("")),
  };
}

test("a recipient who is put off gets the mail later, one who is refused is reported, and nobody gets it twice", async () => {
  const codes = { b: 550, c: 451 };
  const { channel, delivery, warnings, recipients } = await startPicky(codes);
  const alert = { ...alertOf(), timestamp: new Date().toISOString() };
  expect((await failure(channel, alert, delivery)).message).toMatch(/put off 1 recipient \(SMTP 451\)/);
  await failure(channel, alert, delivery);
  codes.c = 0;
  await send(channel, alert, delivery);
  expect(recipients()).toEqual(["a", "c"]);
  expect(warnings).toEqual([expect.stringMatching(/refused recipient 2 of 3 \(SMTP 550\)/)]);
});

test("a mailbox that stays full does not hold back the others' later mails", async () => {
  const { channel, delivery, warnings, recipients } = await startPicky({ c: 452 });
  await send(channel, { ...alertOf(), timestamp: new Date(Date.now() - 16 * 60_000).toISOString() }, delivery);
  expect([recipients(), warnings]).toEqual([["ab"], [expect.stringContaining("SMTP 452")]]);
});

test("STARTTLS is used when offered, and a certificate that is not trusted stops the mail", async () => {
  const { port, mails } = await startSmtp({ disabledCommands: [] });
  const smtp = { host: "127.0.0.1", port, auth: { user: "ada", pass: SECRET } };
  expect((await failure(email({ smtp, ...addresses }))).message).toMatch(/No TLS connection/);
  await send(email({ smtp: { ...smtp, tls: { rejectUnauthorized: false } }, ...addresses }));
  expect(mails).toMatchObject([{ secure: true }]);
});

test("a password goes to another machine only over TLS", async () => {
  expect(readServer(withLogin("smtp://mail.example.test"), undefined)).toMatchObject({ requireTLS: true, port: 587 });
  expect(readServer("smtps://mail.example.test", undefined)).toMatchObject({ secure: true, port: 465 });
  const { url, mails } = await startSmtp();
  for (const strict of [`${withLogin(url)}?requireTLS=true`, url.replace("smtp:", "smtps:")]) {
    expect((await failure(email({ url: strict, ...addresses }))).message).toMatch(/No TLS connection/);
  }
  expect(mails).toEqual([]);
});

test("a server that is down is reported without its address", async () => {
  const error = await failure(email({ url: withLogin(`smtp://127.0.0.1:${await closedPort()}`), ...addresses }));
  expect(error.message).toContain("ECONNREFUSED");
  expect(inspect(error)).not.toMatch(/plum7731|127\.0\.0\.1/);
});

test("an aborted send closes its connection", async () => {
  const [sending, closed] = [new AbortController(), gate()];
  const { url } = await startSmtp({ onMailFrom: () => sending.abort(), onClose: () => closed.open() });
  await failure(email({ url, ...addresses }), alertOf(), { signal: sending.signal });
  await closed.promise;
});

const url = withLogin("smtp://127.0.0.1:1");
test.each([
  [{ url: undefined }, /server is missing/],
  [{ url, smtp: { host: "127.0.0.1" } }, /both url and smtp/],
  [{ url: url.replace("smtp", "http") }, /not an SMTP URL/],
  [{ url: `smtp://ada:1/${SECRET}@127.0.0.1` }, /percent-encoded/],
  [{ url: `smtp://ada:1?${SECRET}@127.0.0.1` }, /in its query/],
  [{ url: `smtp://ada:${SECRET}%@127.0.0.1` }, /stray %/],
  [{ smtp: { host: undefined } }, /smtp.host is missing/],
  [{ smtp: { host: url } }, /no scheme or port/],
  [{ smtp: { host: "127.0.0.1", auth: { user: "ada", pass: undefined } } }, /auth.pass is missing/],
  [{ smtp: { host: "127.0.0.1", auth: SECRET } }, /must be an object/],
  [{ url, from: undefined }, /from is missing/],
  [{ url, from: "a@example.test\r\nBcc: b@example.test" }, /from is not an e-mail address/],
  [{ url, to: [] }, /no address/],
  [{ url, to: "a@example.test, dana" }, /to\[1\] is not an e-mail address/],
])("%j is refused at start with its cause", (options, message) => {
  const make = () => email({ ...addresses, ...options });
  expect(make).toThrow(UsageError);
  expect(make).toThrow(message);
  expect(make).not.toThrow(SECRET);
});
