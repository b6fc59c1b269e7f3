import type { Rule } from "../alerts/rule.js";
import type { Hooks } from "../engine/hooks.js";
/** What a feature adds to the engine. Each feature's `index.ts` exports one, and `app/features.ts` lists them. */
export interface Feature extends Hooks {
  rules?: readonly Rule[];
}
