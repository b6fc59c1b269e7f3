import { type LimitStatus, post, type Scope, type SwitchResult } from "../state/api.js";
import { Field } from "../ui/field.js";
import { ActionButton } from "./action-button.js";
import { ActionDialog } from "./action-dialog.js";
import { chosenDuration, DurationField } from "./duration-field.js";

interface Props {
  scope: Scope;
  /** Undefined when nothing is configured or in force. */
  limits: LimitStatus | undefined;
}

const told = ({ facts }: SwitchResult) => facts.join(" ");

function nameOf({ queue, job }: Scope): string {
  return queue === undefined ? (job ?? "all jobs") : `the queue ${queue}`;
}

export function PauseOrResume({ scope, limits }: Props) {
  const name = nameOf(scope);
  const held = limits?.live.some(({ source }) => source === "pause" || source === "breaker" || source === "service");
  const resume = async (reason?: string) => told(await post("limits/resume", { ...scope, reason }));
  const pause = async (reason: string | undefined, form: FormData) =>
    told(await post("limits/pause", { ...scope, for: chosenDuration(form), reason }));
  const opens = held ? (
    <ActionDialog title={`Resume ${name}`} confirm="Resume" run={resume}>
      <p>Waiting jobs start again, within the limits that still hold.</p>
    </ActionDialog>
  ) : (
    <ActionDialog title={`Pause ${name}`} confirm="Pause" run={pause}>
      <p>No more jobs start. Running ones finish, new ones wait, and nothing is lost.</p>
      <DurationField endless="Until someone resumes it" />
    </ActionDialog>
  );
  return (
    <ActionButton opens={opens} about={scope.all ? undefined : name}>
      {held ? "Resume" : "Pause"}
      {scope.all && " everything"}
    </ActionButton>
  );
}

export function Limit({ scope, limits }: Props) {
  const name = nameOf(scope);
  const override = limits?.live.find(({ source }) => source === "override");
  const configured = `The configuration says: ${limits?.configured.concurrency ?? "no limit"}.`;
  const run = async (reason: string | undefined, form: FormData) => {
    const cap = form.get("cap");
    if (cap === "") return told(await post("limits/reset", { ...scope, reason }));
    return told(await post("limits/set", { ...scope, cap: Number(cap), reason }));
  };
  const opens = (
    <ActionDialog title={`Limit ${name}`} confirm="Set limit" run={run}>
      <p>This holds for all workers together, and outlasts a deploy.</p>
      <Field label="Jobs at once" hint={override ? `${configured} Empty the field to go back to that.` : configured}>
        {(control) => (
          <input {...control} name="cap" type="number" min={1} required={!override} defaultValue={override?.cap} />
        )}
      </Field>
    </ActionDialog>
  );
  return (
    <ActionButton opens={opens} about={scope.all ? undefined : name}>
      Limit{scope.all && " everything"}
    </ActionButton>
  );
}
