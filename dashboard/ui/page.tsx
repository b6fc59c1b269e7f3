import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";

interface Props {
  title: string;
  lead?: ComponentChildren;
  back?: { href: string; label: string };
  controls?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, lead, back, controls, children }: Props) {
  useEffect(() => {
    document.title = `${title} · jobwarden`;
  }, [title]);
  return (
    <div class="stack loose">
      <header class="page-head">
        <div class="stack tight">
          {back && (
            <a class="back" href={back.href}>
              ← {back.label}
            </a>
          )}
          <h1 tabIndex={-1}>{title}</h1>
          {lead && <div class="muted">{lead}</div>}
        </div>
        {controls && <div class="row">{controls}</div>}
      </header>
      {children}
    </div>
  );
}

export function focusHeading(): void {
  document.querySelector("h1")?.focus({ preventScroll: true });
}
