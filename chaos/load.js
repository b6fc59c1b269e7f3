import { mix } from "./mix.js";

const MOST_AT_ONCE = 60;

/** Hands numbered jobs to the producers. */
export class Load {
  #producers;
  #random;
  #names;
  asked = 0;

  constructor(producers, random) {
    this.#producers = producers;
    this.#random = random;
    this.#names = random.deal(mix);
  }

  add(count) {
    const orders = [];
    for (const goal = this.asked + Math.min(count, MOST_AT_ONCE); this.asked < goal; ) {
      const { name, burst = 1 } = this.#names.next().value;
      const numbers = Array.from({ length: burst }, () => ++this.asked);
      const joined = this.#random.chance(0.7) && orders.find((order) => order.name === name);
      if (joined) joined.numbers.push(...numbers);
      else orders.push({ name, numbers });
    }
    this.#random.pick(this.#producers).send(orders);
  }
}
