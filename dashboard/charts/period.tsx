import { type Filters, link } from "../state/route.js";
import { Segments } from "../ui/segments.js";

const periods = { "1h": "1 hour", "24h": "24 hours", "7d": "7 days", "30d": "30 days" };

export function periodOf(filters: Filters): string {
  return filters.since ?? "24h";
}

export function Period({ section, filters }: { section: string; filters: Filters }) {
  const choices = Object.entries(periods).map(([since, label]) => ({
    label,
    href: link(section, { ...filters, since }),
    current: since === periodOf(filters),
  }));
  return <Segments label="Period" choices={choices} />;
}
