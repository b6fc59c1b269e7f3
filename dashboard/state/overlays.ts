import type { VNode } from "preact";
import { signal } from "./signal.js";

export interface Toast {
  tone: "good" | "warn" | "bad";
  text: string;
}

/** The open dialog lives apart from the page, so that no update of the page can take away what a person has typed. */
export const dialog = signal<VNode | null>(null);

/** What the last change came to. */
export const toast = signal<Toast | null>(null);
