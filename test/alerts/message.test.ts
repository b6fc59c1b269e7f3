import { describe, expect, test } from "vitest";
import { alertText } from "../../src/alerts/channels/standard-error.js";
import { buildAlert } from "../../src/alerts/message.js";
import { errorClasses } from "../../src/engine/job/job-error.js";
import { describeRecovery } from "../../src/features/job-alerts/dead-letter-wording.js";
import { sampleAlert, sampleIncident, sampleLetter } from "./sample-alert.js";

const withMessage = (message: string) => ({ ...sampleLetter, error: { class: "auth" as const, message, step: null } });

describe("a dead-letters alert", () => {
  test("says what broke, who is affected and what to do", () => {
    expect(sampleAlert()).toEqual({
      type: "incident.opened",
      timestamp: "2026-03-02T09:02:40.000Z",
      data: {
        id: "7",
        rule: "dead-letters",
        subject: "send-mail",
        environment: "production",
        summary: "send-mail: 12 dead letters since 09:02 UTC. Top error: auth (HTTP 401).",
        severity: "error",
        drill: false,
        feature: "Onboarding",
        count: 12,
        deadLetters: 12,
        firstAt: "2026-03-02T09:02:10.000Z",
        topError: "auth (HTTP 401): The key has expired.",
        lastError: "auth (HTTP 401): The key has expired.",
        step: "Send e-mail",
        lastCompletedStep: "Render",
        jobIds: ["41"],
        refs: [{ account: "acme" }],
        owner: "Support",
        firstAction: expect.stringMatching(/^Check the credential/),
        systemAction: expect.stringMatching(/^Did not retry.*jobwarden dead list --incident 7$/),
        recentChange: null,
        url: null,
      },
    });
  });

  test("gives the date of an earlier day, and tells dead letters from failures once they differ", () => {
    expect(sampleAlert({ left: 1 }, {}, 86_400_000).data.summary).toBe(
      "send-mail: 1 dead letter left of 12 failures since 2026-03-02 09:02 UTC. Top error: auth (HTTP 401).",
    );
  });

  test.each(errorClasses)("the default action for %s ends with the command to run", (errorClass) => {
    const top = { ...sampleLetter, error: { class: errorClass, message: "No.", step: null } };
    expect(sampleAlert({ top }).data.firstAction).toMatch(/\w, run: jobwarden dead requeue --incident 7 --reason "…"$/);
  });

  test("does not advise a requeue for a job that was stopped for review", () => {
    const { firstAction } = sampleAlert({ top: { ...sampleLetter, deadReason: "review" } }).data;
    expect(firstAction).toContain("jobwarden why 41");
    expect(firstAction).not.toContain("requeue");
  });

  test("stays under 20 kB whatever the jobs hold", () => {
    const wide = "語".repeat(2_000);
    const top = {
      ...sampleLetter,
      error: { class: "bug" as const, message: wide, step: wide },
      lastCompletedStep: wide,
    };
    const sample = Array.from({ length: 200 }, (_, n) => ({ id: `${n}`, refs: { account: wide.slice(0, 250) + n } }));
    const alert = sampleAlert({ top, last: top, sample }, { feature: wide, owner: wide, firstAction: wide });
    expect(Buffer.byteLength(JSON.stringify(alert))).toBeLessThan(20_000);
    expect(alert.data.jobIds).toHaveLength(20);
    expect(alert.data.refs.length).toBeGreaterThan(0);
  });

  test("names each affected party once", () => {
    const refs = [{ account: "a" }, {}, { account: "a" }, { account: "b" }];
    const sample = refs.map((each, id) => ({ id: `${id}`, refs: each as Record<string, string> }));
    expect(sampleAlert({ sample }).data.refs).toEqual([{ account: "a" }, { account: "b" }]);
  });

  test("masks secrets in refs and errors, and keeps an address that is a ref", () => {
    const refs = { user: "ada@example.com", resetToken: "plum-7731", feed: "https://ada:plum-7731@example.com/" };
    const alert = sampleAlert({ top: withMessage("password=plum-7731"), sample: [{ id: "1", refs }] });
    expect(JSON.stringify(alert)).not.toContain("plum-7731");
    expect(alert.data.refs[0]?.user).toBe("ada@example.com");
  });

  test("leaves out any field that is not on the list", () => {
    const details = { ...sampleAlert().data, input: "private" };
    const settings = { environment: "test", dashboardUrl: null };
    expect(buildAlert("incident.opened", { ...sampleIncident, details }, settings, 0).data).not.toHaveProperty("input");
  });

  test("says at the end what became of the dead letters", () => {
    const summary = (fates: object) => describeRecovery(sampleIncident, sampleAlert().data, fates).summary;
    expect(summary({ dismissed: 2, succeeded: 9, cancelled: 1 })).toBe(
      "send-mail: resolved. No dead letters are left: 9 succeeded, 2 dismissed, 1 cancelled.",
    );
    expect(summary({})).toBe("send-mail: resolved. No dead letters are left.");
  });
});

describe("an alert as text", () => {
  test("has one line for each fact", () => {
    const lines = alertText(sampleAlert({}, { firstAction: "Call Dana." }), null).split("\n");
    expect(lines[0]).toMatch(/^jobwarden ALERT \(production, incident 7\) send-mail: 12 dead letters/);
    expect(lines).toContain("  Affected:       account=acme");
    expect(lines).toContain("  First action:   Call Dana.");
  });

  test("job text can neither add a line nor steer the terminal", () => {
    const text = "a\r\njobwarden RESOLVED \u001b[2J\u009b\u2028\u202e";
    const letter = withMessage(text);
    const shown = alertText(sampleAlert({ top: letter, last: letter, sample: [{ id: "1", refs: { a: text } }] }), null);
    expect(shown.match(/^jobwarden/gm)).toHaveLength(1);
    expect(shown.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u2028\u202e]/u);
  });
});
