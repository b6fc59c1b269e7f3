import uPlot from "uplot";
import { number } from "../text/format.js";
import type { Line } from "./history.js";

interface PlotOptions {
  lines: readonly Line[];
  /** The times of deploys, in ms. It is asked at each drawing. */
  marks(): number[];
  onCursor(index: number | null): void;
}

const HEIGHT = 190;
const FONT = "12px system-ui, sans-serif";
const DAY_MS = 86_400_000;
const WHOLE_STEPS = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();
const clock = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });
const day = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** An empty plot in the element, in the colours of the current theme. */
export function createPlot(element: HTMLElement, { lines, marks, onCursor }: PlotOptions): uPlot {
  const colour = (token: string) => resolveColour(element, token);
  const [text, muted, faint] = [colour("text"), colour("muted"), colour("line")];
  const axis = { stroke: muted, font: FONT, ticks: { show: false }, grid: { show: false } };
  const valueAxis = (line: Line | undefined): uPlot.Axis => ({
    ...axis,
    incrs: WHOLE_STEPS,
    space: 36,
    size: (_, labels) => 18 + 7 * Math.max(1, ...(labels ?? []).map((label) => label.length)),
    values: (_, values) => values.map((value) => (value === 0 ? "0" : (line?.format ?? number)(value))),
  });
  const fromZero: uPlot.Scale = { range: (_, __, max) => [0, Math.max(2, (max ?? 0) * 1.15)] };
  const beside = lines.find(({ shape }) => shape === "beside");
  const options: uPlot.Options = {
    width: element.clientWidth,
    height: HEIGHT,
    ms: 1,
    padding: [12, beside ? 0 : 12, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: { x: { range: withHalfStep }, y: fromZero, beside: fromZero },
    axes: [
      {
        ...axis,
        size: 28,
        space: 80,
        values: (_, times, __, ___, step) => times.map((step < DAY_MS ? clock : day).format),
      },
      { ...valueAxis(lines[0]), grid: { stroke: faint, width: 1 } },
      ...(beside ? [{ ...valueAxis(beside), scale: "beside", side: 1 }] : []),
    ],
    series: [{}, ...lines.map((line) => seriesOf(line, colour(tokenOf(line))))],
    hooks: {
      draw: [(plot) => drawMarks(plot, marks(), text)],
      setCursor: [(plot) => onCursor(plot.cursor.idx ?? null)],
    },
  };
  return new uPlot(options, [[], ...lines.map(() => [])], element);
}

export function fitPlot(plot: uPlot, element: HTMLElement): void {
  if (plot.width !== element.clientWidth) plot.setSize({ width: element.clientWidth, height: HEIGHT });
}

function tokenOf({ tone, shape }: Line): string {
  if (tone === "plain") return "muted";
  return shape === "bars" ? `${tone}-fill` : tone;
}

/** Room for the first and the last bar. */
function withHalfStep(plot: uPlot, min: number, max: number): uPlot.Range.MinMax {
  const [first = 0, second = 0] = plot.data[0];
  return [min - (second - first) / 2, max + (second - first) / 2];
}

function seriesOf({ shape }: Line, stroke: string): uPlot.Series {
  if (shape === "bars")
    return { fill: stroke, width: 0, points: { show: false }, paths: uPlot.paths.bars?.({ size: [0.75, 24] }) };
  const points = { show: false, filter: lonePoints, size: 4, fill: stroke };
  return shape === "line"
    ? { stroke, width: 1.75, points }
    : { stroke, width: 1.25, dash: [4, 4], scale: "beside", points };
}

/** A value with a gap on both sides makes no line, so it gets a dot. */
function lonePoints(plot: uPlot, series: number): number[] {
  const values = Array.from(plot.data[series] ?? []);
  const missing = (index: number) => typeof values[index] !== "number";
  return values.flatMap((_, index) => (!missing(index) && missing(index - 1) && missing(index + 1) ? [index] : []));
}

function drawMarks(plot: uPlot, times: number[], colour: string): void {
  const { ctx, bbox } = plot;
  const unit = uPlot.pxRatio;
  ctx.save();
  ctx.fillStyle = colour;
  for (const time of times) {
    const x = Math.round(Math.min(plot.valToPos(time, "x", true), bbox.left + bbox.width));
    ctx.globalAlpha = 0.4;
    ctx.fillRect(x - unit / 2, bbox.top, unit, bbox.height);
    ctx.globalAlpha = 1;
    ctx.fill(new Path2D(`M${x} ${bbox.top}l${-5 * unit} ${-8 * unit}h${10 * unit}z`));
  }
  ctx.restore();
}

/** A canvas cannot read a custom property. */
function resolveColour(element: HTMLElement, token: string): string {
  element.style.color = `var(--${token})`;
  const { color } = getComputedStyle(element);
  element.removeAttribute("style");
  return color;
}
