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
    for (let left = Math.min(count, MOST_AT_ONCE); left > 0; left--) {
      const { name } = this.#names.next().value;
      const joined = this.#random.chance(0.7) && orders.find((order) => order.name === name);
      if (joined) joined.numbers.push(++this.asked);
      else orders.push({ name, numbers: [++this.asked] });
    }
    this.#random.pick(this.#producers).send(orders);
  }
}
