import { Limit, PauseOrResume } from "../../actions/limit-actions.js";
import type { Status } from "../../state/api.js";
import type { Column } from "../../ui/table.js";
import { limitsOf } from "./standing.js";

export function switchColumn(status: Status, kind: "queue" | "job"): Column<{ name: string }> {
  return {
    title: "Controls",
    kind: "controls",
    cell({ name }) {
      const props = { scope: { [kind]: name }, limits: limitsOf(status, kind, name) };
      return (
        <div class="row">
          <PauseOrResume {...props} />
          <Limit {...props} />
        </div>
      );
    },
  };
}
