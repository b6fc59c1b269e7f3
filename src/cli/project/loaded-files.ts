import module, { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { MessageChannel } from "node:worker_threads";

type Resolved = { url: string };
type Resolve = (id: string, context: object, next: (id: string, context: object) => Resolved) => Resolved;

const HOOKS = `let port;
  export function initialize(data) { port = data; }
  export async function resolve(id, context, next) {
    const found = await next(id, context);
    port.postMessage(found.url);
    return found;
  }`;

/** From now on, keeps a list of the files that this process loads. Installed packages are left out. */
export function trackLoadedFiles(): () => string[] {
  // jiti records what it compiles there, but leaves plain ES modules to Node, which lists them nowhere.
  const { cache } = createRequire(import.meta.url);
  const imported = new Set<string>();
  onImport((url) => url.startsWith("file:") && imported.add(fileURLToPath(url)));
  return () =>
    [...new Set([...Object.keys(cache), ...imported])].filter((file) => !/[\\/]node_modules[\\/]/.test(file));
}

function onImport(hear: (url: string) => void): void {
  // From Node 22.15 on.
  const { registerHooks } = module as { registerHooks?: (hooks: { resolve: Resolve }) => void };
  if (registerHooks) {
    registerHooks({
      resolve(id, context, next) {
        const found = next(id, context);
        hear(found.url);
        return found;
      },
    });
    return;
  }
  const { port1, port2 } = new MessageChannel();
  port1.on("message", hear).unref();
  module.register(`data:text/javascript,${encodeURIComponent(HOOKS)}`, { data: port2, transferList: [port2] });
}
