// Elements, numbers and line charts. Strings become text nodes, never markup.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

const byId = (id) => document.getElementById(id);
const show = (id, ...children) => byId(id).replaceChildren(...children);

function formatter(options) {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format(value));
}

const whole = formatter({ maximumFractionDigits: 0 });
const brief = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
const signed = formatter({ signDisplay: "always", minimumFractionDigits: 2, maximumFractionDigits: 2 });

function roundAbove(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}

// Each of `lines` is [key in a moment, name, colour].
function chart(id, moments, lines, format, ceiling) {
  const [width, left, top, bottom] = [360, 34, 6, 96];
  const end = moments.at(-1)?.time ?? 0;
  const span = Math.max(10, Math.round(end - (moments[0]?.time ?? 0)));
  ceiling ??= roundAbove(Math.max(2, ...lines.flatMap(([key]) => moments.map((m) => m[key]))));
  const x = (time) => width - Math.min((end - time) / span, 1) * (width - left);
  const y = (value) => bottom - (value / ceiling) * (bottom - top);

  const grid = [0, ceiling / 2, ceiling].flatMap((value) => [
    shape("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
    shape("text", { x: left - 5, y: y(value) + 3, "text-anchor": "end" }, format(value)),
  ]);
  const curves = lines.map(([key, , colour]) => {
    const points = moments.filter((m) => m[key] != null).map((m) => [x(m.time), y(m[key])]);
    return shape("polyline", { class: colour, points: points.join(" ") });
  });
  const legend = lines.map(([key, name, colour]) =>
    element("div", colour, element("b", "", format(moments.at(-1)?.[key])), element("span", "", name)),
  );
  show(
    id,
    element("div", "legend", ...legend),
    shape(
      "svg",
      { viewBox: `0 0 ${width} ${bottom + 16}`, "aria-hidden": true },
      ...grid,
      ...curves.reverse(),
      shape("text", { x: left, y: bottom + 14 }, `${span} s ago`),
      shape("text", { x: width, y: bottom + 14, "text-anchor": "end" }, "now"),
    ),
  );
}
