// The three line charts.

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

function roundAbove(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}

// Each of `lines` is [key in a moment, name, colour]. A line breaks where its value is not known.
function chart(moments, lines, format, ceiling) {
  const [width, left, top, bottom] = [360, 38, 6, 96];
  const end = moments.at(-1)?.time ?? 0;
  const span = Math.max(10, Math.round(end - (moments[0]?.time ?? 0)));
  ceiling ??= roundAbove(Math.max(2, ...lines.flatMap(([key]) => moments.map((m) => m[key]))));
  const x = (time) => width - Math.min((end - time) / span, 1) * (width - left);
  const y = (value) => bottom - (value / ceiling) * (bottom - top);

  const grid = [0, ceiling / 2, ceiling].flatMap((value) => [
    shape("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
    shape("text", { x: left - 5, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const curves = lines.map(([key, , colour]) => {
    const step = (m, at) => `${moments[at - 1]?.[key] == null ? "M" : "L"}${x(m.time)},${y(m[key])}`;
    return shape("path", { class: colour, d: moments.map((m, at) => (m[key] == null ? "" : step(m, at))).join("") });
  });
  const legend = lines.map(([key, name, colour]) =>
    element("div", colour, element("b", "", format(moments.at(-1)?.[key])), element("span", "", name)),
  );
  return [
    element("div", "legend", ...legend),
    shape(
      "svg",
      { viewBox: `0 0 ${width} ${bottom + 18}`, "aria-hidden": true },
      ...grid,
      ...curves.reverse(),
      shape("text", { x: left, y: bottom + 16 }, `${duration(span)} ago`),
      shape("text", { x: width, y: bottom + 16, "text-anchor": "end" }, "now"),
    ),
  ];
}

function whyNoAccuracy({ streams, learned }) {
  const how = "Each labeled record is tested just before it is learned";
  if (!streams.includes("labeled")) return [note(`${how}, and this replica only scores. See the learner's page.`)];
  if (!learned) return [note(`${how}, and none has come since the service started.`)];
  return [
    note(`${how}. Those so far met an empty model, or were corrections, so accuracy starts with the next.`),
    note("To measure a file now, run ", code("stream-nb evaluate FILE"), "."),
  ];
}

function showCharts(status) {
  const { history, streams } = status;
  const rates = history.slice(1).map((now, at) => {
    const rate = (key) => (now[key] - history[at][key]) / (now.time - history[at].time);
    return { time: now.time, learned: rate("learned"), scored: rate("scored") };
  });
  showUnlessSelected("rates", ...chart(rates, [["learned", "learned", "blue"], ["scored", "scored", "teal"]], brief));

  const moments = [...history, status];
  const lags = [["labeled_lag", "labeled", "blue"], ["unlabeled_lag", "unlabeled", "teal"]];
  const ours = lags.filter(([, stream]) => streams.includes(stream));
  showUnlessSelected("lag", ...chart(moments, ours, (lag) => (lag == null ? "unknown" : brief(lag))));

  const accuracies = [
    ["accuracy", "model", "blue"], ["majority", "largest class", "grey"], ["previous", "previous label", "amber"],
  ];
  showUnlessSelected("accuracy", ...(status.sampled ? chart(moments, accuracies, percent, 1) : whyNoAccuracy(status)));
}
