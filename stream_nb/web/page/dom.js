// Elements and numbers. Strings become text nodes, never markup.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const byId = (id) => document.getElementById(id);
const note = (...parts) => element("p", "quiet", ...parts);
const code = (text) => element("code", "", text);
const figure = (text) => element("td", "figure", text);

// A user's own text. A long one breaks after its _ / and . before it breaks anywhere else.
function name(text) {
  const [first, ...rest] = text.split(/(?<=[_/.])(?=\p{L})/u);
  return element("bdi", "name", first, ...rest.flatMap((part) => [element("wbr", ""), part]));
}

// A heading that stands over figures is given as figure(text).
function table(headings, rows) {
  const head = (each) => (each.tagName === "TD" ? element("th", "figure", each.textContent) : element("th", "", each));
  const cell = (each) => (each.tagName === "TD" ? each : element("td", "", each));
  const body = rows.map((row) => element("tr", "", ...row.map(cell)));
  return element("table", "", element("tr", "", ...headings.map(head)), ...body);
}

function bar(share, colour) {
  const made = element("div", `bar ${colour}`);
  made.style.width = `${(100 * share).toFixed(1)}%`;
  return made;
}

// Changes only the nodes that differ, so the others keep any selection.
function patch(parent, children) {
  children.forEach((child, at) => {
    const [old, fresh] = [parent.childNodes[at], child instanceof Node ? child : new Text(child)];
    if (!old) parent.append(fresh);
    else if (!old.cloneNode().isEqualNode(fresh.cloneNode())) old.replaceWith(fresh);
    else if (!old.isEqualNode(fresh)) patch(old, [...fresh.childNodes]);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const show = (id, ...children) => patch(byId(id), children);

// For figures that keep changing. They stand still, and say so, while any of them is selected.
function showUnlessSelected(id, ...children) {
  const [target, selection] = [byId(id), getSelection()];
  const isSelected = !selection.isCollapsed && selection.containsNode(target, true);
  target.classList.toggle("paused", isSelected);
  if (!isSelected) patch(target, children);
}

function formatter(options) {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format(value));
}

const whole = formatter({ maximumFractionDigits: 0 });
const brief = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
const signed = formatter({ signDisplay: "always", minimumFractionDigits: 2, maximumFractionDigits: 2 });
const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;

function duration(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${whole(seconds / size)} ${unit}`;
}

// In the browser's time zone, and with the date unless that is today.
function moment(milliseconds, alwaysDated = false) {
  const date = new Date(milliseconds);
  const dateStyle = alwaysDated || date.toDateString() !== new Date().toDateString() ? "medium" : undefined;
  return date.toLocaleString("en-GB", { dateStyle, timeStyle: "medium" });
}
