import { spawn } from "node:child_process";

/** The system's command for opening a link, or null where nobody would see the window. */
export function openerFor(platform: NodeJS.Platform, env: NodeJS.ProcessEnv): string | null {
  if (env.CI || env.BROWSER === "none") return null;
  if (platform === "darwin") return env.SSH_CONNECTION ? null : "open";
  if (platform === "win32") return env.SSH_CONNECTION ? null : "rundll32 url.dll,FileProtocolHandler";
  return env.DISPLAY || env.WAYLAND_DISPLAY ? "xdg-open" : null;
}

/** Does not wait for the browser, which Ctrl-C here must not close either. */
export function openBrowser(url: string, onFailure: () => void): void {
  const [program, ...args] = openerFor(process.platform, process.env)?.split(" ") ?? [];
  if (!program) return;
  spawn(program, [...args, url], { stdio: "ignore", detached: true })
    .once("error", onFailure)
    .once("exit", (status) => status !== 0 && onFailure())
    .unref();
}
