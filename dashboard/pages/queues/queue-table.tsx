import type { Status } from "../../state/api.js";
import { useIsOperator } from "../../state/overview.js";
import { duration, number } from "../../text/format.js";
import { Badge } from "../../ui/badge.js";
import { Table } from "../../ui/table.js";
import { LimitsInForce } from "./limits-in-force.js";
import { limitsOf, queueLook } from "./standing.js";
import { switchColumn } from "./switch-column.js";

export function QueueTable({ status }: { status: Status }) {
  const operator = useIsOperator();
  return (
    <Table
      label="Queues"
      rows={status.queues}
      keyOf={({ name }) => name}
      columns={[
        { title: "Queue", cell: ({ name }) => name },
        { title: "State", cell: (queue) => <Badge {...queueLook(queue, status)} /> },
        {
          title: "Waiting",
          kind: "number",
          cell: ({ waiting, due, maxDepth }) => (
            <>
              {number(waiting)}
              {maxDepth !== null && <span class="muted"> of {number(maxDepth)}</span>}
              {due < waiting && <p class="muted small">{number(due)} due</p>}
            </>
          ),
        },
        { title: "Running", kind: "number", cell: ({ running }) => number(running) },
        {
          title: "Longest wait",
          kind: "number",
          cell: ({ oldestDueAgeMs: age }) => (age === null ? null : duration(age)),
        },
        {
          title: "Limits",
          cell({ name }) {
            const limits = limitsOf(status, "queue", name);
            return limits ? <LimitsInForce limits={limits} /> : <span class="muted">None</span>;
          },
        },
        operator && switchColumn(status, "queue"),
      ]}
    />
  );
}
