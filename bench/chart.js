const colours = ["#6b7280", "#d1342f", "#c98a00", "#1769c2"];
const [width, panelHeight, left, right, top] = [760, 210, 50, 20, 40];
const plotHeight = panelHeight - 60;

/** Panels over one time axis in seconds, each on a logarithmic scale, as SVG. */
export function lineChart(panels) {
  const seconds = Math.max(...panels.flatMap(({ lines }) => lines.map(({ values }) => values.length)));
  const x = (second) => (left + (second / seconds) * (width - left - right)).toFixed(1);
  const legend = panels[0].lines.map(({ label }, index) => {
    const at = left + index * 160 + (index === 3 ? 40 : 0);
    return `<path d="M${at} 16h18" stroke="${colours[index]}" stroke-width="3"/>${text(at + 24, 20, label)}`;
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${top + panels.length * panelHeight}" font-family="sans-serif" font-size="12" fill="#1f2937">`,
    `<title>${panels.map(({ title }) => title).join("; ")}</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...legend,
    ...panels.flatMap((panel, index) => drawPanel(panel, top + index * panelHeight, x, seconds)),
    "</svg>\n",
  ].join("\n");
}

function drawPanel({ title, lines }, offset, x, seconds) {
  const all = lines.flatMap(({ values }) => values).filter(Boolean);
  const [low, high] = [Math.floor(Math.log10(Math.min(...all))), Math.ceil(Math.log10(Math.max(...all)))];
  const bottom = offset + 25 + plotHeight;
  const y = (value) => (bottom - ((Math.log10(value) - low) / (high - low)) * plotHeight).toFixed(1);
  const decades = Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index));
  const ticks = Array.from({ length: Math.floor(seconds / 5) + 1 }, (_, index) => 5 * index);
  return [
    text(left, offset + 14, title, 'font-weight="bold"'),
    ...decades.map((value) => `<path d="M${left} ${y(value)}H${width - right}" stroke="#e5e7eb"/>`),
    ...decades.map((value) => text(left - 6, y(value), value.toLocaleString("en"), 'text-anchor="end" dy="4"')),
    ...ticks.map((second) => text(x(second), bottom + 18, `${second} s`, 'text-anchor="middle"')),
    ...lines.map(({ values }, index) => {
      const points = values.flatMap((value, second) => (value ? `${x(second + 0.5)},${y(value)}` : []));
      return `<polyline points="${points.join(" ")}" fill="none" stroke="${colours[index]}" stroke-width="2"/>`;
    }),
  ];
}

function text(x, y, content, attributes = "") {
  return `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;
}
