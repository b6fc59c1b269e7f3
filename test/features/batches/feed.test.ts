import { expect, onTestFinished, test, vi } from "vitest";
import { BatchFeed } from "../../../src/features/batches/feed.js";

const STALL_MS = 1_000;

/** A feed of one chunk, on a clock that only the test moves. `answer` says how each order leaves the batch. */
function openFeed(answer) {
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const plan = {
    source: [1],
    secretPaths: [],
    chunkSize: 1,
    stallTimeoutMs: STALL_MS,
    chunkJob: () => ({ input: { text: "[1]" } }),
  };
  const send = async ({ kind }) => ({ id: "1", state: "filling", chunks: 0, ...(kind !== "open" && answer(kind)) });
  return BatchFeed.open(plan, { uuid: "", admission: null, send });
}

test("a source that has ended is not blamed for a slow seal", async () => {
  const stalled = [];
  const feed = await openFeed((kind) => {
    if (kind === "add") return { chunks: 1 };
    vi.advanceTimersByTime(2 * STALL_MS);
    stalled.push(feed.sourceStalled);
    return { chunks: 1, state: "running" };
  });

  await feed.run();

  expect(stalled).toEqual([false]);
});

test("once a hold has ended, workers have a whole stall timeout to make room", async () => {
  const adds = [
    [10 * STALL_MS, { held: true }],
    [STALL_MS / 2, {}],
    [STALL_MS / 4, {}],
    [0, { chunks: 1 }],
  ];
  const feed = await openFeed((kind) => {
    if (kind === "seal") return { chunks: 1, state: "running" };
    const [tookMs, batch] = adds.shift();
    vi.advanceTimersByTime(tookMs);
    return batch;
  });

  expect(await feed.run()).toMatchObject({ chunks: 1 });
});
