import type { MessageView } from "../../state/api.js";
import { look } from "../../text/looks.js";
import { Badge, type Look } from "../../ui/badge.js";
import { Section } from "../../ui/section.js";
import { Table } from "../../ui/table.js";
import { Time } from "../../ui/time.js";

const kinds: Record<MessageView["type"], string> = {
  "incident.opened": "First alert",
  "incident.worsened": "Got worse",
  "incident.reminder": "Reminder",
  "incident.escalated": "Escalation",
  "incident.acknowledged": "Acknowledgement",
  "incident.resolved": "All clear",
  digest: "Digest",
};

const deliveries: Record<MessageView["state"], Look> = {
  waiting: look("plain", "clock", "Waiting"),
  failing: look("bad", "cross", "Not delivered"),
  sent: look("good", "check", "Sent"),
  held: look("plain", "pause", "Held for a digest"),
  "in-digest": look("good", "check", "Sent in a digest"),
};

export function Messages({ messages }: { messages: MessageView[] }) {
  return (
    <Section title="Who was told">
      {messages.length === 0 ? (
        <p class="card muted">No alert has been sent about this incident.</p>
      ) : (
        <Table
          label="Alerts"
          rows={messages.toReversed()}
          keyOf={({ type, channel, createdAt }) => `${type} ${channel} ${createdAt}`}
          columns={[
            { title: "Alert", cell: ({ type }) => kinds[type] },
            { title: "Channel", cell: ({ channel }) => channel },
            {
              title: "Delivery",
              cell: ({ state, lastError }) => (
                <>
                  <Badge {...deliveries[state]} />
                  {state === "failing" && <p class="muted small">{lastError}</p>}
                </>
              ),
            },
            { title: "When", cell: ({ sentAt, createdAt }) => <Time at={sentAt ?? createdAt} /> },
          ]}
        />
      )}
    </Section>
  );
}
