import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { hostname } from "node:os";
import { inspect } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { email } from "../../../src/alerts/channels/email.js";
import { defaultGreeting, readServer } from "../../../src/alerts/channels/smtp-options.js";
import { UsageError } from "../../../src/base/errors.js";
import { closedPort } from "../../engine/job/real-failures.js";
import { startHttp } from "../../support/servers.js";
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

test.each([
  ["e508959023b2", "alerts@example.test", "example.test"],
  ["localhost.localdomain", "alerts@example.test", "example.test"],
  ["10.0.0.7", "alerts@bücher.test", "xn--bcher-kva.test"],
  ["web1.example.test", "alerts@example.test", "web1.example.test"],
  ["e508959023b2", "root@localhost", undefined],
])("the machine %s with the sender %s greets as %s", (machine, sender, name) => {
  expect(defaultGreeting(machine, sender)).toBe(name);
});

test("the server is greeted with a domain, or with the name that is given", async () => {
  const names = [];
  const { url, port } = await startSmtp({
    onMailFrom(_from, { hostNameAppearsAs }, done) {
      names.push(hostNameAppearsAs);
      done();
    },
  });
  await send(email({ url, ...addresses }));
  await send(email({ url: `${url}?name=a.example.test`, ...addresses }));
  await send(email({ smtp: { host: "127.0.0.1", port, name: "b.example.test" }, ...addresses }));
  const byDefault = defaultGreeting(hostname(), "alerts@example.test").toLowerCase();
  expect(names).toEqual([byDefault, "a.example.test", "b.example.test"]);
});

test("a refused greeting names the option that mends it", async () => {
  const server = createServer((socket) => {
    socket.once("data", () => socket.end("421 4.7.0 Not now\r\n")).write("220 Ready\r\n");
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const error = await failure(email({ url: `smtp://127.0.0.1:${server.address().port}`, ...addresses }));
  expect(error).toMatchObject({ message: expect.stringMatching(/greeting \(SMTP 421\).*"name"/), permanent: false });
});

async function startOAuth2(login, reply = { body: { access_token: "fresh", expires_in: 3_600 } }) {
  const tokens = await startHttp(() => reply);
  const { port, mails } = await startSmtp({
    authMethods: ["XOAUTH2"],
    onAuth: ({ username, accessToken }, _session, done) => done(null, { user: `${username}:${accessToken}` }),
  });
  const auth = { type: "OAuth2", user: "ada", accessUrl: tokens.url, ...login };
  return { channel: email({ smtp: { host: "127.0.0.1", port, auth }, ...addresses }), mails, tokens };
}

const client = { clientId: "app", clientSecret: SECRET, refreshToken: SECRET };

test("an OAuth2 login trades its refresh token for an access token", async () => {
  const { channel, mails, tokens } = await startOAuth2(client);
  await send(channel);
  expect(tokens.requests[0].body).toContain(`refresh_token=${SECRET}`);
  expect(mails).toMatchObject([{ user: "ada:fresh" }]);
});

test("a service account logs in, though its key's line breaks are escaped", async () => {
  const pem = generateKeyPairSync("rsa", { modulusLength: 2_048 }).privateKey.export({ type: "pkcs8", format: "pem" });
  const { channel, mails } = await startOAuth2({ serviceClient: "1", privateKey: pem.replaceAll("\n", "\\n") });
  await send(channel);
  expect(mails).toMatchObject([{ user: "ada:fresh" }]);
});

test("a revoked refresh token is reported by its code alone", async () => {
  const reply = { status: 400, body: { error: "invalid_grant", error_description: SECRET } };
  const error = await failure((await startOAuth2(client, reply)).channel);
  expect(error.message).toContain("No OAuth2 access token could be had (invalid_grant)");
  expect(inspect(error)).not.toContain(SECRET);
});

const url = withLogin("smtp://127.0.0.1:1");
const oauth2 = (login) => ({
  smtp: { host: "127.0.0.1", auth: { type: "OAuth2", user: "ada", accessUrl: "http://127.0.0.1:1", ...login } },
});
test.each([
  [{ url, smtp: { host: "127.0.0.1" } }, /both url and smtp/],
  [{ url: url.replace("smtp", "http") }, /not an SMTP URL/],
  [{ url: `smtp://ada:1/${SECRET}@127.0.0.1` }, /percent-encoded/],
  [{ url: `smtp://ada:1?${SECRET}@127.0.0.1` }, /in its query/],
  [{ url: `smtp://ada:${SECRET}%@127.0.0.1` }, /stray %/],
  [{ smtp: { host: url } }, /no scheme or port/],
  [{ smtp: { host: "127.0.0.1", auth: SECRET } }, /must be an object/],
  [{ smtp: { host: "127.0.0.1", name: "a\r\nQUIT" } }, /name must be a name like/],
  [oauth2({ type: SECRET }), /"login" or "OAuth2"/],
  [oauth2({ accessToken: SECRET }), /would expire/],
  [oauth2({ ...client, accessUrl: "http://login.example.test" }), /must start with "https/],
  [oauth2({ serviceClient: "1", privateKey: SECRET }), /not a private key/],
  [{ url, from: "a@example.test\r\nBcc: b@example.test" }, /from is not an e-mail address/],
  [{ url, to: [] }, /no address/],
  [{ url, to: "a@example.test, dana" }, /to\[1\] is not an e-mail address/],
])("%j is refused at start with its cause", (options, message) => {
  const make = () => email({ ...addresses, ...options });
  expect(make).toThrow(UsageError);
  expect(make).toThrow(message);
  expect(make).not.toThrow(SECRET);
});
