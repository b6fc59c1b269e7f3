import { signal } from "./signal.js";

type Theme = "light" | "dark";

const KEY = "jobwarden-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = (): Theme => (system.matches ? "dark" : "light");

/** A browser that blocks storage throws at any use of it. The choice then lasts until the page is left. */
function stored<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(localStorage);
  } catch (error) {
    if (error instanceof DOMException) return undefined;
    throw error;
  }
}

export const theme = signal<Theme>("light");

function show(shown: Theme): void {
  document.documentElement.dataset.theme = shown;
  theme.set(shown);
}

export function followTheme(): void {
  const update = () => {
    const chosen = stored((storage) => storage.getItem(KEY));
    show(chosen === "light" || chosen === "dark" ? chosen : systemTheme());
  };
  update();
  system.addEventListener("change", update);
}

/** Choosing what the system has goes back to following the system. */
export function chooseTheme(chosen: Theme): void {
  stored((storage) => (chosen === systemTheme() ? storage.removeItem(KEY) : storage.setItem(KEY, chosen)));
  show(chosen);
}
