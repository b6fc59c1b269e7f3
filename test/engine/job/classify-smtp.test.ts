import { once } from "node:events";
import { type AddressInfo, connect } from "node:net";
import { createTransport } from "nodemailer";
import { SMTPServer } from "smtp-server";
import { expect, onTestFinished, test } from "vitest";
import { closedPort, silentPort, summaryOf } from "./real-failures.js";

async function startSmtp(options: ConstructorParameters<typeof SMTPServer>[0]): Promise<number> {
  const smtp = new SMTPServer({
    authOptional: true,
    allowInsecureAuth: true,
    disabledCommands: ["STARTTLS"],
    disableReverseLookup: true,
    closeTimeout: 100,
    ...options,
  });
  onTestFinished(() => new Promise<void>((resolve) => smtp.close(() => resolve())));
  smtp.listen(0, "127.0.0.1");
  await once(smtp.server, "listening");
  return (smtp.server.address() as AddressInfo).port;
}

function send(port: number, options: object = {}, to = "dana@example.test") {
  return createTransport({ host: "127.0.0.1", port, ...options }).sendMail({
    from: "app@example.test",
    to,
    text: "Hi",
  });
}

const reply = (responseCode: number) => Object.assign(new Error("Not now, or not ever"), { responseCode });

test.each([
  [421, "transient unavailable (SMTP 421)"],
  [451, "transient unavailable (SMTP 451)"],
  [550, "permanent validation (SMTP 550)"],
  [552, "permanent quota (SMTP 552)"],
])("a recipient refused with %i is %s", async (code, expected) => {
  const port = await startSmtp({ onRcptTo: (_address, _session, done) => done(reply(code)) });
  expect(await summaryOf(() => send(port))).toBe(expected);
});

test.each([
  [535, "permanent auth (SMTP 535)"],
  [454, "transient unavailable (SMTP 454)"],
])("a login refused with %i is %s", async (code, expected) => {
  const port = await startSmtp({ onAuth: (_auth, _session, done) => done(reply(code)) });
  expect(await summaryOf(() => send(port, { auth: { user: "dummy", pass: "dummy" } }))).toBe(expected);
});

test("a mail with no recipient is permanent", async () => {
  const port = await startSmtp({});
  expect(await summaryOf(() => send(port, {}, ""))).toBe("permanent validation (EENVELOPE)");
});

test("a refused connection is transient and sent nothing", async () => {
  const port = await closedPort();
  expect(await summaryOf(() => send(port))).toBe("transient network (ESOCKET)");
});

test("a server that never greets is a timeout", async () => {
  const port = await silentPort();
  expect(await summaryOf(() => send(port, { greetingTimeout: 50 }))).toMatch(/^transient timeout \(ETIMEDOUT\)/);
});

test("a server that takes the mail and hangs up without a reply may have sent it", async () => {
  let hangUp = () => {};
  const port = await startSmtp({ onData: (stream) => stream.resume().on("end", () => hangUp()) });
  const socket = connect(port, "127.0.0.1");
  await once(socket, "connect");
  hangUp = () => socket.end();
  expect(await summaryOf(() => send(port, { connection: socket }))).toBe(
    "transient network (ECONNECTION), effect unknown",
  );
});
