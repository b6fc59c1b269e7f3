import { type MonitorView, post } from "../state/api.js";
import { ActionButton } from "./action-button.js";
import { ActionDialog } from "./action-dialog.js";
import { chosenDuration, DurationField } from "./duration-field.js";

export function MonitorActions({ monitor: { name, pause } }: { monitor: MonitorView }) {
  const stop = async (reason: string | undefined, form: FormData) => {
    await post("monitors/:name/pause", { name, for: chosenDuration(form), reason });
    return `${name} is not watched for now.`;
  };
  const resume = async (reason?: string) => {
    await post("monitors/:name/resume", { name, reason });
    return `${name} is watched again.`;
  };
  const opens = pause ? (
    <ActionDialog title={`Resume watching ${name}`} confirm="Resume" run={resume}>
      <p>A run that fails or does not come raises an alert again.</p>
    </ActionDialog>
  ) : (
    <ActionDialog title={`Pause watching ${name}`} confirm="Pause" run={stop}>
      <p>No run is expected and no alert is sent. The work itself runs elsewhere, and is not stopped.</p>
      <DurationField endless="Until its next run reports" />
    </ActionDialog>
  );
  return (
    <ActionButton opens={opens} about={name}>
      {pause ? "Resume" : "Pause"}
    </ActionButton>
  );
}
