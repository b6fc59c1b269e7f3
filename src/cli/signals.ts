/** Ctrl-C reaches a process under npx or `npm run` twice: from the terminal, and passed on by npm. */
const ECHO_MS = 100;

/** Calls back for each SIGINT or SIGTERM that a person sends, with how many there have been. */
export function onStopSignal(listener: (times: number) => void): void {
  let times = 0;
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    let lastAt = Number.NEGATIVE_INFINITY;
    process.on(signal, () => {
      const isEcho = performance.now() - lastAt < ECHO_MS;
      lastAt = performance.now();
      if (!isEcho) listener(++times);
    });
  }
}
