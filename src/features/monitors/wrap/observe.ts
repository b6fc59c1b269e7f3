import { read, readText } from "../../../engine/job/classify/thrown.js";
import type { Call } from "./call-log.js";

export interface Observer {
  begin(): Call;
  end(call: Call, how: "successes" | "failures", thrown?: unknown): void;
}

export type Handler = (this: never, ...args: never[]) => unknown;

/** A BullMQ handler throws these to say that it has put its job back. Their message can be replaced, and their name minified. */
const BULLMQ_MESSAGE = /^bullmq:(movedTo\w+|rateLimitExceeded)$/;
const BULLMQ_NAME = /^(DelayedError|WaitingChildrenError|WaitingError)$/;

/** The same function to its caller, while the observer hears of each start and end. */
export function observed<Fn extends Handler>(fn: Fn, observer: Observer): Fn {
  function rethrow(call: Call, thrown: unknown): never {
    const putBack = BULLMQ_MESSAGE.test(readText(thrown, "message")) || BULLMQ_NAME.test(readText(thrown, "name"));
    observer.end(call, putBack ? "successes" : "failures", thrown);
    throw thrown;
  }

  function pass(call: Call, result: unknown): unknown {
    observer.end(call, "successes");
    return result;
  }

  // A proxy keeps its properties, such as the `length` by which a library decides what to pass.
  return new Proxy(fn, {
    apply(_, self, args) {
      const call = observer.begin();
      let result: unknown;
      try {
        result = Reflect.apply(fn, self, args);
      } catch (thrown) {
        rethrow(call, thrown);
      }
      if (typeof read(result, "then") !== "function") return pass(call, result);
      // A new promise: the first now counts as handled, so a rejection that nobody hears would be swallowed. And a
      // query builder runs each time that it is awaited.
      return Promise.resolve(result).then(
        (value) => pass(call, value),
        (thrown: unknown) => rethrow(call, thrown),
      );
    },
  });
}
