import { PermanentError } from "../job/handler-errors.js";
import type { Middleware, MiddlewareContext } from "../job/middleware.js";
import { createJobLog } from "./job-log.js";
import { onBehalf, runAs } from "./origin.js";
import type { RunningHandler } from "./running-handler.js";

type Settled<T> = { value: T } | { thrown: unknown };

/** Runs `work` inside the config's middleware, at most once. Only `work` can give a value, and any layer can throw. */
export function withMiddleware<T>(handler: RunningHandler, work: () => Promise<T>): Promise<T> {
  const ctx = contextOf(handler);
  async function enter(index: number): Promise<T> {
    const middleware = handler.settings.middleware[index];
    if (middleware) return runLayer(handler, ctx, middleware, index, () => enter(index + 1));
    handler.throwIfOver();
    return runAs({ attempt: handler, step: undefined }, work);
  }
  // A middleware runs again at each resume by design, so its HTTP calls are not the handler's effects.
  return onBehalf(() => enter(0));
}

async function runLayer<T>(
  handler: RunningHandler,
  ctx: MiddlewareContext,
  middleware: Middleware,
  index: number,
  inside: () => Promise<T>,
): Promise<T> {
  const who = `middleware[${index}]${middleware.name ? ` (${middleware.name})` : ""}`;
  const notCalled = () =>
    new PermanentError(`The handler has not run, because ${who} returned without calling next(). Return next().`, {
      class: "bug",
    });
  let inner: Promise<Settled<T>> | undefined;
  let given: Promise<void> | undefined;
  let innerEnded = false;
  let returned = false;

  function next(): Promise<void> {
    if (given) {
      ctx.log.error(`${who} called next() again, but a handler runs once in an attempt. For more, use retry.`);
      return given;
    }
    inner = settle(() => (returned ? Promise.reject(notCalled()) : inside()));
    given = inner.then((end) => {
      innerEnded = true;
      if ("thrown" in end) throw end.thrown;
    });
    // The error is thrown below, whatever the middleware does with it.
    given.catch(() => {});
    return given;
  }

  const own = await settle(() => middleware(ctx, next));
  returned = true;
  if (!inner) throw "thrown" in own ? own.thrown : notCalled();
  if (!innerEnded) {
    // The handler may yet suspend, which must not lose this error.
    if ("thrown" in own) handler.fail(own);
    else ctx.log.error(`${who} returned while the handler was still running. Await or return next().`);
  }
  const end = await inner;
  if ("thrown" in own) throw own.thrown;
  if ("thrown" in end) throw end.thrown;
  return end.value;
}

async function settle<T>(run: () => T | Promise<T>): Promise<Settled<T>> {
  try {
    return { value: await run() };
  } catch (thrown) {
    return { thrown };
  }
}

function contextOf(handler: RunningHandler): MiddlewareContext {
  const { id, name, number } = handler.task;
  return {
    id,
    name,
    attempt: number,
    meta: handler.meta,
    log: createJobLog(handler, {}),
    get signal() {
      return handler.stop.signal;
    },
  };
}
