/**
 * Makes `instanceof` hold for this class across copies of the package. A process has several when a bundler gives each
 * route its own, or loads the ES modules beside the CommonJS. The name is given because a minifier changes the class's.
 */
export function brand(errorClass: { prototype: Error }, name: string): void {
  const mark = Symbol.for(`jobwarden.${name}`);
  Object.defineProperty(errorClass.prototype, mark, { value: true });
  Object.defineProperty(errorClass, Symbol.hasInstance, {
    value(this: { prototype: Error }, value: unknown): boolean {
      // A subclass inherits this method, and not every instance of its parent is one of its own.
      if (this !== errorClass) return Function.prototype[Symbol.hasInstance].call(this, value);
      return typeof value === "object" && value !== null && mark in value;
    },
  });
}
