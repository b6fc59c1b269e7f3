/** How many values fell into each bin. Two are merged by adding their counts, so nothing is lost from minute to day. */
export type Histogram = Record<number, number>;

/** Each bin of times ends this much higher than the one before, which keeps a percentile within 4.8 % of the truth. */
export const BIN_GROWTH = 1.1;

/** Bin 0 holds zero alone. The store works the same bin out in SQL. */
export function binOf(ms: number): number {
  return ms < 1 ? 0 : 1 + Math.ceil(Math.log(ms) / Math.log(BIN_GROWTH));
}

/** The time that is relatively nearest to both ends of a bin. */
export function timeOf(bin: number): number {
  return bin === 0 ? 0 : Math.round((2 * BIN_GROWTH ** (bin - 1)) / (BIN_GROWTH + 1));
}

export function addCounts<Key extends string | number>(
  into: Partial<Record<Key, number>>,
  counts: Partial<Record<Key, number>>,
): void {
  for (const key in counts) into[key] = (into[key] ?? 0) + (counts[key] ?? 0);
}

export function sizeOf(histogram: Histogram): number {
  return Object.values(histogram).reduce((sum, count) => sum + count, 0);
}

/** The bin of the smallest value that `share` of all values do not exceed. Null when there are none. */
export function binAt(histogram: Histogram, share: number): number | null {
  let left = Math.ceil(share * sizeOf(histogram));
  // An object lists its integer keys in ascending order.
  for (const [bin, count] of Object.entries(histogram)) {
    left -= count;
    if (left <= 0) return Number(bin);
  }
  return null;
}

export function percentileMs(histogram: Histogram, share: number): number | null {
  const bin = binAt(histogram, share);
  return bin === null ? null : timeOf(bin);
}

/** How many times are surely longer than this. */
export function countAbove(histogram: Histogram, ms: number): number {
  const last = binOf(ms);
  return Object.entries(histogram).reduce((sum, [bin, count]) => (Number(bin) > last ? sum + count : sum), 0);
}
