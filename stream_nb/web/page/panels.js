// One function for each part of the page.

const note = (text) => element("p", "quiet", text);
const name = (text) => Object.assign(element("bdi", "name", text), { title: text });

function table(headings, rows) {
  const cell = (tag) => (content) => (content.tagName === "TD" ? content : element(tag, "", content));
  const body = rows.map((row) => element("tr", "", ...row.map(cell("td"))));
  return element("table", "", element("tr", "", ...headings.map(cell("th"))), ...body);
}

function bar(share, colour) {
  const made = element("div", `bar ${colour}`);
  made.style.width = `${100 * share}%`;
  return made;
}

function showState(text, tone) {
  Object.assign(byId("state"), { textContent: text, className: `pill ${tone}` });
}

function showHealth(status) {
  const troubles = status.faults.map(({ title, message }) => [title, "bad", `${title}: ${message}`]);
  if (status.drifting) {
    troubles.push(["Drifting", "warn", "Accuracy, or one class's recall, fell clearly below its past. "
      + "To see whether a --window would help, run: stream-nb evaluate --in-order --compare"]);
  }
  const calm = status.caught_up ? ["Ready", "good"] : ["Catching up", "warn"];
  showState(...(troubles[0] ?? calm));
  const earlier = status.incidents.map(({ time, message }) =>
    element("li", "warn", `${new Date(time * 1000).toLocaleString("en-GB")}: ${message}`));
  show("troubles", ...troubles.map(([, tone, text]) => element("li", tone, text)), ...earlier);
  const saved = status.snapshot_age == null ? "no snapshot yet" : `snapshot ${whole(status.snapshot_age)} s old`;
  const { keys, progress } = status;
  const done = status.caught_up || !progress ? "" : `${Math.floor(100 * progress)}% of the topic read · `;
  const changes = keys ? `${whole(keys.live)} live keys · ${whole(keys.updates)} updates · ${whole(keys.erasures)} erasures · ` : "";
  show("summary", `${done}${whole(status.records)} records in the model · ${changes}`,
    `${whole(status.scored)} scored · ${whole(status.abstained)} abstained · ${saved}`);
}

function showCharts({ history }) {
  const rates = history.slice(1).map((now, at) => {
    const rate = (key) => (now[key] - history[at][key]) / (now.time - history[at].time);
    return { time: now.time, learned: rate("learned"), scored: rate("scored") };
  });
  chart("rates", rates, [["learned", "learned", "blue"], ["scored", "scored", "teal"]], brief);
  const lags = [["labeled_lag", "labeled", "blue"], ["unlabeled_lag", "unlabeled", "teal"]];
  chart("lag", history, lags, (lag) => (lag == null ? "unknown" : brief(lag)));
  const accuracies = [
    ["accuracy", "model", "blue"], ["majority", "majority class", "grey"], ["previous", "previous label", "amber"],
  ];
  chart("accuracy", history, accuracies, percent, 1);
}

function showClasses({ classes, class_count }) {
  const rows = classes.map((each) => [
    name(each.name), bar(each.size / classes[0].size, "blue"), whole(each.size), percent(each.recall),
  ]);
  show("class-count", class_count > rows.length ? `the largest ${rows.length} of ${whole(class_count)}` : rows.length);
  show("classes", rows.length ? table(["Class", "", "Records", "Recall"], rows) : note("Nothing is learned yet."));
}

function showConfusion({ confusion: { labels, rows }, sampled }) {
  const shaded = rows.map((row, label) => {
    const total = row.reduce((sum, count) => sum + count);
    const cells = row.map((count, predicted) => {
      const cell = element("td", "", count || "");
      const colour = predicted === label ? "--blue" : "--red";
      const depth = 55 * Math.sqrt(count / total);
      cell.style.background = `color-mix(in srgb, var(${colour}) ${depth}%, var(--page))`;
      cell.title = `${percent(count / total)} of ${labels[label]}`;
      return cell;
    });
    return [name(labels[label]), ...cells];
  });
  const headings = ["label ↓ predicted →", ...labels, "other or none"].map(name);
  show("sampled", sampled ? `over the last ${whole(sampled)} sampled records` : "");
  show("confusion", sampled ? table(headings, shaded) : note("No labeled record has been scored yet."));
}

function showRejections({ rejections, rejected }) {
  const rows = rejections.map((each) => [
    new Date(each.time * 1000).toLocaleTimeString("en-GB"), each.stream,
    `${each.partition}:${each.offset}`, each.message,
  ]);
  show("rejected", rejected ? `of ${whole(rejected)}` : "");
  show("rejections", rows.length ? table(["Time", "Topic", "Place", "Reason"], rows) : note("None."));
}

const ABSTENTIONS = {
  untrained: "nothing is learned yet",
  unknown: "the model knows none of this",
  uncertain: "no class is likely enough",
};

function showAnswer({ label, probability, reason, error, explanation }) {
  if (error) return show("answer", element("p", "bad", error));
  if (label === null) return show("answer", note(`No label: ${ABSTENTIONS[reason]}.`));
  const verdict = element("p", "", element("strong", "", element("bdi", "", label)), percent(probability));
  if (explanation.against === null) return show("answer", verdict, note("There is only one class."));
  verdict.append(element("span", "quiet", " · ahead of ", element("bdi", "", explanation.against)));
  const parts = explanation.contributions;
  const largest = Math.max(...parts.map((part) => Math.abs(part.contribution)));
  const rows = parts.map(({ field, family, feature, contribution }) => [
    name(feature ?? ""),
    element("span", "quiet", field ? `${field}: ${family}` : family),
    bar(Math.abs(contribution) / largest, contribution > 0 ? "teal" : "bad"),
    signed(contribution),
  ]);
  show("answer", verdict, table(["Feature", "Family", "", "Log odds"], rows));
}
