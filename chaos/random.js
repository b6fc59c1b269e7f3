/** A small seeded generator (mulberry32). A seed fixes which faults come and for how long, not what they meet. */
export function seeded(seed) {
  let state = seed >>> 0;
  const next = () => {
    state = (state + 0x6d2b79f5) >>> 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const between = (least, most) => least + Math.floor(next() * (most - least + 1));
  return {
    between,
    chance: (share) => next() < share,
    pick: (items) => items[between(0, items.length - 1)],
    /** Deals each item `weight` times in a random order, and then shuffles again. So a short run meets every kind. */
    *deal(items) {
      for (let first = true; ; first = false) {
        const deck = items.flatMap((item) => Array(first ? 1 : item.weight).fill(item));
        while (deck.length > 0) yield deck.splice(between(0, deck.length - 1), 1)[0];
      }
    },
  };
}
