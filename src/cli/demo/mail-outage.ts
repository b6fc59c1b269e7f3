import { formatDuration } from "../../base/duration.js";
import { assertOk, defineJob } from "../../index.js";
import { printDeadLetterGroups } from "../commands/dead.js";
import { printChange } from "../output/job-changes.js";
import { ACCOUNTS, DEMO_JOB_PREFIX, type Engine, type Stage } from "./stage.js";

const NAME = `${DEMO_JOB_PREFIX}welcome-mail`;
const RETRY_WAIT_MS = 2_000;
const FIRST_ACTION = "Check the mail provider's API key, then requeue the dead letters.";
const REASON = "API key rotated";

type Mail = { account: string };

interface Provider {
  statusOfCall: (call: number) => number;
  calls: number[];
  sent: string[];
}

type Cast = Engine & { provider: Provider };

/** A mail provider stumbles once, then refuses every call, and a person recovers the lost mails. */
export async function mailOutage(stage: Stage): Promise<void> {
  const provider: Provider = { statusOfCall: () => 202, calls: [], sent: [] };
  const url = await stage.serve<Mail>(({ account }) => {
    const status = provider.statusOfCall(provider.calls.push(performance.now()));
    if (status === 202) provider.sent.push(account);
    return status;
  });
  const job = defineJob<Mail>({
    name: NAME,
    retry: { backoff: [RETRY_WAIT_MS], jitter: 0 },
    refs: ({ account }) => ({ account }),
    feature: "Onboarding",
    owner: "Support",
    firstAction: FIRST_ACTION,
    async run(mail, { signal }) {
      assertOk(await fetch(url, { method: "POST", body: JSON.stringify(mail), signal }));
    },
  });
  const cast = { provider, ...(await stage.startEngine([job])) };
  await stumble(cast);
  await refuse(cast);
  await recover(cast);
}

async function stumble({ stage, warden, provider }: Cast): Promise<void> {
  stage.scene("The mail provider stumbles");
  stage.say("A job sends a welcome mail, and the provider answers 502 once. That may pass, so the job is retried.");
  answer(provider, (call) => (call === 1 ? 502 : 202));
  const { id } = await warden.enqueue(NAME, { account: "zephyr" });
  const { attempts } = await stage.untilEnded("the retry", warden, id);

  const [first = 0, second = 0] = provider.calls;
  const outcomes = attempts.map(({ outcome, error }) => error?.code ?? outcome);
  stage.check("Attempt 1 failed with HTTP 502, and attempt 2 succeeded", outcomes, ["HTTP 502", "succeeded"]);
  // The database counts whole milliseconds on a clock of its own.
  const waited = second - first > RETRY_WAIT_MS - 50;
  stage.check(
    `The retry waited its ${formatDuration(RETRY_WAIT_MS)} (measured: ${formatDuration(second - first)})`,
    waited,
    true,
  );
  stage.check("Exactly 1 mail was sent", provider.sent, ["zephyr"]);
}

async function refuse({ stage, warden, provider, alerts }: Cast): Promise<void> {
  stage.scene("The API key is revoked");
  stage.say("12 people sign up, and the provider answers 401. No retry can mend that, so none is made.");
  answer(provider, () => 401);
  const mails = ACCOUNTS.map((account) => ({ account }));
  await warden.enqueueMany(NAME, mails);
  const alert = await stage.until("the alert", () => alerts[0]);
  stage.say("The team's webhook gets this:");
  stage.showAlert(alert);

  const { count, topError, refs, owner, firstAction } = alert.data;
  stage.check("Exactly 12 calls reached the provider", provider.calls.length, 12);
  stage.check("12 dead letters are kept", (await warden.dead.list({ name: NAME })).length, 12);
  stage.check(
    "1 alert gives the count, the top error, the accounts, the owner and the first action",
    [alerts.length, count, topError?.includes("401"), refs.map(({ account }) => account).sort(), owner, firstAction],
    [1, 12, true, ACCOUNTS, "Support", FIRST_ACTION],
  );
}

async function recover({ stage, warden, provider, alerts }: Cast): Promise<void> {
  stage.scene("Dana mends the key and requeues");
  answer(provider, () => 202);
  const groups = await warden.dead.groups();
  stage.command("dead list", (terminal) => printDeadLetterGroups(terminal, groups));
  const requeued = await warden.dead.requeue({ name: NAME, by: "dana", reason: REASON });
  stage.command(`dead requeue --name ${NAME} --by dana --reason "${REASON}"`, (terminal) =>
    printChange(terminal, "requeue", requeued),
  );
  const resolved = await stage.until("the all-clear", () => alerts.find(({ type }) => type === "incident.resolved"));
  await stage.until("the last mail", async () =>
    (await warden.status()).queues.every((queue) => queue.waiting + queue.running === 0),
  );
  stage.say("The jobs run again, and the webhook gets the all-clear:");
  stage.showAlert(resolved);

  const [entry] = await warden.audit({ limit: 1 });
  stage.check("Each of the 12 accounts got exactly 1 mail", provider.sent.toSorted(), ACCOUNTS);
  stage.check(
    "The audit log says who requeued them, and why",
    [entry?.by, entry?.reason, entry?.jobCount],
    ["dana", REASON, 12],
  );
  stage.check(
    "The whole outage took 2 messages: the alert and the all-clear",
    alerts.map(({ type }) => type),
    ["incident.opened", "incident.resolved"],
  );
}

/** Changes how the provider answers, and starts its records afresh. */
function answer(provider: Provider, statusOfCall: Provider["statusOfCall"]): void {
  Object.assign(provider, { statusOfCall, calls: [], sent: [] });
}
