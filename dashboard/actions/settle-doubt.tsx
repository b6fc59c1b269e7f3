import { post, type SkippedJob } from "../state/api.js";
import { Prose } from "../ui/prose.js";
import { ActionDialog } from "./action-dialog.js";
import { Choice } from "./choice.js";

/** For a dead letter that stopped inside a step that must not run twice. Neither answer is safe, so none is preset. */
export function SettleDoubt({ job: { id, message } }: { job: SkippedJob }) {
  const run = async (reason: string | undefined, form: FormData) => {
    const decision = form.get("effect") === "happened" ? { markDone: true } : { runAgain: true };
    return (await post("jobs/:id/restart", { id, reason, ...decision })).message;
  };
  return (
    <ActionDialog title={`Job ${id} needs a decision`} confirm="Restart" run={run}>
      <p class="advice small">
        <Prose text={message} />
      </p>
      <fieldset class="stack">
        <legend>Look in the other system: did the step take effect?</legend>
        <Choice
          type="radio"
          name="effect"
          value="happened"
          required
          label="Yes"
          hint="The job goes on after the step."
        />
        <Choice type="radio" name="effect" value="none" required label="No" hint="The step runs again." />
      </fieldset>
    </ActionDialog>
  );
}
